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

// Network is how this machine reaches Azure's services.
type Network struct {
	Transport *http.Transport
	wire.Log
	// agentConfig is the path of the Arc agent's config, or "".
	agentConfig string
}

// NewNetwork honours the proxy variables.
func NewNetwork(dial wire.DialFunc, getenv func(string) string, log wire.Log) Network {
	return Network{Transport: wire.Proxied(dial, getenv), Log: log, agentConfig: arc.NewHost(getenv).Config}
}

// UnusedAgentProxy returns the Arc agent's proxy without its password, or "" if it has none or req went through it.
func (n Network) UnusedAgentProxy(req *http.Request) string {
	proxy := n.agentProxy()
	// Not with url.Parse, which takes a password that has a slash in it for the host and a path.
	address := proxy[strings.LastIndex(proxy, "@")+1:]
	address = strings.TrimPrefix(address, "http://")
	address = strings.TrimPrefix(address, "https://")
	address = strings.TrimSuffix(address, "/")
	if address == "" || !safetext.ContainsOnly(address, "-_.:[]") {
		return ""
	}
	used, err := n.Transport.Proxy(req)
	if err == nil && used != nil && used.Host == address {
		return ""
	}
	if strings.HasPrefix(proxy, "https://") {
		return "https://" + address
	}
	return "http://" + address
}

// agentProxy returns what "azcmagent config set proxy.url" has set. The file is undocumented
// and only improves a hint, so one that is absent, unreadable or unfamiliar gives "".
func (n Network) agentProxy() string {
	if n.agentConfig == "" {
		return ""
	}
	text, err := safefile.ReadText(filepath.Join(filepath.Dir(n.agentConfig), "localconfig.json"))
	if err != nil {
		return ""
	}
	var config struct {
		URL string `json:"proxy.url"`
	}
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return ""
	}
	return config.URL
}
