// Package testhost gives tests the real binaries and a sandbox to run them in.
package testhost

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

const (
	binVariable    = "ARCLOGIN_TEST_BIN"
	insideVariable = "ARCLOGIN_TEST_INSIDE"
)

// Main is a TestMain that builds the commands as they are released, and any other packages,
// which are named from the root of the module.
func Main(m *testing.M, packages ...string) {
	os.Exit(buildAndRun(m, packages))
}

func buildAndRun(m *testing.M, packages []string) int {
	if os.Getenv(binVariable) != "" {
		return m.Run() // a test that was started again in a sandbox
	}
	dir, err := os.MkdirTemp("", "arclogin-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	if err := build(dir, packages); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	if err := os.Setenv(binVariable, dir); err != nil {
		panic(err)
	}
	return m.Run()
}

// build runs "make build", so that tests run the binaries that ship.
func build(dir string, packages []string) error {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("go env GOMOD: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	cmd := exec.Command("make", "-s", "-C", root, "build", "BIN="+dir, "TEST_PROGRAMS="+strings.Join(packages, " "))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("make build: %w\n%s", err, output)
	}
	return nil
}

// Binary returns the path of a command that Main built.
func Binary(name string) string { return filepath.Join(os.Getenv(binVariable), name) }

// Skipper is the part of a test that can give up.
type Skipper interface {
	Skip(...any)
	Fatal(...any)
}

// Unable skips a test that this host cannot run. In CI nothing may be skipped.
func Unable(t Skipper, reason string) {
	if os.Getenv("CI") == "true" {
		t.Fatal("cannot be skipped with CI=true: " + reason)
	}
	t.Skip(reason)
}

// LacksSandbox reports whether arc-emulator's stderr says that this host cannot provide one.
func LacksSandbox(stderr string) bool { return strings.Contains(stderr, "arc-emulator: no sandbox") }

// InSandbox reports whether the calling test is on a make-believe host. If not, it runs
// the test again under "arc-emulator run" with flags, and the caller should return.
func InSandbox(t *testing.T, flags ...string) bool {
	t.Helper()
	if os.Getenv(insideVariable) != "" {
		return true
	}
	if runtime.GOOS != "linux" {
		Unable(t, "the sandbox needs Linux")
	}
	cmd := exec.Command(Binary("arc-emulator"), append(append(append([]string{"run"}, flags...), "--"), Self(t)...)...)
	cmd.Env = append(os.Environ(), insideVariable+"=1")
	output, err := cmd.CombinedOutput()
	if LacksSandbox(string(output)) {
		Unable(t, string(output))
	}
	Report(t, string(output), err)
	return false
}

// Self returns the command line that runs only the calling top-level test.
func Self(t *testing.T) []string {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return []string{self, "-test.v", "-test.run=^" + t.Name() + "$"}
}

// Report makes the result of a run of Self the result of the calling test.
func Report(t *testing.T, output string, err error) {
	t.Helper()
	// The inner run's own result lines would be counted as tests a second time.
	logged := regexp.MustCompile(`(?m)^(=== .*|--- PASS.*|PASS)\n`).ReplaceAllString(output, "")
	if err != nil || !strings.Contains(output, "--- PASS: "+t.Name()) {
		t.Fatalf("%v\n%s", err, logged)
	}
	if logged != "" {
		t.Log("\n" + logged)
	}
}

// Tool returns the path of a program that scripts/install-tools puts in the tools directory.
func Tool(t Skipper, path string) string {
	full := filepath.Join(os.Getenv("ARCLOGIN_TOOLS"), path)
	if _, err := os.Stat(full); err != nil || !filepath.IsAbs(full) {
		Unable(t, path+" is not installed: run this test through make")
	}
	return full
}

// Secret matches the emulator's tokens, keys and passwords, none of which may be shown.
var Secret = regexp.MustCompile(`eyJ[\w-]{8,}|emulated-(key|secret)`)
