package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Machine is the system that kubelet is installed on.
type Machine struct {
	// Root is put before every path that is read or written. It is "" but in tests.
	Root string
}

// Kubelet is a kubelet's command line and environment.
type Kubelet struct {
	Program string
	Args    []string
	Env     invocation.Env
	// Unit is the systemd service that starts it, if there is one.
	Unit string
	// These are zero unless it was read from a running process.
	PID int
	Age time.Duration
	Dir string
	// Embedded is set for k3s and RKE2, which start kubelet and join by themselves.
	Embedded bool

	// ExecStart is the unit's line, as written.
	ExecStart string
}

// The flags of kubelet's that name a file.
const (
	ConfigFlag         = "config"
	KubeconfigFlag     = "kubeconfig"
	BootstrapFlag      = "bootstrap-kubeconfig"
	ProviderConfigFlag = "image-credential-provider-config"
	ProviderDirFlag    = "image-credential-provider-bin-dir"
)

// UnmanagedLabel keeps AKS from deleting a NotReady node for having no VM.
const UnmanagedLabel = "kubernetes.azure.com/managed=false"

// flags returns each value that the flag is given. kubelet takes no other arguments.
func (k Kubelet) flags(name string) (values []string) {
	for i, arg := range k.Args {
		flag, value, joined := strings.Cut(arg, "=")
		if strings.ReplaceAll(flag, "_", "-") != "--"+name {
			continue
		}
		if !joined {
			if value = "true"; i+1 < len(k.Args) && !strings.HasPrefix(k.Args[i+1], "-") {
				value = k.Args[i+1]
			}
		}
		values = append(values, value)
	}
	return values
}

// Flag returns the flag's last value, or "".
func (k Kubelet) Flag(name string) string {
	values := append([]string{""}, k.flags(name)...)
	return values[len(values)-1]
}

// File returns the path that a flag names, or "".
func (k Kubelet) File(flag string) string { return from(cmp.Or(k.Dir, "/"), k.Flag(flag)) }

func from(dir, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// NamedFiles returns the files, besides its kubeconfigs and configs, that kubelet does not start without.
func (k Kubelet) NamedFiles(config Config) (paths []string) {
	for flag, path := range map[string]string{"client-ca-file": config.Authentication.X509.ClientCAFile, "tls-cert-file": config.TLSCertFile, "tls-private-key-file": config.TLSKeyFile, "config-dir": ""} {
		if path = cmp.Or(k.File(flag), from(filepath.Dir(k.File(ConfigFlag)), path)); path != "" {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// IsStale reports whether a running kubelet lacks what its next start would give it. It reads its configs only as it starts.
func (k Kubelet) IsStale(next Kubelet) bool {
	// A specifier such as %H is systemd's to expand.
	if next.Program != "" && !next.Embedded && !strings.Contains(strings.Join(next.Args, ""), "%") && !slices.Equal(k.Args, next.Args) {
		return true
	}
	return slices.ContainsFunc([]string{ConfigFlag, ProviderConfigFlag}, func(flag string) bool {
		info, err := os.Stat(cmp.Or(k.File(flag), next.File(flag)))
		return err == nil && time.Since(info.ModTime()) >= 0 && time.Since(info.ModTime()) < k.Age
	})
}

// HasLabel reports whether kubelet registers with the label. Repeated --node-labels add up.
func (k Kubelet) HasLabel(label string) bool {
	key, _, _ := strings.Cut(label, "=")
	last := ""
	for given := range strings.SplitSeq(strings.Join(k.flags("node-labels"), ","), ",") {
		if strings.HasPrefix(strings.TrimSpace(given), key+"=") {
			last = strings.TrimSpace(given)
		}
	}
	return last == label
}

// NodeName returns the name that kubelet registers.
func (k Kubelet) NodeName() string {
	host, _ := os.Hostname()
	return strings.ToLower(strings.TrimSpace(cmp.Or(strings.ReplaceAll(k.Flag("hostname-override"), "%H", host), host)))
}

// Version parses text, or if that is empty asks k's program, or the kubelet on PATH.
func (m Machine) Version(ctx context.Context, k Kubelet, text string) (Version, error) {
	if text != "" {
		return ParseVersion(text)
	}
	program := cmp.Or(k.Program, "kubelet")
	if filepath.IsAbs(program) {
		program = m.Root + program
	}
	output, err := run(ctx, program, "--version")
	if err != nil {
		return 0, badinput.Errorf("cannot ask kubelet for its version: %w", err).WithFix("give --kubelet-version, such as 1.29")
	}
	return ParseVersion(output)
}

// run allows for a small board under load, where kubelet takes seconds to print its version.
func run(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, safetext.Excerpt(string(exit.Stderr)))
	}
	return string(output), err
}
