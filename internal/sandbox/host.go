// Package sandbox lays out a make-believe Azure Arc host at the real paths.
// The Azure SDK has the key directory built in, so nothing less will do.
package sandbox

import (
	"fmt"
	"maps"
	"strings"
)

// KeyDir is where the real agent keeps challenge keys.
const KeyDir = stateDir + "/tokens"

const (
	programDir = "/opt/azcmagent"
	stateDir   = "/var/opt/azcmagent"
	firmware   = "/sys/class/dmi"
	dropIn     = "/systemd/system.conf.d/azcmagent.conf"
)

// traces lists every path by which a client could find a real agent.
var traces = []string{
	programDir, stateDir, "/etc/default/himds",
	"/etc" + dropIn, "/run" + dropIn, "/usr/local/lib" + dropIn, "/usr/lib" + dropIn, "/lib" + dropIn,
}

// Kind says how much of the agent a command can see.
type Kind string

// The kinds of host.
const (
	// Installed is a machine with the agent installed.
	Installed Kind = "arc"
	// Container shares the agent's network and has its key directory mounted.
	Container Kind = "container"
	// ContainerWithoutKeys shares only the agent's network.
	ContainerWithoutKeys Kind = "container-without-keys"
	// Bare has no agent.
	Bare Kind = "bare"
)

// Host describes the machine to make believe.
type Host struct {
	Kind Kind
	// Azure puts Azure's mark in the firmware.
	Azure bool
	// NeverEnrolled leaves the agent's config as the installer wrote it.
	NeverEnrolled bool
	// Files adds or replaces files, by absolute path. A nil value leaves one out.
	Files map[string][]byte
}

// layout returns the host's files. A path that ends in a slash is a directory.
func (h Host) layout() (map[string][]byte, error) {
	files := map[string][]byte{}
	switch h.Kind {
	case Installed:
		config := `{"resourceName":"edge-01","resourceGroup":"edge","subscriptionId":"0","tenantId":"0","cloud":"AzureCloud"}`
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
