//go:build e2e && linux

package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/testhost"
)

// Lab is a working directory and the programs that run in it. Relative paths are below that directory.
type Lab struct {
	*testing.T
	// CA is in ca.crt. The lab's programs trust no other.
	CA *emulator.Authority
	// Env is all that the lab's programs inherit. It has no Arc variables.
	Env []string
	// Patience is how long Await waits.
	Patience time.Duration
	// ImageArch is the architecture of the lab's images, and Busybox the one program in them.
	ImageArch, Busybox string
	// crashed gets the name of each background program that ends by itself with an error.
	crashed chan string
}

// New moves the test into dir, and puts the built commands and the installed tools on its PATH.
func New(t *testing.T, dir string) *Lab { return NewWith(t, dir, "cluster/bin") }

// NewWith is New with the Kubernetes programs in another part of the tools directory.
func NewWith(t *testing.T, dir, kubernetes string) *Lab {
	l := &Lab{T: t, CA: testhost.Must(emulator.NewAuthority())(t), Patience: 90 * time.Second, crashed: make(chan string, 16)}
	testhost.Write(t, dir+"/ca.crt", string(emulator.CertificatePEM(l.CA.Certificate)))
	t.Chdir(dir)
	l.ImageArch, l.Busybox = runtime.GOARCH, testhost.Tool(t, "debian/bin/busybox")

	path := []string{
		testhost.Binary(""), testhost.Tool(t, kubernetes), testhost.Tool(t, "cluster/bin"),
		testhost.Tool(t, "debian/usr/bin"), testhost.Tool(t, "debian/usr/sbin"), "/usr/sbin:/usr/bin:/sbin:/bin",
	}
	t.Setenv("PATH", strings.Join(path, ":"))
	l.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "SSL_CERT_FILE=" + dir + "/ca.crt"}
	t.Cleanup(func() {
		if t.Failed() {
			l.showLogs()
		}
	})
	return l
}

// For returns the same lab, reporting to a subtest.
func (l *Lab) For(t *testing.T) *Lab {
	shared := *l
	shared.T = t
	return &shared
}

// Read returns a file's content.
func (l *Lab) Read(path string) string {
	l.Helper()
	return string(testhost.Must(os.ReadFile(path))(l))
}

func (l *Lab) showLogs() {
	for _, name := range testhost.Must(filepath.Glob("*.log"))(l) {
		lines := strings.Split(l.Read(name), "\n")
		l.Logf("the end of %s:\n%.6000s", name, strings.Join(lines[max(0, len(lines)-15):], "\n"))
	}
}

// Start runs a program in the background, with its output in name.log.
func (l *Lab) Start(name string, command ...string) (stop func()) {
	l.Helper()
	log := testhost.Must(os.Create(name + ".log"))(l)
	defer log.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = l.Env, log, log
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

// Try runs a program to its end. The output is stdout, followed by stderr if it failed.
func (l *Lab) Try(command ...string) (output string, code int) {
	l.Helper()
	var stderr strings.Builder
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stderr = l.Env, &stderr
	stdout, err := cmd.Output()
	if cmd.ProcessState == nil {
		l.Fatal(err)
	}
	if err != nil {
		return string(stdout) + stderr.String(), cmd.ProcessState.ExitCode()
	}
	return string(stdout), 0
}

// Exec runs a program that must succeed, and returns its stdout.
func (l *Lab) Exec(command ...string) string {
	l.Helper()
	output, code := l.Try(command...)
	if code != 0 {
		l.Fatalf("%s: exit code %d\n%s", command, code, output)
	}
	return output
}

// Await polls until observe returns something that contains want.
func (l *Lab) Await(want string, observe func() string) {
	l.Helper()
	for deadline := time.Now().Add(l.Patience); ; time.Sleep(300 * time.Millisecond) {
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

// AwaitOutput runs a program again and again, until it prints want.
func (l *Lab) AwaitOutput(want string, command ...string) {
	l.Helper()
	l.Await(want, func() string { output, _ := l.Try(command...); return output })
}

// AwaitLog waits for want in name.log.
func (l *Lab) AwaitLog(name, want string) {
	l.Helper()
	l.Await(want, func() string { return l.Read(name + ".log") })
}

// Expect ends the test unless output has each of wants.
func (l *Lab) Expect(output string, wants ...string) {
	l.Helper()
	for _, want := range wants {
		if !strings.Contains(output, want) {
			l.Fatalf("no %q in:\n%s", want, output)
		}
	}
}
