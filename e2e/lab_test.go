//go:build e2e && linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/sandbox"
	"github.com/arclogin/arclogin/internal/testhost"
)

// labDir is on the isolated machine's own tmpfs. Relative paths in the tests are below it.
const labDir = "/var/lib/lab"

// lab is the isolated machine: its processes, and the Azure that it believes in.
type lab struct {
	*testing.T
	ca    *emulator.Authority
	azure *emulator.Emulator
	agent *emulator.Server
	// env is all that the lab's programs inherit. It has no Arc variables.
	env []string
	// crashed gets the name of each background program that ends by itself with an error.
	crashed chan string
}

func newLab(t *testing.T, options emulator.Options) *lab {
	l := &lab{T: t, crashed: make(chan string, 16), ca: testhost.Must(emulator.NewAuthority())(t)}
	testhost.Write(t, labDir+"/ca.crt", string(emulator.CertificatePEM(l.ca.Certificate)))
	t.Chdir(labDir)

	options.KeyDir = sandbox.KeyDir
	options.Log = testhost.Must(os.Create("azure.log"))(t)
	l.azure = testhost.Must(emulator.New(options))(t)
	testhost.Must(l.azure.ServeCloud("127.0.0.1:443", l.ca))(t)
	vm := testhost.Must(l.azure.ServeVM("127.0.0.1:0"))(t)
	l.startAgent()

	path := []string{testhost.Binary(""), testhost.Tool(t, "cluster/bin"), testhost.Tool(t, "debian/usr/bin"), testhost.Tool(t, "debian/usr/sbin"), "/usr/sbin:/usr/bin:/sbin:/bin"}
	t.Setenv("PATH", strings.Join(path, ":"))
	l.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + labDir, "SSL_CERT_FILE=" + labDir + "/ca.crt", "ARCLOGIN_VM_ENDPOINT=http://" + vm.Address}

	t.Cleanup(func() {
		if count := l.azure.Requests(emulator.VM); count != 0 {
			t.Errorf("the VM service had %d requests", count)
		}
		if t.Failed() {
			l.showLogs()
		}
	})
	return l
}

func (l *lab) startAgent() { l.agent = testhost.Must(l.azure.ServeAgent(emulator.AgentAddress))(l) }

func (l *lab) showLogs() {
	for _, name := range testhost.Must(filepath.Glob("*.log"))(l) {
		lines := strings.Split(read(l.T, name), "\n")
		l.Logf("the end of %s:\n%.6000s", name, strings.Join(lines[max(0, len(lines)-15):], "\n"))
	}
}

// start runs a program in the background, with its output in name.log.
func (l *lab) start(name string, command ...string) (stop func()) {
	l.Helper()
	log := testhost.Must(os.Create(name + ".log"))(l)
	defer log.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = l.env, log, log
	testhost.Check(l, cmd.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if cmd.Wait() != nil && cmd.ProcessState.Exited() {
			l.crashed <- name
		}
	}()
	return func() {
		_ = cmd.Process.Kill() // it may have ended already
		<-ended
	}
}

// try runs a program to its end. The output is stdout, followed by stderr if it failed.
func (l *lab) try(command ...string) (output string, code int) {
	l.Helper()
	var stderr strings.Builder
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stderr = l.env, &stderr
	stdout, err := cmd.Output()
	if cmd.ProcessState == nil {
		l.Fatal(err)
	}
	if err != nil {
		return string(stdout) + stderr.String(), cmd.ProcessState.ExitCode()
	}
	return string(stdout), 0
}

func (l *lab) run(command ...string) string {
	l.Helper()
	output, code := l.try(command...)
	if code != 0 {
		l.Fatalf("%s: exit code %d\n%s", command, code, output)
	}
	return output
}

// await polls until observe returns something that contains want.
func (l *lab) await(want string, observe func() string) {
	l.Helper()
	for deadline := time.Now().Add(90 * time.Second); ; time.Sleep(300 * time.Millisecond) {
		got := observe()
		if strings.Contains(got, want) {
			return
		}
		if len(l.crashed) > 0 {
			l.Fatalf("%s ended while waiting for %q", <-l.crashed, want)
		}
		if time.Now().After(deadline) {
			l.Fatalf("never saw %q; last saw:\n%s", want, got[max(0, len(got)-2000):])
		}
	}
}

func (l *lab) awaitOutput(want string, command ...string) {
	l.Helper()
	l.await(want, func() string { output, _ := l.try(command...); return output })
}

func (l *lab) awaitLog(name, want string) {
	l.Helper()
	l.await(want, func() string { return read(l.T, name+".log") })
}

func (l *lab) expect(output string, wants ...string) {
	l.Helper()
	for _, want := range wants {
		if !strings.Contains(output, want) {
			l.Fatalf("no %q in:\n%s", want, output)
		}
	}
}
