package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/sandbox"
)

const allowNamespaces = `allow user namespaces, then run it again:
  Ubuntu:  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
  others:  sudo sysctl user.max_user_namespaces=15000 (and kernel.unprivileged_userns_clone=1, if present)
  Docker:  docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined`

// probeFlag makes run enter an empty sandbox and leave. Some kernels grant
// the namespaces and then deny every mount, so only trying tells.
const probeFlag = "--probe"

type runner struct {
	*services
	host         sandbox.Host
	unprivileged bool
	binding      bool
	plan         *emulator.Plan
	command      []string
	signals      chan os.Signal
}

func run(args []string) (int, error) {
	if len(args) == 1 && args[0] == probeFlag {
		return 0, sandbox.Host{Kind: sandbox.Bare}.Enter()
	}
	r, err := parseRun(args)
	if err != nil {
		return 0, err
	}
	// Caught from here on, so that what is made is also removed.
	signal.Notify(r.signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)

	if sandbox.Inside() {
		if err := r.host.Enter(); err != nil {
			return 0, err
		}
		return r.runCommand()
	}
	output, denied := isolatedSelf(probeFlag).CombinedOutput()
	if denied == nil {
		return r.wait(isolatedSelf(args...))
	}
	why := fmt.Sprintf("no sandbox: the kernel denies namespaces (%s)", strings.TrimSpace(denied.Error()+" "+string(output)))
	switch {
	case os.Geteuid() != 0:
		return 0, fmt.Errorf("%s; run it as root, or %s", why, allowNamespaces)
	case r.host.Kind != sandbox.Installed || r.host.Azure || r.binding || r.host.NeverEnrolled || r.unprivileged:
		// These would have the command read the real firmware, write to the real /etc, or need another user.
		return 0, fmt.Errorf("%s, and only an enrolled Arc host can be laid out in place; %s", why, allowNamespaces)
	}
	remove, err := r.host.LayInPlace()
	if err != nil {
		return 0, fmt.Errorf("%s, and %w; otherwise %s", why, err, allowNamespaces)
	}
	code, err := r.runCommand()
	return code, errors.Join(err, remove())
}

func parseRun(args []string) (*runner, error) {
	set := newFlagSet("run [FLAGS] -- COMMAND...")
	r := &runner{signals: make(chan os.Signal, 1)}
	set.StringVar((*string)(&r.host.Kind), "host", string(sandbox.Installed), "`kind` of host: arc, container, container-without-keys or bare")
	set.BoolVar(&r.host.Azure, "azure", false, "give the firmware Azure's mark")
	set.BoolVar(&r.binding, "identity-binding", false,
		"serve the cloud and AKS's token proxy on 127.0.0.1:443, with the CA in "+sandbox.ClusterCAFile)
	set.BoolVar(&r.unprivileged, "unprivileged", false, "run COMMAND as a user who is not in the group himds")
	files := set.StringToString("file", nil, "put a file at one of the agent's paths, or with no source leave it out: `PATH=SOURCE`")
	r.services = addServiceFlags(set)
	err := set.Parse(args)
	if err != nil {
		return nil, err
	}
	if r.command = set.Args(); len(r.command) == 0 {
		return nil, errors.New("no command to run; try 'arc-emulator run -- arclogin'")
	}
	if r.plan, err = emulator.ParsePlan(r.faults...); err != nil {
		return nil, err
	}
	r.host.NeverEnrolled = r.plan.Always(emulator.NotEnrolled)
	r.host.Cloud = r.options.AzureCloud
	r.host.Files = map[string][]byte{}
	for path, source := range *files {
		if r.host.Files[path] = nil; source != "" {
			if r.host.Files[path], err = os.ReadFile(source); err != nil {
				return nil, err
			}
		}
	}
	return r, nil
}

func isolatedSelf(args ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", append([]string{"run"}, args...)...)
	sandbox.Isolate(cmd)
	return cmd
}

// runCommand starts the services on a host that is laid out, and runs the command.
func (r *runner) runCommand() (int, error) {
	switch r.host.Kind {
	case sandbox.Bare:
		r.agentAddress = ""
	case sandbox.ContainerWithoutKeys:
		r.options.KeyPrefix = sandbox.KeyDir + "/"
	default:
		r.options.KeyDir = sandbox.KeyDir
	}
	if r.binding {
		if err := sandbox.MakeClusterCADir(); err != nil {
			return 0, err
		}
		r.cloud, r.cloudAddress, r.clusterCAFile = true, "127.0.0.1:443", sandbox.ClusterCAFile
	}
	defer r.stop()
	if err := r.start(r.plan); err != nil {
		return 0, err
	}
	cmd := exec.Command(r.command[0], r.command[1:]...)
	cmd.Env = append(os.Environ(), r.environment...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if r.unprivileged {
		sandbox.Demote(cmd)
		// The command is the directory's owner under another number, so the owner is shut out too.
		if err := os.Chmod(sandbox.KeyDir, 0); err != nil && !errors.Is(err, os.ErrNotExist) {
			return 0, err
		}
	}
	return r.wait(cmd)
}

// wait runs cmd on our streams, passes signals on, and returns its exit code as a shell would.
func (r *runner) wait(cmd *exec.Cmd) (int, error) {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() {
		for sig := range r.signals {
			_ = cmd.Process.Signal(sig) // it may have ended already
		}
	}()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
