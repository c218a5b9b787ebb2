package arc

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

const tokenPath = "/metadata/identity/oauth2/token"

// DefaultEndpoint is the token URL of an agent as it is installed.
const DefaultEndpoint = "http://localhost:40342" + tokenPath

// ParseEndpoint checks that value is an HTTP URL on loopback, and returns it with the
// token path if it had no path. Its errors complete a sentence and never repeat the value.
func ParseEndpoint(value string) (*url.URL, error) {
	endpoint, err := url.Parse(value)
	if err != nil || endpoint.Scheme != "http" || endpoint.Hostname() == "" {
		return nil, errors.New("is not an http:// URL")
	}
	if endpoint.User != nil || strings.ContainsAny(value, "?# \t") {
		return nil, errors.New("has more than a host, a port and a path")
	}
	if port, err := strconv.ParseUint(endpoint.Port(), 10, 16); strings.HasSuffix(endpoint.Host, ":"+endpoint.Port()) && (err != nil || port == 0) {
		return nil, errors.New("has no valid port")
	}
	address, err := netip.ParseAddr(endpoint.Hostname())
	if !strings.EqualFold(endpoint.Hostname(), "localhost") && (err != nil || !address.IsLoopback()) {
		return nil, fmt.Errorf("names %q, but the Arc agent must be on loopback", endpoint.Hostname())
	}
	if endpoint.Path = strings.TrimRight(endpoint.Path, "/"); endpoint.Path == "" {
		endpoint.Path = tokenPath
	}
	endpoint.RawPath = ""
	return endpoint, nil
}
