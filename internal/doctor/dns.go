package doctor

import (
	"context"
	"net/netip"
	"slices"
	"strings"
)

// checkDNS holds the address that pods are given against the cluster's DNS Service.
func checkDNS(ctx context.Context, n *node, asKubelet session) Check {
	if n.errConfig != nil {
		return skipped("needs kubelet's config")
	}
	service, addresses, err := findDNSService(ctx, asKubelet)
	if err != nil {
		return unknown(err)
	}
	if service == "" {
		return skipped("kube-system has no Service kube-dns or coredns to compare with")
	}

	given := parseAddresses(n.config.ClusterDNS)
	givenText, want := strings.Join(n.config.ClusterDNS, ", "), addresses[0].String()
	useService := n.changeSetting("give pods that address",
		"set clusterDNS: ["+want+"] and clusterDomain in kubelet's config", "--cluster-dns="+want)
	switch {
	case len(n.config.ClusterDNS) == 0:
		return warned("pods have no cluster DNS: kubelet names no server, and the Service "+service+" is at "+want,
			useService)
	case slices.ContainsFunc(given, netip.Addr.IsLinkLocalUnicast):
		return skipped("pods use a node-local cache at " + givenText + ", which is not checked")
	case len(given) == 0 || !slices.Contains(addresses, given[0]): // a resolver believes the first that answers
		if hasOwnDNSFlag(ctx, n) {
			useService = fix("change kubelet's --cluster-dns to " + want + " where it is given, and restart it")
		}
		return warned("pods ask "+givenText+" for DNS, but the Service "+service+" is at "+want, useService)
	case n.config.ClusterDomain == "":
		return warned("kubelet has no clusterDomain, so pods cannot resolve a Service by its short name",
			n.changeSetting("have setup add it", "set clusterDomain in kubelet's config", "--cluster-dns="+want))
	}
	return passed("pods use " + givenText + ", the Service " + service)
}

// hasOwnDNSFlag reports whether the operator gives kubelet --cluster-dns. Repeats add up, so setup cannot replace it.
func hasOwnDNSFlag(ctx context.Context, n *node) bool {
	own, err := n.machine.WithoutDropIn(ctx)
	return err != nil || own.Flag("cluster-dns") != ""
}

type serviceObject struct {
	Spec struct {
		ClusterIP  string
		ClusterIPs []string
	}
}

// findDNSService returns the Service's name and its addresses, or "" if the cluster has none under a usual name.
func findDNSService(ctx context.Context, s session) (string, []netip.Addr, error) {
	for _, name := range []string{"kube-dns", "coredns"} {
		service, err := get[serviceObject](ctx, s, "/api/v1/namespaces/kube-system/services/"+name)
		if isNotFound(err) {
			continue
		}
		if err != nil {
			return "", nil, err
		}
		addresses := parseAddresses(append([]string{service.Spec.ClusterIP}, service.Spec.ClusterIPs...))
		if len(addresses) > 0 {
			return name, addresses, nil
		}
	}
	return "", nil, nil
}

// parseAddresses leaves out what is no address, as kubelet does, and the "None" of a headless Service.
func parseAddresses(texts []string) []netip.Addr {
	var addresses []netip.Addr
	for _, text := range texts {
		if address, err := netip.ParseAddr(strings.TrimSpace(text)); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
