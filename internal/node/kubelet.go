package node

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	k8sjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/arclogin/arclogin/internal/input"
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
	// PID is zero unless this was read from a running process.
	PID int
	// Embedded is set for k3s and RKE2, which start kubelet and join by themselves.
	Embedded bool

	// execStart is the unit's line, as written.
	execStart string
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

// Config is what we use of kubelet's configuration.
type Config struct {
	RotateCertificates bool            `json:"rotateCertificates"`
	FeatureGates       map[string]bool `json:"featureGates"`
}

// Config reads k's config file and its drop-ins, and applies the flags that beat them.
func (m Machine) Config(k Kubelet) (Config, error) {
	config := Config{FeatureGates: map[string]bool{}}
	var files []string
	if path := k.Flag(ConfigFlag); path != "" {
		files = []string{m.Root + path}
	}
	if dir := k.Flag("config-dir"); dir != "" {
		dropIns, _ := filepath.Glob(m.Root + dir + "/*.conf")
		files = append(files, dropIns...)
	}
	for _, path := range files {
		object, _, err := readAsKubelet(path, nil)
		if err != nil {
			return config, err
		}
		if err := k8sjson.Unmarshal(object, &config); err != nil {
			return config, input.Errorf("%s has a value of the wrong kind%s", safetext.Line(path), input.MismatchedField(err)).WithFix("correct it")
		}
	}
	if on, err := strconv.ParseBool(k.Flag("rotate-certificates")); err == nil {
		config.RotateCertificates = on
	}
	for gate := range strings.SplitSeq(strings.Join(k.flags("feature-gates"), ","), ",") {
		if name, value, ok := strings.Cut(gate, "="); ok && config.FeatureGates != nil {
			config.FeatureGates[strings.TrimSpace(name)], _ = strconv.ParseBool(strings.TrimSpace(value))
		}
	}
	return config, nil
}

// readAsKubelet returns a config file, or planned content for it, as JSON. kubelet forgives less
// than we do: a file that starts with a brace must be plain JSON, and any other plain YAML.
func readAsKubelet(path string, data []byte) (object []byte, repeatsKey bool, err error) {
	if data == nil {
		if data, err = input.ReadRegularFile(path); err != nil {
			return nil, false, err
		}
	}
	if object, err = input.ToJSON(path, data); err != nil {
		return nil, false, err
	}
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		err = json.Unmarshal(data, new(json.RawMessage))
	} else if _, err = yaml.YAMLToJSON(data); err == nil {
		_, errStrict := yaml.YAMLToJSONStrict(data)
		repeatsKey = errStrict != nil
	}
	if err != nil {
		return nil, false, input.Errorf("%s is saved in a form that kubelet cannot read", safetext.Line(path)).WithFix("save it as block YAML, or as JSON without comments or trailing commas")
	}
	return object, repeatsKey, nil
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
		return 0, input.Errorf("cannot ask kubelet for its version: %w", err).WithFix("give --kubelet-version, such as 1.29")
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
