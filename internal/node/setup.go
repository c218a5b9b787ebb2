package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/cluster"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/safetext"
)

// places are where setup puts a file that kubelet's flags do not yet name.
type places struct{ bootstrap, kubeconfig, kubeletConf, config, ca, providerConfig string }

var at = func() places {
	if runtime.GOOS == "windows" {
		return places{`C:\k\bootstrap-config`, `C:\k\arclogin.conf`, `C:\k\config`, `C:\k\kubelet.yaml`, `C:\k\arclogin-ca.crt`, `C:\k\credential-providers.yaml`}
	}
	// Not pki/ca.crt, nor for kubeadm bootstrap-kubelet.conf: it refuses to join where they exist.
	const dir = "/etc/kubernetes/"
	return places{dir + "bootstrap-kubelet.conf", dir + "arclogin.conf", dir + "kubelet.conf", "/var/lib/kubelet/config.yaml", dir + "arclogin-ca.crt", DefaultProviderConfig}
}()

// The drop-in has a variable for each half of setup's work, so that a run for one keeps the other.
const joinVariable, pullVariable = "ARCLOGIN_JOIN_FLAGS", "ARCLOGIN_PULL_FLAGS"

// Setup wires a machine's kubelet to arclogin.
type Setup struct {
	Machine
	// Cluster is nil for pulls alone. Of its From, only the server and the CA are used.
	Cluster    *Kubeconfig
	Join       cluster.Join
	NodeName   string
	ClusterDNS []string
	// Provider is nil to leave pulls as they are.
	Provider       *Provider
	KubeletVersion string
}

// Plan checks all input, and works out what to write. It also fills in NodeName.
func (s *Setup) Plan(ctx context.Context) (*Plan, error) {
	now, errNow := s.Installed()
	base, errBase := s.installedWith([]byte{})
	if err := cmp.Or(errNow, errBase); err != nil {
		return nil, err
	}
	if base.Embedded && s.Cluster != nil {
		return nil, input.Errorf("%s joins with a token of its own", filepath.Base(base.Program)).WithFix("leave out --server and --from, to set up pulls alone")
	}
	p := s.newPlan()
	joinFlags, pullFlags := strings.Fields(now.Env.Get(joinVariable)), strings.Fields(now.Env.Get(pullVariable))
	var err error
	if s.Provider != nil {
		pullFlags, err = s.planPulls(ctx, p, base)
	}
	if s.Cluster != nil && err == nil {
		joinFlags, err = s.planJoin(ctx, p, base)
	}
	if err != nil {
		return nil, err
	}

	flags := slices.Concat(joinFlags, pullFlags)
	dropIn := fmt.Appendf(nil, "# kubelet's command line as the other files give it, and arclogin's flags. If they change it, run setup again.\n"+
		"[Service]\nEnvironment=\"%[1]s=%[3]s\"\nEnvironment=\"%[2]s=%[4]s\"\nExecStart=\nExecStart=%[5]s $%[1]s $%[2]s\n",
		joinVariable, pullVariable, strings.Join(joinFlags, " "), strings.Join(pullFlags, " "), base.execStart)
	if p.kubelet = base; len(flags) == 0 && !s.exists(dropInPath) {
		return p, nil
	}
	// A later drop-in may replace the command line again.
	planned, err := s.installedWith(dropIn)
	if base.Program == "" || !slices.Equal(planned.Args, slices.Concat(base.Args, flags)) || !safetext.ContainsOnly(strings.Join(flags, ""), "-_.,:/=+@") {
		p.kubelet = Kubelet{}
		p.Then("setup does not know how to give this kubelet its flags. Add these, and restart it", slices.Clone(flags)...)
		if runtime.GOOS == "windows" {
			p.Next[len(p.Next)-1].Command = strings.Join(flags, " ") // a POSIX shell's quotes would become part of the paths
		}
		return p, err
	}
	if p.kubelet = planned; !s.isEnabled(kubeletUnit) {
		p.Then("Have kubelet start at boot", "systemctl", "enable", kubeletUnit)
	}
	return p, p.add(planMarked(s.Root+dropInPath, 0o644, always(dropIn)))
}

func always(body []byte) func([]byte) ([]byte, error) {
	return func([]byte) ([]byte, error) { return body, nil }
}

// missingFlags collects the flags whose values kubelet does not have yet.
type missingFlags struct {
	Kubelet
	flags []string
}

func (m *missingFlags) want(name, value string) {
	if m.Flag(name) != value {
		m.flags = append(m.flags, "--"+name+"="+value)
	}
}

// providerFile returns the file for arclogin's entry, which from 1.34 may be one of a directory.
func (m Machine) providerFile(k Kubelet) string {
	path := cmp.Or(k.Flag(ProviderConfigFlag), at.providerConfig)
	if info, err := os.Stat(m.Root + path); err == nil && info.IsDir() {
		return filepath.Join(path, "arclogin.yaml")
	}
	return path
}

func (s *Setup) planPulls(ctx context.Context, p *Plan, k Kubelet) (flags []string, err error) {
	if s.Provider.Version, err = s.Version(ctx, k, s.KubeletVersion); err != nil {
		return nil, err
	}
	entry, errEntry := s.Provider.entry()
	self, errSelf := Executable()
	if err := cmp.Or(errEntry, errSelf); err != nil {
		return nil, err
	}
	config, dir := cmp.Or(k.Flag(ProviderConfigFlag), at.providerConfig), cmp.Or(k.Flag(ProviderDirFlag), filepath.Dir(resolved(self)))
	check := Installation{Config: s.Root + config, BinDir: s.Root + dir, Version: s.Provider.Version, planned: map[string][]byte{}}
	if link := filepath.Join(check.BinDir, entry.Name); runtime.GOOS != "windows" && check.checkProgram(entry.Name) != nil {
		check.planned[link] = nil
		_ = p.add(Change{Path: link, Status: Created, do: func() error { return os.Symlink(markedLink(self), link) }}, nil)
	}
	change, err := planMarked(s.Root+s.providerFile(k), 0o600, func(old []byte) ([]byte, error) {
		content, _, err := s.Provider.merge(entry, old, "")
		return content, err
	})
	check.planned[change.Path] = change.content
	if settings, err := s.Config(k); err == nil && k.Program != "" && !k.Embedded || errors.Is(err, fs.ErrNotExist) {
		check.Gates = settings.FeatureGates
	}
	if err == nil {
		_, err = check.Check()
	}
	missing := missingFlags{Kubelet: k}
	missing.want(ProviderConfigFlag, config)
	missing.want(ProviderDirFlag, dir)
	return missing.flags, p.add(change, err)
}

func (s *Setup) planJoin(ctx context.Context, p *Plan, k Kubelet) (flags []string, err error) {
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
	content, err := s.Cluster.marshal(ctx, credential.NewKubeconfig(server))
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
	if token := s.Cluster.Token; token.ServerID.Value == invocation.AKSServerID && token.Source.Value == identity.Arc && !k.HasLabel(UnmanagedLabel) {
		missing.flags = append(missing.flags, "--node-labels="+UnmanagedLabel)
	}
	if err := s.planConfig(p, &missing, server.CertificateAuthorityData); err != nil {
		return nil, err
	}
	return missing.flags, p.add(planMarked(s.Root+path, 0o600, always(content)))
}

// noteEarlierJoin says what kubelet's own kubeconfig leaves to do.
func (s *Setup) noteEarlierJoin(p *Plan, issued, server string) {
	data, _ := input.ReadRegularFile(s.Root + issued)
	earlier, err := credential.ParseKubeconfig(issued, data, "")
	if err == nil && earlier.Cluster.Server != server {
		p.Then("kubelet keeps to " + safetext.Excerpt(earlier.Cluster.Server) + " while it has " + issued + ". To change clusters, move that file and /var/lib/kubelet/pki away")
	} else if err != nil && s.Join == cluster.Kubeadm {
		p.Then("Once it has its roles, join it", "kubeadm", "join", "--discovery-file", at.kubeconfig, "--node-name", s.NodeName)
	}
}
