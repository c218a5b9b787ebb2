package node

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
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

// rootProcesses lists root's processes of a program, leaving out those of pods.
// doctor runs what kubelet's files name, so it must not take anyone else's program for kubelet.
func (m Machine) rootProcesses(program string) (found []process) {
	dirs, _ := filepath.Glob(m.Root + "/proc/[0-9]*")
	for _, dir := range dirs {
		if p := process(dir); filepath.Base(p.link("exe")) == program &&
			strings.Contains(p.read("status"), "\nUid:\t0\t0\t") && p.link("ns/pid") == process(m.Root+"/proc/self").link("ns/pid") {
			found = append(found, p)
		}
	}
	return found
}

// Running returns the kubelet that is running, if there is one outside any container.
func (m Machine) Running() (k Kubelet, found bool) {
	for _, p := range m.rootProcesses("kubelet") {
		k = Kubelet{Program: p.link("exe"), Args: p.strings("cmdline")[1:], PID: p.pid()}
		for _, entry := range p.strings("environ") {
			name, value, _ := strings.Cut(entry, "=")
			k.Env = k.Env.With(name, value)
		}
		if !slices.Contains(k.Args, "--version") {
			return k, true
		}
	}
	return Kubelet{}, false
}

// Container returns a process that has kubelet's view of the machine, if that is not ours, and
// the namespaces in which it differs. That is kubelet itself, or the init of an nspawn container.
func (m Machine) Container() (pid int, namespaces []string) {
	var target process
	if k, running := m.Running(); running {
		target = process(fmt.Sprintf("%s/proc/%d", m.Root, k.PID))
	} else {
		for _, nspawn := range m.rootProcesses("systemd-nspawn") {
			for child := range strings.FieldsSeq(nspawn.read(fmt.Sprintf("task/%d/children", nspawn.pid()))) {
				leader := process(m.Root + "/proc/" + child)
				inside := Machine{Root: string(leader) + "/root"}
				if slices.ContainsFunc(unitDirs, func(dir string) bool { return inside.exists(dir + "/" + kubeletUnit) }) || filepath.Base(leader.link("exe")) == "kubelet" {
					target = leader
				}
			}
		}
	}
	for file, name := range map[string]string{"mnt": "mount", "net": "net", "uts": "uts", "pid": "pid", "user": "user", "cgroup": "cgroup"} {
		if theirs := target.link("ns/" + file); target != "" && theirs != "" && theirs != process(m.Root+"/proc/self").link("ns/"+file) {
			namespaces = append(namespaces, name)
		}
	}
	return target.pid(), namespaces
}
