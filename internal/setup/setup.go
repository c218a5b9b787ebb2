// Package setup wires kubelet to arclogin.
package setup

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

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/cluster"
	"github.com/arclogin/arclogin/internal/kubeconfig"
	"github.com/arclogin/arclogin/internal/kubelet"
	"github.com/arclogin/arclogin/internal/program"
	"github.com/arclogin/arclogin/internal/provider"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
)

// places are where setup puts a file that kubelet's flags do not yet name.
type places struct{ bootstrap, kubeconfig, kubeletConf, config, otherConfig, ca, providerConfig string }

var at = func() places {
	if runtime.GOOS == "windows" {
		return places{`C:\k\bootstrap-config`, `C:\k\arclogin.conf`, `C:\k\config`, "", "", `C:\k\arclogin-ca.crt`, `C:\k\credential-providers.yaml`}
	}
	// Not pki/ca.crt, nor for kubeadm bootstrap-kubelet.conf: it refuses to join where they exist.
	const dir = "/etc/kubernetes/"
	return places{dir + "bootstrap-kubelet.conf", dir + "arclogin.conf", dir + "kubelet.conf", "/var/lib/kubelet/config.yaml", dir + "arclogin-kubelet.yaml", dir + "arclogin-ca.crt", provider.DefaultPath}
}()

// The drop-in has a variable for each half of setup's work, so that a run for one keeps the other.
const (
	joinVariable, pullVariable = "ARCLOGIN_JOIN_FLAGS", "ARCLOGIN_PULL_FLAGS"
	ourFlags                   = " $" + joinVariable + " $" + pullVariable
)

// Machine is the node to set up.
type Machine struct{ kubelet.Machine }

// Setup wires a machine's kubelet to arclogin. What it leaves open, an earlier run's files decide.
type Setup struct {
	Machine
	// Cluster is nil for pulls alone. Of its From, only the server and the CA are used.
	Cluster *kubeconfig.Request
	// Join is "" if it was not given.
	Join       cluster.Join
	NodeName   string
	ClusterDNS []string
	// Provider is nil to leave pulls as they are.
	Provider       *provider.Config
	KubeletVersion string
	// Given reports whether a flag of Provider's was given, even as empty or false.
	Given func(flag string) bool
}

// Plan checks all input, and works out what to write. It also fills in Join and NodeName.
func (s *Setup) Plan(ctx context.Context) (*Plan, error) {
	now, errNow := s.Installed(ctx)
	base, errBase := s.InstalledWith([]byte{})
	if err := cmp.Or(errNow, errBase); err != nil {
		return nil, err
	}
	if base.Embedded && s.Cluster != nil {
		return nil, badinput.Errorf("%s joins with a token of its own", filepath.Base(base.Program)).WithFix("leave out --server and --from, to set up pulls alone")
	}
	p := s.newPlan()
	if self, _ := program.Self(); slices.ContainsFunc([]string{"/tmp/", "/var/tmp/", "/run/", "/home/"}, func(dir string) bool { return strings.HasPrefix(self, dir) }) {
		p.Then("kubelet will run " + self + " as root, and not start without it. Install it where only root can write, and run setup from there")
	}
	joinFlags, pullFlags := strings.Fields(now.Env.Get(joinVariable)), strings.Fields(now.Env.Get(pullVariable))
	var err error
	if s.Provider != nil {
		pullFlags, err = s.planPulls(ctx, p, base)
	}
	if s.Cluster != nil && err == nil {
		joinFlags, err = s.planJoin(ctx, p, base, now)
	}
	if err != nil {
		return nil, err
	}

	flags := slices.Concat(joinFlags, pullFlags)
	dropIn := fmt.Appendf(nil, "# kubelet's command line as the other files give it, and arclogin's flags. If they change it, run setup again.\n"+
		"[Service]\nEnvironment=\"%s=%s\"\nEnvironment=\"%s=%s\"\nExecStart=\nExecStart=%s\n",
		joinVariable, strings.Join(joinFlags, " "), pullVariable, strings.Join(pullFlags, " "), base.ExecStart()+ourFlags)
	if p.kubelet = base; len(flags) == 0 && !safefile.Exists(s.Root+kubelet.DropInPath) {
		return p, nil
	}
	// A later drop-in may replace the command line again.
	planned, err := s.InstalledWith(dropIn)
	if base.Program == "" || !slices.Equal(planned.Args, slices.Concat(base.Args, flags)) || !safetext.ContainsOnly(strings.Join(flags, ""), "-_.,:/=+@") {
		p.kubelet = kubelet.Kubelet{}
		p.Then("setup does not know how to give this kubelet its flags. Add these, and restart it", flags...)
		if runtime.GOOS == "windows" {
			p.Next[len(p.Next)-1].Command = strings.Join(flags, " ") // a POSIX shell's quotes would become part of the paths
		}
		return p, err
	}
	if p.kubelet = planned; !s.IsEnabled(kubelet.UnitName) {
		p.Then("Have kubelet start at boot", "systemctl", "enable", kubelet.UnitName)
	}
	err = p.writeAll(kubelet.DropInPath, 0o644, dropIn)
	// The kubeconfig of another way to join would get in kubeadm's way, or be waited for.
	if unused := cmp.Or(now.Flag(kubelet.BootstrapFlag), now.Flag(kubelet.KubeconfigFlag)); unused != planned.Flag(kubelet.BootstrapFlag) && unused != planned.Flag(kubelet.KubeconfigFlag) {
		s.undoFile(p, unused, false)
	}
	return p, err
}

// missingFlags collects the flags whose values kubelet does not have yet.
type missingFlags struct {
	kubelet.Kubelet
	flags []string
}

func (m *missingFlags) want(name, value string) {
	if m.Flag(name) != value && m.File(name) != value {
		m.flags = append(m.flags, "--"+name+"="+value)
	}
}

// providerFile returns the file for arclogin's entry, which from 1.34 may be one of a directory.
func (m Machine) providerFile(k kubelet.Kubelet) string {
	path := cmp.Or(k.File(kubelet.ProviderConfigFlag), at.providerConfig)
	if info, err := os.Stat(m.Root + path); err == nil && info.IsDir() {
		return filepath.Join(path, "arclogin.yaml")
	}
	return path
}

func (s *Setup) planPulls(ctx context.Context, p *Plan, k kubelet.Kubelet) (flags []string, err error) {
	if s.Provider.Version, err = s.Version(ctx, k, s.KubeletVersion); err != nil {
		return nil, err
	}
	file, _ := safefile.ReadRegular(s.Root+s.providerFile(k), safefile.MaxSize)
	s.Provider.Inherit(file, s.Given)
	entry, errEntry := s.Provider.Entry()
	self, errSelf := program.Self()
	if err := cmp.Or(errEntry, errSelf); err != nil {
		return nil, err
	}
	config, dir := cmp.Or(k.File(kubelet.ProviderConfigFlag), at.providerConfig), cmp.Or(k.File(kubelet.ProviderDirFlag), filepath.Dir(safefile.Resolve(self)))
	check := provider.Installation{Config: s.Root + config, BinDir: s.Root + dir, Version: s.Provider.Version, Planned: map[string][]byte{}}
	if link := filepath.Join(check.BinDir, entry.Name); runtime.GOOS != "windows" && check.CheckProgram(entry.Name) != nil {
		if _, err := os.Lstat(link); err != nil || isMarkedLink(link) {
			check.Planned[link] = nil
			p.add(Change{Path: link, Status: Created, do: func() error {
				_ = os.Remove(link) // an earlier one, to where this program no longer is
				return os.Symlink(markedLink(self), link)
			}})
		}
	}
	check.Planned[s.Root+s.providerFile(k)], err = p.write(s.providerFile(k), 0o600, func(old []byte) ([]byte, error) {
		content, _, err := s.Provider.Merge(entry, old, "")
		return content, err
	})
	if settings, err := s.Config(k); err == nil && k.Program != "" && !k.Embedded || errors.Is(err, fs.ErrNotExist) {
		check.Gates = settings.FeatureGates
	}
	if err == nil {
		_, err = check.Check()
	}
	missing := missingFlags{Kubelet: k}
	missing.want(kubelet.ProviderConfigFlag, config)
	missing.want(kubelet.ProviderDirFlag, dir)
	return missing.flags, err
}
