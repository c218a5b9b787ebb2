package acr

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/arclogin/arclogin/arc"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/wire"
)

// Network is the way to the registries.
type Network struct {
	Transport *http.Transport
	wire.Log
	// agentConfig is the path of the Arc agent's config, or "".
	agentConfig string
}

// NewNetwork honours the proxy variables.
func NewNetwork(dial wire.DialFunc, getenv func(string) string, log wire.Log) Network {
	return Network{wire.Proxied(dial, getenv), log, arc.NewHost(getenv).Config}
}

// UnusedAgentProxy returns what "azcmagent config set proxy.url" has set, unless req went through it.
// The file is undocumented, so one that is absent, unreadable or unfamiliar shows nothing.
func (n Network) UnusedAgentProxy(req *http.Request) string {
	if n.agentConfig == "" {
		return ""
	}
	text, _ := safefile.ReadText(filepath.Join(filepath.Dir(n.agentConfig), "localconfig.json"))
	var config struct {
		URL string `json:"proxy.url"`
	}
	_ = json.Unmarshal([]byte(text), &config)

	// Not with url.Parse, which takes a password that has a slash in it for the host and a path.
	address := config.URL[strings.LastIndex(config.URL, "@")+1:]
	address = strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(address, "http://"), "https://"), "/")
	if used, _ := n.Transport.Proxy(req); address == "" || !safetext.ContainsOnly(address, "-_.:[]") || used != nil && used.Host == address {
		return ""
	}
	if strings.HasPrefix(config.URL, "https://") {
		return "https://" + address
	}
	return "http://" + address
}
