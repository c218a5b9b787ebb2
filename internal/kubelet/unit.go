package kubelet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/settings"
)

const (
	UnitName   = "kubelet.service"
	DropInPath = "/etc/systemd/system/" + UnitName + ".d/90-arclogin.conf"
)

// unitDirs are in systemd's order of precedence.
var unitDirs = []string{"/etc/systemd/system", "/run/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"}

// Installed returns kubelet as its next start would run it. It reads the units itself, because in
// an image build there is no systemd to ask. If the layout is not one that we know,
// Program is "", and the flags are those of any kubelet that is running.
func (m Machine) Installed(_ context.Context) (Kubelet, error) { return m.InstalledWith(nil) }

// WithoutDropIn is Installed as if DropInPath were not there.
func (m Machine) WithoutDropIn(_ context.Context) (Kubelet, error) { return m.InstalledWith([]byte{}) }

// DropIn returns the drop-in under which k, from WithoutDropIn, gets its arguments and then flags; or why there can be none.
func (k Kubelet) DropIn(flags []string) (body []byte, unknown string) {
	if k.Unknown != "" {
		return nil, k.Unknown
	}
	if !safetext.ContainsOnly(strings.Join(flags, ""), "-_.,:/=+@") {
		return nil, "a flag needs quoting"
	}
	return []byte("[Service]\nExecStart=\nExecStart=" + strings.Join(append([]string{k.ExecStart}, flags...), " ") + "\n"), ""
}

// DropInFlags returns the literal flags in a drop-in of ours.
func (m Machine) DropInFlags(content []byte) (flags []string) {
	for word := range strings.FieldsSeq(strings.NewReplacer(`"`, " ", "_FLAGS=", " ").Replace(string(content))) {
		if strings.HasPrefix(word, "--") {
			flags = append(flags, word)
		}
	}
	return flags
}

// ConfirmWithSystemd returns how a running systemd disagrees with the files, or "".
func (m Machine) ConfirmWithSystemd(ctx context.Context, want Kubelet) (disagreement string, err error) {
	if !m.HasSystemd() {
		return "", nil
	}
	shown, err := m.Systemctl(ctx, "show", "--property=ExecStart", want.Unit)
	if err != nil || strings.Contains(shown, "path="+want.Program+" ") {
		return "", err
	}
	return "systemd starts another program", nil
}

// StaleReason returns why the running kubelet needs a restart, or "".
func (m Machine) StaleReason(running, next Kubelet) string {
	if running.IsStale(next) {
		return "its flags or config have changed since it started"
	}
	return ""
}

// InstalledWith takes dropIn, unless that is nil, for the content of setup's own drop-in.
func (m Machine) InstalledWith(dropIn []byte) (Kubelet, error) {
	k, err := m.readUnit(UnitName, dropIn)
	if embedded, err := m.embedded(); embedded.Embedded && (k.Unit == "" || m.IsEnabled(embedded.Unit) && !m.IsEnabled(k.Unit)) {
		return embedded, err
	}
	// A wrapper may do anything with its arguments, and only systemd knows where a relative path or a specifier leads.
	if !isNamed(k.Program, "kubelet") || slices.ContainsFunc([]string{ConfigFlag, KubeconfigFlag, BootstrapFlag, ProviderConfigFlag, ProviderDirFlag}, func(flag string) bool {
		return k.Flag(flag) != k.File(flag) || strings.Contains(k.Flag(flag), "%")
	}) {
		running, _ := m.Running()
		unknown := UnitName + " is not understood"
		if k.Unit == "" {
			unknown = "there is no " + UnitName
		}
		return Kubelet{Unit: k.Unit, Env: k.Env, Args: running.Args, Dir: running.Dir, PID: running.PID, Unknown: unknown, Hints: k.Args}, err
	}
	return k, err
}

// HasOldCommandLine reports whether the other unit files have changed the line that setup's drop-in repeats.
func (m Machine) HasOldCommandLine(now Kubelet) bool {
	base, err := m.InstalledWith([]byte{})
	return err == nil && strings.HasSuffix(now.ExecStart, ourFlags) && now.ExecStart != base.ExecStart+ourFlags
}

// embedded returns the kubelet of k3s or RKE2, if either is installed.
func (m Machine) embedded() (k Kubelet, err error) {
	programs := []string{"/usr/local/bin/k3s", "/usr/bin/k3s", "/opt/bin/k3s", "/usr/local/bin/rke2", "/usr/bin/rke2", "/opt/rke2/bin/rke2"}
	at := slices.IndexFunc(programs, m.exists)
	if at < 0 {
		return k, nil
	}
	name := filepath.Base(programs[at])
	// RKE2 installs both of its units, and one is enabled.
	for _, unit := range []string{name + ".service", name + "-server.service", name + "-agent.service"} {
		if k.Unit == "" || m.IsEnabled(unit) {
			k, err = m.readUnit(unit, nil)
		}
	}
	config := struct {
		Config string `json:"image-credential-provider-config"`
		Dir    string `json:"image-credential-provider-bin-dir"`
	}{"/var/lib/rancher/credentialprovider/config.yaml", "/var/lib/rancher/credentialprovider/bin"}
	dropIns, _ := filepath.Glob(m.Root + "/etc/rancher/" + name + "/config.yaml.d/*.yaml")
	for _, path := range append([]string{m.Root + "/etc/rancher/" + name + "/config.yaml"}, dropIns...) {
		object, _, _ := ReadAsKubelet(path, nil)
		_ = json.Unmarshal(object, &config) // most have no such file, or neither key
	}
	k.Program, k.Embedded, k.Args = programs[at], true, append([]string{"--" + ProviderConfigFlag, config.Config, "--" + ProviderDirFlag, config.Dir}, k.Args...)
	return k, err
}

func (m Machine) readUnit(name string, dropIn []byte) (k Kubelet, err error) {
	var files []string
	dropIns := map[string]string{}
	for _, dir := range slices.Backward(unitDirs) {
		if m.exists(dir + "/" + name) {
			k.Unit, files = name, []string{m.Root + dir + "/" + name}
		}
		paths, _ := filepath.Glob(m.Root + dir + "/" + name + ".d/*.conf")
		for _, path := range paths {
			dropIns[filepath.Base(path)] = path
		}
	}
	if k.Unit == "" {
		return k, nil
	}
	if dropIn != nil {
		dropIns[filepath.Base(DropInPath)] = ""
	}
	for _, base := range slices.Sorted(maps.Keys(dropIns)) {
		files = append(files, dropIns[base])
	}

	variables, environmentFiles := settings.Variables{}, []string(nil)
	for _, path := range files {
		text := string(dropIn)
		if path != "" {
			if text, err = safefile.ReadText(path); err != nil {
				return k, err
			}
		}
		settings.SystemdSettings(text, func(key, value string, line int) {
			switch key {
			case "ExecStart":
				k.ExecStart = value
			case "Environment":
				variables.AddSystemd(value, line)
			case "EnvironmentFile":
				if environmentFiles = append(environmentFiles, strings.TrimPrefix(value, "-")); value == "" {
					environmentFiles = nil
				}
			}
		})
	}
	// A file beats Environment=, wherever that stands.
	for _, path := range environmentFiles {
		text, err := safefile.ReadText(m.Root + path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return k, err
		}
		variables.AddEnvironmentFile(text)
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		k.Env = k.Env.With(name, variables[name].Value)
	}

	words, _ := settings.SystemdWords(strings.TrimLeft(k.ExecStart, "-+!"))
	for i, word := range words {
		if name, splits := strings.CutPrefix(word, "$"); i == 0 {
			k.Program = word
		} else if splits && safetext.ContainsOnly(name, "_") {
			more, _ := settings.SystemdWords(k.Env.Get(name))
			k.Args = append(k.Args, more...)
		} else {
			k.Args = append(k.Args, os.Expand(word, k.Env.Get))
		}
	}
	return k, nil
}

func (m Machine) exists(path string) bool { return safefile.Exists(m.Root + path) }

// IsEnabled reports whether the unit starts at boot.
func (m Machine) IsEnabled(unit string) bool {
	links, _ := filepath.Glob(m.Root + "/etc/systemd/system/*.wants/" + unit)
	return len(links) > 0
}

// HasSystemd reports whether systemd is running, as it is not in an image build.
func (m Machine) HasSystemd() bool { return m.exists("/run/systemd/system") }

// Systemctl runs systemctl and returns its output.
func (m Machine) Systemctl(ctx context.Context, args ...string) (string, error) {
	output, err := run(ctx, "systemctl", args...)
	if err != nil {
		err = fmt.Errorf("systemctl %s: %w", strings.Join(args, " "), err)
	}
	return output, err
}

// LastError returns the last line of a unit's log that looks like the reason for its end.
func (m Machine) LastError(ctx context.Context, unit string) string {
	log, _ := run(ctx, "journalctl", "--output=cat", "--lines=300", "_SYSTEMD_UNIT="+unit)
	errors := regexp.MustCompile(`(?m)^([EF]\d{4} |Error|error|.*level=fatal).*`).FindAllString(log, -1)
	return safetext.Excerpt(append([]string{"not in its log"}, errors...)[len(errors)])
}

const ourFlags = " $ARCLOGIN_JOIN_FLAGS $ARCLOGIN_PULL_FLAGS"
