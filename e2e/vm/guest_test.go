//go:build e2e && linux

package vm

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/arclogin/arclogin/internal/testhost"
)

const kernelFlags = "root=/dev/nvme0n1 rw rootwait nowatchdog nr_cpus=1" +
	// For speed. With fixed addresses, qemu translates a program once and not at each run.
	" norandmaps mitigations=off init_on_alloc=0 cryptomgr.notests lsm=capability audit=0"

// A connection does not outlive a reboot, so none is kept.
var remote = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: (&net.Dialer{Timeout: 20 * time.Second}).DialContext}}

// powerOn starts the guest from its disk, and returns once it takes commands.
func (n *node) powerOn() {
	n.Helper()
	n.startGuest()
	n.awaitSh("answers", "echo answers")
	n.note("booted")
}

func (n *node) startGuest() {
	kernels := testhost.Must(filepath.Glob(testhost.Tool(n, guest().root) + "/boot/vmlinuz-*"))(n)
	if len(kernels) != 1 {
		n.Fatalf("the guest's root has the kernels %q", kernels)
	}
	n.site.boots++
	// One CPU: with two, a guest's kernel has locked up under emulation. But without room for a second, qemu 7.2
	// leaves out the guest's memory barriers. Its NVMe disk then misses a doorbell, and I/O times out.
	machine := slices.Concat(guest().qemu, []string{"-nodefaults", "-display", "none", "-accel", "tcg", "-smp", "1,maxcpus=2", "-m", "3G"})
	n.site.stopGuest = n.Start("console", slices.Concat(machine, n.firmwareID(machine), []string{
		"-serial", "stdio", "-kernel", kernels[0],
		"-append", kernelFlags + " " + guest().kernelFlags + " " + n.clockFlag() + " " + n.extraKernelFlags,
		// Debian's cloud kernel has NVMe built in, so it needs no initramfs.
		"-drive", "file=" + disk + ",format=raw,if=none,id=disk,cache=unsafe", "-device", "nvme,drive=disk,serial=lab",
		"-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no", "-device", "virtio-net-pci,netdev=net,romfile=",
		"-device", "virtio-rng-pci",
	})...)
}

// clockFlag tells an amd64 guest the rate of its TSC, which is the host's. A starved guest that measures
// it can get a clock that runs five times too fast.
func (n *node) clockFlag() string {
	match := bogoMIPS.FindStringSubmatch(n.Read("/proc/cpuinfo"))
	if guest().arch != amd64.arch || match == nil {
		return ""
	}
	return fmt.Sprintf("tsc_early_khz=%.0f", testhost.Must(strconv.ParseFloat(match[1], 64))(n)*1000/2)
}

// bogoMIPS is twice the TSC's rate in MHz, whatever the processor's speed is at present.
var bogoMIPS = regexp.MustCompile(`(?m)^bogomips\s*: (\S+)`)

// firmwareID returns the flags that tell qemu's machine from another.
func (n *node) firmwareID(machine []string) []string {
	if !guest().hasDeviceTree {
		return []string{"-uuid", fmt.Sprintf("f1a3a4e0-0000-4000-8000-%012d", n.site.hardware)}
	}
	n.Exec(slices.Concat(machine, []string{"-machine", "dumpdtb=machine.dtb"})...)
	n.Exec("fdtput", "--type", "s", "machine.dtb", "/", "serial-number", fmt.Sprintf("1%015d", n.site.hardware))
	return []string{"-dtb", "machine.dtb"}
}

// powerOff pulls the plug.
func (n *node) powerOff() {
	if n.site.stopGuest != nil {
		n.site.stopGuest()
		n.site.stopGuest = nil
	}
}

// coldBoot stops kubelet first, which could otherwise leave a key half written.
func (n *node) coldBoot() {
	n.sh("systemctl stop kubelet; sync")
	n.powerOff()
	n.powerOn()
}

func (n *node) request(method, path, body string) (reply string, exitCode string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), n.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+guestIP+path, strings.NewReader(body))
	if err != nil {
		return "", "", err
	}
	response, err := remote.Do(request)
	if err != nil {
		return "", "", err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, content)
	}
	return string(content), response.Trailer.Get("Exit-Code"), err
}

// try runs a script in the guest, as root, up to its first failing command. It returns all that
// the script printed. The code is -1 if the guest did not answer in time.
func (n *node) try(script string) (output string, code int) {
	output, exitCode, err := n.request(http.MethodPost, "/", script)
	if err == nil {
		code, err = strconv.Atoi(exitCode)
	}
	if err != nil {
		return output + err.Error(), -1
	}
	return output, code
}

// sh runs a script that must succeed.
func (n *node) sh(script string) string {
	n.Helper()
	output, code := n.try(script)
	if code != 0 {
		n.Fatalf("exit code %d from:\n%s\nwhich printed:\n%s", code, script, output)
	}
	return output
}

// awaitSh runs a script again and again, until it prints want.
func (n *node) awaitSh(want, script string) {
	n.Helper()
	n.Await(want, func() string {
		output, _ := n.try(script)
		if !strings.Contains(output, want) {
			time.Sleep(time.Second) // the guest has little time to spare
		}
		return output
	})
}

func (n *node) write(path, content string) {
	n.Helper()
	_, _, err := n.request(http.MethodPut, path, content)
	testhost.Check(n, err)
}
