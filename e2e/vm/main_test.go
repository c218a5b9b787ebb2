//go:build e2e && linux

package vm

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/arclogin/arclogin/internal/sandbox"
	"github.com/arclogin/arclogin/internal/testhost"
)

func TestMain(m *testing.M) { testhost.Main(m, "./remote") }

// TestNode runs the scenarios one after another. Each starts from a stock node and an empty cluster.
func TestNode(t *testing.T) {
	if !sandbox.Inside() {
		runIsolated(t)
		return
	}
	s := newSite(t)
	for _, scenario := range []struct {
		name string
		run  func(*node)
	}{
		{"image", joinsAtFirstBoot},
		{"manual", onStockNode(joinsByHand)},
		{"renewal", onStockNode(outlivesItsCertificate)},
	} {
		t.Run(scenario.name, func(t *testing.T) { scenario.run(s.newNode(t)) })
	}
}

// runIsolated runs this test binary again as process 1 of namespaces with no network.
// Whatever it starts or mounts ends with it.
func runIsolated(t *testing.T) {
	if os.Geteuid() != 0 || os.Getenv("ARCLOGIN_DIST") == "" {
		testhost.Unable(t, `run this through "make e2e-vm", as root`)
	}
	testhost.Tool(t, "vm/root")
	unshare := []string{"--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "--propagation=private"}
	cmd := exec.Command("unshare", append(unshare, os.Args...)...)
	cmd.Env = append(os.Environ(), sandbox.Marker(), "TMPDIR="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	testhost.Check(t, cmd.Run())
}
