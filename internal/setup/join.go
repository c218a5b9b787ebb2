package setup

import (
	"cmp"
	"context"
	"slices"
	"strings"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/cluster"
	"github.com/arclogin/arclogin/internal/kubeconfig"
	"github.com/arclogin/arclogin/internal/kubelet"
	"github.com/arclogin/arclogin/internal/program"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
)

// JoinMode returns the way that k joins, if the kubeconfig with its token is at path. That is "" if it has none.
func JoinMode(k kubelet.Kubelet, path string, impersonates bool) cluster.Join {
	switch forEveryRequest := path != "" && path != k.File(kubelet.BootstrapFlag); {
	case forEveryRequest && impersonates:
		return cluster.Impersonate
	case forEveryRequest:
		return cluster.Direct
	case k.Flag(kubelet.BootstrapFlag) == at.kubeconfig: // where setup writes it for kubeadm
		return cluster.Kubeadm
	}
	return cluster.Bootstrap
}

// earlierJoin returns the way that kubelet joins now, and its stanza if that runs arclogin.
func (s *Setup) earlierJoin(now kubelet.Kubelet) (cluster.Join, *clientcmdv1.ExecConfig) {
	named, usual := []string{now.File(kubelet.BootstrapFlag), now.File(kubelet.KubeconfigFlag)}, []string{at.bootstrap, at.kubeconfig}
	if s.Join != "" && s.Join != cluster.Bootstrap {
		slices.Reverse(usual) // the one that will be written comes first
	}
	for _, path := range append(named, usual...) {
		data, _ := safefile.ReadRegular(s.Root+path, safefile.MaxLargeSize)
		config, err := credential.ParseKubeconfig(path, data, "")
		if err != nil || !kubeconfig.RunsArclogin(config.User.Exec) {
			continue
		}
		name, impersonates := strings.CutPrefix(config.User.Impersonate, cluster.NodePrefix)
		switch {
		case slices.Contains(named, path):
			return JoinMode(now, path, config.User.Impersonate != ""), config.User.Exec
		case impersonates:
			s.NodeName = cmp.Or(s.NodeName, name)
			return cluster.Impersonate, config.User.Exec
		case s.Join == "":
			s.Cluster.Client.Notify("kubelet is not known to use " + path + ", so its identity is kept, and the node joins by bootstrap; --join changes that")
		}
		return cluster.Bootstrap, config.User.Exec
	}
	return JoinMode(now, "", false), nil
}

func (s *Setup) planJoin(ctx context.Context, p *Plan, k, now kubelet.Kubelet) (flags []string, err error) {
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
	server, err := s.Cluster.ClusterOnly(ctx)
	if err := cmp.Or(err, cluster.CheckNodeName(s.NodeName)); err != nil {
		return nil, err
	}
	config := credential.NewKubeconfig(server)
	config.User.Exec = stanza
	if s.Cluster.Command, err = program.Self(); err != nil {
		return nil, err
	}
	content, err := s.Cluster.Marshal(ctx, config)
	if err != nil {
		return nil, err
	}

	path := at.kubeconfig
	if s.Join == cluster.Bootstrap {
		path = cmp.Or(k.File(kubelet.BootstrapFlag), at.bootstrap)
	}
	if s.Join.UsesCertificate() {
		issued := cmp.Or(k.File(kubelet.KubeconfigFlag), at.kubeletConf)
		missing.want(kubelet.BootstrapFlag, path)
		missing.want(kubelet.KubeconfigFlag, issued)
		s.noteEarlierJoin(p, issued, server.Server)
	} else {
		missing.want(kubelet.BootstrapFlag, "")
		missing.want(kubelet.KubeconfigFlag, path)
	}
	if token := s.Cluster.Token; token.IsForAKS() && token.Source.Value == identity.Arc && !k.HasLabel(kubelet.UnmanagedLabel) {
		missing.flags = append(missing.flags, "--node-labels="+kubelet.UnmanagedLabel)
	}
	if err := s.planConfig(p, &missing, now, server.CertificateAuthorityData); err != nil {
		return nil, err
	}
	return missing.flags, p.writeAll(path, 0o600, content)
}

// noteEarlierJoin says what kubelet's own kubeconfig leaves to do.
func (s *Setup) noteEarlierJoin(p *Plan, issued, server string) {
	data, _ := safefile.ReadRegular(s.Root+issued, safefile.MaxSize)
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
