// Package sandbox lays out a make-believe Azure Arc host at the real paths.
// The Azure SDK has the key directory built in, so nothing less will do.
package sandbox

const stateDir = "/var/opt/azcmagent"

// KeyDir is where the real agent keeps challenge keys.
const KeyDir = stateDir + "/tokens"

// ClusterCAFile is where an AKS node has its cluster's CA.
const ClusterCAFile = "/etc/kubernetes/certs/ca.crt"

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
	// Cloud is the one in the agent's config: AzureCloud by default.
	Cloud string
	// NeverEnrolled leaves the agent's config as the installer wrote it.
	NeverEnrolled bool
	// Files adds or replaces files, by absolute path. A nil value leaves one out.
	Files map[string][]byte
}
