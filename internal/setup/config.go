package setup

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/arclogin/arclogin/internal/cluster"
	"github.com/arclogin/arclogin/internal/kubelet"
	"github.com/arclogin/arclogin/internal/safefile"
)

// planConfig writes a config where kubelet has none. One that is not ours gets flags instead, which beat it.
func (s *Setup) planConfig(p *Plan, k *missingFlags, now kubelet.Kubelet, ca []byte) error {
	rotate := s.Join.UsesCertificate() // otherwise kubelet would use the token only to ask for a certificate
	wantFlags := func(rotation, dns bool) {
		if rotation {
			k.want("rotate-certificates", strconv.FormatBool(rotate))
		}
		if dns && s.ClusterDNS != nil {
			k.want("cluster-dns", strings.Join(s.ClusterDNS, ","))
		}
	}
	if s.ClusterDNS == nil && now.Flag("cluster-dns") != k.Flag("cluster-dns") {
		s.ClusterDNS = strings.Split(now.Flag("cluster-dns"), ",")
	}
	// kubeadm writes its own, and kubelet must not start before that.
	if k.Program == "" || s.Join == cluster.Kubeadm {
		wantFlags(true, true)
		return nil
	}

	path := cmp.Or(k.Flag(kubelet.ConfigFlag), now.Flag(kubelet.ConfigFlag), at.config)
	if k.Flag(kubelet.ConfigFlag)+now.Flag(kubelet.ConfigFlag) == "" && safefile.Exists(s.Root+path) {
		path = at.otherConfig // kubelet does not use that one, and may not be meant to
	}
	k.want(kubelet.ConfigFlag, path)
	file, _ := safefile.ReadRegular(s.Root+path, safefile.MaxSize)
	earlier, err := s.Config(kubelet.Kubelet{Args: append(slices.Clone(k.Args), "--config="+path)})
	if _, _, ours := unstamp(file); !ours && !errors.Is(err, fs.ErrNotExist) {
		wantFlags(earlier.RotateCertificates != rotate, true)
		return err
	}
	if s.ClusterDNS == nil {
		s.ClusterDNS = earlier.ClusterDNS
	}
	wantFlags(k.Flag("rotate-certificates") != "", k.Flag("cluster-dns") != "")

	body := "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n" +
		"authentication: {anonymous: {enabled: false}, webhook: {enabled: true}, x509: {clientCAFile: " + at.ca + "}}\n" +
		"authorization: {mode: Webhook}\nreadOnlyPort: 0\nrotateCertificates: " + strconv.FormatBool(rotate) + "\n"
	// kubeadm's choice, unless kubelet has been running on flags alone with the other default.
	if k.Flag(kubelet.ConfigFlag) != "" || len(k.Args) == 0 {
		body += "cgroupDriver: systemd\n"
	}
	// A pod cannot reach systemd-safefile.Resolve's stub on the host's loopback.
	if target, _ := os.Readlink(s.Root + "/etc/resolv.conf"); strings.HasSuffix(target, "/stub-resolv.conf") {
		body += "resolvConf: /run/systemd/resolve/resolv.conf\n"
	}
	if s.ClusterDNS != nil {
		body += "clusterDomain: cluster.local\nclusterDNS: [\"" + strings.Join(s.ClusterDNS, `", "`) + "\"]\n"
	} else if k.Flag("cluster-dns") == "" {
		p.Then("Pods get no cluster DNS. For that, run setup again with --cluster-dns and the address that this shows", "kubectl", "get", "service", "-n", "kube-system", "kube-dns")
	}
	return cmp.Or(p.writeAll(at.ca, 0o644, ca), p.writeAll(path, 0o644, []byte(body)))
}
