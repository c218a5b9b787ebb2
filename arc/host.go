// Package arc finds the Azure Arc agent on a host and vets its challenge.
// It reads files and never touches the network.
package arc

import (
	"encoding/json"
	"path/filepath"
	"strings"

	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/settings"
)

// Host says where one machine keeps the agent's files.
// The paths are empty on a system for which there is no agent.
type Host struct {
	// Binary is the agent's program.
	Binary string
	// Config is the agent's agentconfig.json.
	Config string
	// KeyDir is where the agent leaves challenge keys.
	KeyDir string

	places   []place
	assetTag func() string
}

// NewHost describes this machine, with getenv as the process environment.
func NewHost(getenv func(string) string) Host {
	return localHost(getenv)
}

// NewLinuxHost describes a Linux machine whose files lie under root.
func NewLinuxHost(root string, getenv func(string) string) Host {
	at := func(path string) string { return filepath.Join(root, filepath.FromSlash(path)) }
	places := []place{environment("the environment", getenv), settingsFile(at("etc/default/himds"), parseShell)}
	// In systemd's order of precedence. /lib is a directory of its own where /usr is not merged.
	for _, dir := range []string{"etc", "run", "usr/local/lib", "usr/lib", "lib"} {
		dropIn := at(dir + "/systemd/system.conf.d/azcmagent.conf")
		places = append(places, settingsFile(dropIn, settings.SystemdDefaults))
	}
	return Host{
		Binary: at("opt/azcmagent/bin/himds"),
		Config: at("var/opt/azcmagent/agentconfig.json"),
		KeyDir: at("var/opt/azcmagent/tokens"),
		places: append(places, settingsFile(at("opt/azcmagent/datafiles/azcmagent.conf"), settings.SystemdDefaults)),
		assetTag: func() string {
			tag, err := safefile.ReadRegular(at("sys/class/dmi/id/chassis_asset_tag"), safefile.MaxSize)
			if err != nil {
				return "" // many machines have no DMI, and only a tag that was read proves Azure
			}
			return string(tag)
		},
	}
}

// AssetTag returns the firmware's chassis asset tag, or "" if there is none to be read.
func (h Host) AssetTag() string {
	if h.assetTag == nil {
		return ""
	}
	return strings.TrimSpace(h.assetTag())
}

// NeverEnrolled reports whether the agent's config shows that "azcmagent connect" has not run.
// The format is undocumented, so a file that is absent, unreadable or unfamiliar shows nothing.
func (h Host) NeverEnrolled() bool {
	text, err := safefile.ReadText(h.Config)
	if err != nil {
		return false
	}
	var config map[string]json.RawMessage
	if err := json.Unmarshal([]byte(text), &config); err != nil || config == nil {
		return false
	}
	familiar := len(config) == 0
	for key, value := range config {
		switch strings.ToLower(key) {
		case "resourcename", "resourcegroup", "subscriptionid", "tenantid":
			if string(value) != `""` && string(value) != "null" {
				return false
			}
			familiar = true
		}
	}
	return familiar
}
