package kubelet

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/arclogin/arclogin/internal/invocation"
)

// process is a directory under /proc.
type process string

func (p process) read(name string) string {
	data, _ := os.ReadFile(string(p) + "/" + name)
	return string(data)
}

func (p process) link(name string) string {
	target, _ := os.Readlink(string(p) + "/" + name)
	return strings.TrimSuffix(target, " (deleted)")
}

func (p process) strings(name string) []string {
	return strings.Split(strings.TrimSuffix(p.read(name), "\x00"), "\x00")
}

func (p process) pid() int {
	pid, _ := strconv.Atoi(filepath.Base(string(p)))
	return pid
}

// age does not depend on the clock having been right when the process started.
func (p process) age() time.Duration {
	const startField, ticksPerSecond = 19, 100
	var uptime, started float64
	_, _ = fmt.Sscan(p.read("../uptime"), &uptime)
	_, stat, _ := strings.Cut(p.read("stat"), ") ")
	if fields := strings.Fields(stat); len(fields) > startField {
		_, _ = fmt.Sscan(fields[startField], &started)
	}
	// The kernel's two clocks are coarse, so a file that was written just before the start must not look newer.
	return time.Duration((uptime-started/ticksPerSecond)*float64(time.Second)) - 50*time.Millisecond
}

func (p process) instance() string {
	_, stat, _ := strings.Cut(p.read("stat"), ") ")
	fields := append(strings.Fields(stat), make([]string, 20)...)
	return fmt.Sprintf("%s/%d/%s", strings.TrimSpace(p.read("../sys/kernel/random/boot_id")), p.pid(), fields[19])
}

// rootProcesses lists root's processes of a program, leaving out those of pods.
// doctor runs what kubelet's files name, so it must not take anyone else's program for kubelet.
func (m Machine) rootProcesses(program string) (found []process) {
	dirs, _ := filepath.Glob(m.Root + "/proc/[0-9]*")
	for _, dir := range dirs {
		if p := process(dir); isNamed(p.link("exe"), program) &&
			strings.Contains(p.read("status"), "\nUid:\t0\t0\t") && p.link("ns/pid") == process(m.Root+"/proc/self").link("ns/pid") {
			found = append(found, p)
		}
	}
	return found
}

// isNamed allows a version after the name, as in kubelet-v1.34.3.
func isNamed(path, program string) bool {
	version, ok := strings.CutPrefix(filepath.Base(path), program)
	return ok && strings.Trim(version, "-_.v0123456789") == ""
}

// RunningAs is Running for a kubelet that is installed as k. k3s has its own inside its process.
func (m Machine) RunningAs(k Kubelet) (running Kubelet, found bool) {
	if running, found = m.Running(); found || !k.Embedded {
		return running, found
	}
	for _, p := range m.rootProcesses("k3s") {
		// Its program is also its containerd and its kubectl.
		if line := p.read("cmdline"); p.age() > k.Age && (strings.Contains(line, "server") || strings.Contains(line, "agent")) && !strings.Contains(line, "containerd") {
			k.PID, k.Age = p.pid(), p.age()
		}
	}
	return k, k.PID != 0
}

// Running returns the kubelet that is running, if there is one outside any container.
func (m Machine) Running() (k Kubelet, found bool) {
	for _, p := range m.rootProcesses("kubelet") {
		k = Kubelet{Program: p.link("exe"), Args: p.strings("cmdline")[1:], Env: invocation.ParseEnv(p.strings("environ")), PID: p.pid(), Age: p.age(), Dir: p.link("cwd"), Instance: p.instance()}
		if !slices.Contains(k.Args, "--version") {
			return k, true
		}
	}
	return Kubelet{}, false
}

// InContainer returns a command that runs this program again with kubelet's view of the machine, or nil
// if that is our own. It takes the view from kubelet itself, or from the init of an nspawn container.
func (m Machine) InContainer(args []string) (*exec.Cmd, error) {
	var namespaces []string
	var target process
	if k, running := m.Running(); running {
		target = process(fmt.Sprintf("%s/proc/%d", m.Root, k.PID))
	} else {
		for _, nspawn := range m.rootProcesses("systemd-nspawn") {
			for child := range strings.FieldsSeq(nspawn.read(fmt.Sprintf("task/%d/children", nspawn.pid()))) {
				leader := process(m.Root + "/proc/" + child)
				inside := Machine{Root: string(leader) + "/root"}
				if slices.ContainsFunc(unitDirs, func(dir string) bool { return inside.exists(dir + "/" + UnitName) }) || filepath.Base(leader.link("exe")) == "kubelet" {
					target = leader
				}
			}
		}
	}
	for file, name := range map[string]string{"mnt": "mount", "net": "net", "uts": "uts", "pid": "pid", "user": "user", "cgroup": "cgroup"} {
		if theirs := target.link("ns/" + file); target != "" && theirs != "" && theirs != process(m.Root+"/proc/self").link("ns/"+file) {
			namespaces = append(namespaces, "--"+name)
		}
	}
	if namespaces == nil {
		return nil, nil
	}
	// The container need not have this program, so it is handed over as an open file.
	self, err := os.Open("/proc/self/exe")
	cmd := exec.Command("nsenter", slices.Concat(namespaces, []string{"--target", strconv.Itoa(target.pid()), "/proc/self/fd/3"}, args)...)
	cmd.ExtraFiles = []*os.File{self}
	return cmd, err
}
