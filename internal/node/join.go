package node

import (
	"cmp"
	"context"
	"slices"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/cluster"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Join returns the way that k joins, if the kubeconfig with its token is at path. That is "" if it has none.
func (k Kubelet) Join(path string, impersonates bool) cluster.Join {
	switch forEveryRequest := path != "" && path != k.File(BootstrapFlag); {
	case forEveryRequest && impersonates:
		return cluster.Impersonate
	case forEveryRequest:
		return cluster.Direct
	case k.Flag(BootstrapFlag) == at.kubeconfig: // where setup writes it for kubeadm
		return cluster.Kubeadm
	}
	return cluster.Bootstrap
}

// earlierJoin returns the way that kubelet joins now, and its stanza if that runs arclogin.
// A file of ours that no flag is known to name gives its stanza too, but shows the way only if it impersonates.
func (s *Setup) earlierJoin(now Kubelet) (cluster.Join, *clientcmdv1.ExecConfig) {
	named := []string{now.File(BootstrapFlag), now.File(KubeconfigFlag)}
	for _, path := range append(named, at.bootstrap, at.kubeconfig) {
		data, _ := input.ReadRegular(s.Root+path, input.MaxLargeSize)
		if config, err := credential.ParseKubeconfig(path, data, ""); err == nil && isOurs(config.User.Exec) {
			if !slices.Contains(named, path) && config.User.Impersonate == "" {
				path = ""
			}
			return now.Join(path, config.User.Impersonate != ""), config.User.Exec
		}
	}
	return now.Join("", false), nil
}

func (s *Setup) planJoin(ctx context.Context, p *Plan, k, now Kubelet) (flags []string, err error) {
	if now.Program == "" {
		now, _ = s.Running() // its flags were added by hand
	}
	join, stanza := s.earlierJoin(now)
	if s.Join == "" && join != cluster.Bootstrap {
		s.Cluster.Client.Notify("kubelet joins by " + string(join) + ", and that is kept; --join changes it")
	}
	s.Join = cmp.Or(s.Join, join)
	// Only a name that was given is kept. The host's may have been an image builder's.
	if now.Flag("hostname-override") != k.Flag("hostname-override") {
		s.NodeName = cmp.Or(s.NodeName, now.NodeName())
	}
	missing := missingFlags{Kubelet: k}
	if s.NodeName != "" {
		missing.want("hostname-override", s.NodeName)
	}
	if s.NodeName = cmp.Or(s.NodeName, k.NodeName()); s.Join == cluster.Impersonate {
		s.Cluster.NodeName = s.NodeName
	}
	server, err := s.Cluster.clusterOnly(ctx)
	if err := cmp.Or(err, cluster.CheckNodeName(s.NodeName)); err != nil {
		return nil, err
	}
	config := credential.NewKubeconfig(server)
	config.User.Exec = stanza
	if s.Cluster.Command, err = Executable(); err != nil {
		return nil, err
	}
	content, err := s.Cluster.marshal(ctx, config)
	if err != nil {
		return nil, err
	}

	path := at.kubeconfig
	if s.Join == cluster.Bootstrap {
		path = cmp.Or(k.Flag(BootstrapFlag), at.bootstrap)
	}
	if s.Join.UsesCertificate() {
		issued := cmp.Or(k.Flag(KubeconfigFlag), at.kubeletConf)
		missing.want(BootstrapFlag, path)
		missing.want(KubeconfigFlag, issued)
		s.noteEarlierJoin(p, issued, server.Server)
	} else {
		missing.want(BootstrapFlag, "")
		missing.want(KubeconfigFlag, path)
	}
	if token := s.Cluster.Token; token.IsForAKS() && token.Source.Value == identity.Arc && !k.HasLabel(UnmanagedLabel) {
		missing.flags = append(missing.flags, "--node-labels="+UnmanagedLabel)
	}
	if err := s.planConfig(p, &missing, now, server.CertificateAuthorityData); err != nil {
		return nil, err
	}
	return missing.flags, p.writeAll(path, 0o600, content)
}

// noteEarlierJoin says what kubelet's own kubeconfig leaves to do.
func (s *Setup) noteEarlierJoin(p *Plan, issued, server string) {
	data, _ := input.ReadRegular(s.Root+issued, input.MaxSize)
	earlier, err := credential.ParseKubeconfig(issued, data, "")
	switch {
	case err == nil && earlier.Cluster.Server != server:
		p.Then("kubelet keeps to " + safetext.Excerpt(earlier.Cluster.Server) + " while it has " + issued + ". To change clusters, move that file and /var/lib/kubelet/pki away")
	case err == nil && earlier.User.Exec != nil:
		p.Then("kubelet will write over the stanza in " + issued + " when it bootstraps; keep a copy if you want one")
	case err != nil && s.Join == cluster.Kubeadm:
		p.Then("Once it has its roles, join it", "kubeadm", "join", "--discovery-file", at.kubeconfig, "--node-name", s.NodeName)
	}
}
