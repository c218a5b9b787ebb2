package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
)

const (
	programDir = "/opt/azcmagent"
	firmware   = "/sys/class/dmi"
	dropIn     = "/systemd/system.conf.d/azcmagent.conf"
)

// traces lists every path by which a client could find a real agent.
var traces = []string{
	programDir, stateDir, "/etc/default/himds",
	"/etc" + dropIn, "/run" + dropIn, "/usr/local/lib" + dropIn, "/usr/lib" + dropIn, "/lib" + dropIn,
}

// layout returns the host's files. A path that ends in a slash is a directory.
func (h Host) layout() (map[string][]byte, error) {
	files := map[string][]byte{}
	switch h.Kind {
	case Installed:
		config := `{"resourceName":"edge-01","resourceGroup":"edge","subscriptionId":"0","tenantId":"0","cloud":"` +
			cmp.Or(h.Cloud, "AzureCloud") + `"}`
		if h.NeverEnrolled {
			config = `{"resourceName":"","resourceGroup":"","subscriptionId":"","tenantId":"","cloud":""}`
		}
		variables := []byte(`[Manager]
DefaultEnvironment="IDENTITY_ENDPOINT=http://localhost:40342/metadata/identity/oauth2/token"
DefaultEnvironment="IMDS_ENDPOINT=http://localhost:40342"
`)
		files = map[string][]byte{
			programDir + "/bin/himds":                {},
			programDir + "/datafiles/azcmagent.conf": variables,
			"/lib" + dropIn:                          variables,
			stateDir + "/agentconfig.json":           []byte(config),
			stateDir + "/certs/machine.key":          []byte("emulated-key-of-the-machine"),
			KeyDir + "/":                             {},
		}
	case Container:
		files[KeyDir+"/"] = []byte{}
	case ContainerWithoutKeys, Bare:
	default:
		return nil, fmt.Errorf("unknown host %q: give arc, container, container-without-keys or bare", h.Kind)
	}
	if h.Azure {
		files[firmware+"/id/chassis_asset_tag"] = []byte("7783-7084-3265-9085-8269-3286-77\n")
	}
	for path, content := range h.Files {
		if !isTrace(path) {
			return nil, fmt.Errorf("%s is not one of the agent's paths: %s", path, strings.Join(traces, ", "))
		}
		files[path] = content
	}
	maps.DeleteFunc(files, func(_ string, content []byte) bool { return content == nil })
	return files, nil
}

func isTrace(path string) bool {
	for _, trace := range traces {
		if path == trace || strings.HasPrefix(path, trace+"/") && !strings.Contains(path, "..") {
			return true
		}
	}
	return false
}

// create writes files and returns each path that it made, parents first.
func create(files map[string][]byte) (made []string, err error) {
	var makeDir func(string) error
	makeDir = func(dir string) error {
		if _, err := os.Stat(dir); err == nil {
			return nil
		}
		if err := makeDir(filepath.Dir(dir)); err != nil {
			return err
		}
		made = append(made, dir)
		return os.Mkdir(dir, 0o755)
	}
	for path, content := range files {
		if err := makeDir(filepath.Dir(path)); err != nil {
			return made, err
		}
		if !strings.HasSuffix(path, "/") {
			made = append(made, path)
			if err := os.WriteFile(path, content, 0o644); err != nil {
				return made, err
			}
		}
	}
	return made, nil
}
