package sandbox

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// outerVariable holds the mount namespace that a process was started from. A plain
// yes or no could be inherited by mistake, and root would then mount over the real host.
const outerVariable = "ARC_EMULATOR_OUTER_NAMESPACE"

func mountNamespace() string {
	name, _ := os.Readlink("/proc/self/ns/mnt")
	return name
}

// Marker returns the environment entry for a child that will get a mount namespace of its own.
func Marker() string { return outerVariable + "=" + mountNamespace() }

// Inside reports whether this process was started with Marker, and in another mount namespace.
func Inside() bool {
	outer, own := os.Getenv(outerVariable), mountNamespace()
	return outer != "" && own != "" && outer != own
}

// Isolate makes cmd start as root of private user, mount and network namespaces.
func Isolate(cmd *exec.Cmd) {
	cmd.Env = append(cmd.Environ(), Marker())
	cmd.SysProcAttr = userNamespace(0)
	cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWNS | syscall.CLONE_NEWNET
}

// Demote makes cmd start as an ordinary user. Root of a namespace can read any file in it.
func Demote(cmd *exec.Cmd) { cmd.SysProcAttr = userNamespace(1000) }

func userNamespace(id int) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: id, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: id, HostID: os.Getegid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
}

// Enter turns the namespaces that this process is in into the host.
func (h Host) Enter() error {
	if !Inside() {
		return errors.New("refusing to mount outside a private namespace")
	}
	files, err := h.layout()
	if err != nil {
		return err
	}
	if err := os.Unsetenv(outerVariable); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	private := map[string]bool{}
	for _, path := range append([]string{firmware}, traces...) {
		if err := hide(path, private); err != nil {
			return fmt.Errorf("hiding %s: %w", path, err)
		}
	}
	if _, err := create(files); err != nil {
		return err
	}
	entered = true
	return configure("lo", unix.SIOCSIFFLAGS, func(r *unix.Ifreq) error { r.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK); return nil })
}

// entered is set once this process has private mounts, so that nothing is mounted over the real host.
var entered bool

// MakeClusterCADir gives an entered host an empty, private directory for ClusterCAFile.
func MakeClusterCADir() error {
	if !entered {
		return errors.New("refusing to mount outside a private namespace")
	}
	dir := filepath.Dir(ClusterCAFile)
	if err := hide(filepath.Dir(dir), map[string]bool{}); err != nil {
		return err
	}
	return os.MkdirAll(dir, 0o755)
}

// AddAddress puts another address on the loopback device of an entered host.
func AddAddress(address netip.Addr) error {
	return configure("lo:1", unix.SIOCSIFADDR, func(r *unix.Ifreq) error { return r.SetInet4Addr(address.AsSlice()) })
}

func configure(device string, operation uint, fill func(*unix.Ifreq) error) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq(device)
	if err != nil {
		return err
	}
	if err := fill(request); err != nil {
		return err
	}
	return os.NewSyscallError("configuring "+device, unix.IoctlIfreq(socket, operation, request))
}
