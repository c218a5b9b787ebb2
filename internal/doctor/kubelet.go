package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/cluster"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/kubelet"
	"github.com/arclogin/arclogin/internal/program"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/setup"
)

// settling is how long a kubelet that systemd has restarted must last, to count as running.
const settling = 20 * time.Second

// inspected is the real one: the running process, or else what its unit would start.
type inspected struct {
	kubelet.Kubelet
	// installed is what the next start would run.
	installed kubelet.Kubelet
	config    kubelet.Config
	errConfig error
	started   time.Time
	// hasJoined is set if the file in --kubeconfig exists.
	hasJoined bool
}

// findKubelet also gives d kubelet's environment and its provider flags.
func (d *Doctor) findKubelet() Check {
	installed, err := d.Machine.Installed(context.Background())
	k, found := &inspected{Kubelet: installed, installed: installed}, cmp.Or(installed.Unit, "its default paths")
	switch running, ok := d.Machine.RunningAs(installed); {
	case ok:
		k.Program, k.Args, k.Env, k.Dir, k.PID, k.Age = running.Program, running.Args, running.Env, running.Dir, running.PID, running.Age
		k.started, found = time.Now().Add(-k.Age), fmt.Sprint("process ", k.PID)
	case err != nil:
		return explained(err)
	case installed.Program == "" && installed.Unit != "":
		return failed(advice.BadInput, "kubelet is not running, and its flags cannot be told from its unit", "start it", command("systemctl", "restart", installed.Unit))
	case installed.Program == "":
		return failed(advice.BadInput, "no kubelet is running here or in systemd-nspawn, and there is no kubelet.service, k3s or RKE2",
			"install kubelet; if it is in another kind of container, run doctor in there")
	}
	k.config, k.errConfig = d.Machine.Config(k.Kubelet)
	d.kubelet, d.Env = k, k.Env
	d.ImageConfig, d.ImageBinDir = k.File(kubelet.ProviderConfigFlag), k.File(kubelet.ProviderDirFlag)
	return passed(k.Program + ", from " + found)
}

// openKubeletsFiles opens those that kubelet would use.
func (d Doctor) openKubeletsFiles() (f clusterFiles) {
	if path := d.kubelet.File(kubelet.KubeconfigFlag); safefile.Exists(path) {
		d.kubelet.hasJoined = true
		// With rotation on, kubelet writes this file before it has the certificate.
		if k := d.open(path); !k.isIssued() || k.config.User.ClientCertificate == "" || safefile.Exists(k.config.User.ClientCertificate) {
			f.add(k)
		}
	}
	if path := d.kubelet.File(kubelet.BootstrapFlag); safefile.Exists(path) {
		f.token = d.open(path)
	}
	return f
}

// join returns the way that the files are meant for.
func (d Doctor) join(f clusterFiles) cluster.Join {
	if f.token == nil {
		return setup.JoinMode(d.kubelet.Kubelet, "", false)
	}
	return setup.JoinMode(d.kubelet.Kubelet, f.token.path, f.token.hasStanza() && f.token.config.User.Impersonate != "")
}

// setupCommand returns the run of setup that keeps this node's cluster, if setup would also keep its identity.
func (d Doctor) setupCommand(f clusterFiles, flags ...string) []Command {
	from := f.issued
	if f.token.hasStanza() {
		from = f.token
	}
	if from == nil || from.hasStanza() && !program.IsArclogin(from.config.User.Exec.Command) {
		return nil
	}
	return []Command{command(append([]string{"arclogin", "setup", "--from=" + from.path, "--no-acr"}, flags...)...)}
}

func (d Doctor) restartCommand() Command {
	return command("systemctl", "restart", cmp.Or(d.kubelet.Unit, "kubelet"))
}

// checkFiles looks for what makes kubelet exit before it tries to join.
func (d Doctor) checkFiles(f clusterFiles) Check {
	k := d.kubelet
	const runSetup = "run 'arclogin setup' with --server URL --certificate-authority FILE"
	switch absent := errors.Is(k.errConfig, fs.ErrNotExist); {
	case k.Flag(kubelet.KubeconfigFlag) == "":
		return failed(advice.BadInput, "kubelet has no --kubeconfig, so it joins no cluster", runSetup)
	case f.token == nil && f.issued == nil:
		return failed(advice.BadInput, "kubelet has no credentials: nothing usable is at "+strings.TrimSuffix(k.File(kubelet.KubeconfigFlag)+" or "+k.File(kubelet.BootstrapFlag), " or "), runSetup)
	case absent && d.join(f) == cluster.Kubeadm && !k.hasJoined:
		return passed("kubeadm join will write the rest")
	case absent && d.join(f) == cluster.Kubeadm:
		return failed(advice.BadInput, "kubelet's config is missing: "+k.errConfig.Error(), "have kubeadm write it again", command("kubeadm", "upgrade", "node", "phase", "kubelet-config"), d.restartCommand())
	case absent:
		return failed(advice.BadInput, "kubelet's config is missing: "+k.errConfig.Error(), "restore it, or have setup write one", d.setupCommand(f, "--restart")...)
	case k.errConfig != nil:
		return explained(k.errConfig)
	}
	for _, path := range k.NamedFiles(k.config) {
		if !safefile.Exists(path) {
			return failed(advice.BadInput, "kubelet's flags or config name "+path+", which is not there", "restore it, or stop naming it; if setup wrote it, run setup again")
		}
	}
	return passed("those that kubelet names are there")
}

// checkJoin holds kubelet's flags against the way that its kubeconfig is meant for.
func (d Doctor) checkJoin(f clusterFiles) Check {
	k, join := d.kubelet, d.join(f)
	problem, flags := "", []string{"--restart"}
	switch {
	case join.UsesCertificate():
		return passed("by " + string(join) + ": kubelet uses a certificate")
	case k.Flag(kubelet.BootstrapFlag) != "":
		problem = "has a --bootstrap-kubeconfig that is not there, so it exits"
	case k.config.RotateCertificates:
		problem = "has rotateCertificates on, so it uses the token only to ask for a certificate"
	case join == cluster.Impersonate && f.token.config.User.Impersonate != cluster.NodePrefix+k.NodeName():
		problem = "registers as " + k.NodeName() + ", while the file acts as " + safetext.Excerpt(f.token.config.User.Impersonate)
	default:
		return passed(string(join) + ": kubelet uses the token for every request")
	}
	// The role was granted for the name in the file.
	if name, isNode := strings.CutPrefix(f.token.config.User.Impersonate, cluster.NodePrefix); isNode && name != k.NodeName() {
		flags = append(flags, "--node-name="+name)
	}
	return failed(advice.BadInput, f.token.path+" is for --join "+string(join)+", but kubelet "+problem, "make them fit", d.setupCommand(f, flags...)...)
}

func (d Doctor) checkRunning(ctx context.Context) Check {
	k := d.kubelet
	state := invocation.Env{}
	if k.Unit != "" && d.Machine.HasSystemd() {
		output, err := d.Machine.Systemctl(ctx, "show", "--property=SubState,NRestarts,UnitFileState", k.Unit)
		if err != nil {
			return explained(err)
		}
		state = invocation.ParseEnv(strings.Fields(output))
	}
	up, restarted := k.PID != 0, cmp.Or(state.Get("NRestarts"), "0") != "0"
	if k.PID != 0 && restarted && k.Age < settling {
		select {
		case <-time.After(settling - k.Age):
		case <-ctx.Done():
		}
		now, _ := d.Machine.RunningAs(k.installed)
		up = now.PID == k.PID
	}
	switch subState := state.Get("SubState"); {
	case !up && (k.PID != 0 || subState == "auto-restart" || subState == "failed"):
		return failed(advice.BadInput, "kubelet keeps exiting; its last error was: "+d.Machine.LastError(ctx, k.Unit), "mend that; 'journalctl -u "+k.Unit+"' has the rest")
	case !up && (strings.HasPrefix(subState, "start") || subState == "running"):
		return failed(advice.BadInput, "kubelet is still being started", "wait; 'systemctl status "+k.Unit+"' shows for what")
	case !up:
		return failed(advice.BadInput, "kubelet is stopped", "start it", d.restartCommand())
	case d.Machine.HasOldCommandLine(k.installed):
		return warned("kubelet's unit has a new command line, and setup's drop-in still gives it the old one", "renew the drop-in", command("arclogin", "setup", "--no-acr", "--restart"))
	case k.IsStale(k.installed):
		return warned("kubelet's flags or config have changed since it started, and it still runs with the old ones", "restart it", command("systemctl", "daemon-reload"), d.restartCommand())
	case state.Get("UnitFileState") == "disabled":
		return warned("kubelet is running, but will not start at the next boot", "enable it", command("systemctl", "enable", k.Unit))
	}
	return passed("kubelet is running")
}

// startedAfter reports whether a heartbeat is an earlier kubelet's. It asks only of a young one,
// because a clock that was set after the boot makes any heartbeat look old.
func (k *inspected) startedAfter(heartbeat time.Time) bool {
	return k.Age < 2*time.Minute && heartbeat.Before(k.started.Truncate(time.Second))
}
