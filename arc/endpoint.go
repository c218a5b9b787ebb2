package arc

import (
	"cmp"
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

// ParseEndpoint checks that value is an HTTP URL on loopback, and returns it with the token path
// if it had no path. Its errors follow the name of the setting, and never repeat the value.
func ParseEndpoint(value string) (*url.URL, error) {
	endpoint, err := url.Parse(value)
	if err != nil || endpoint.Scheme != "http" || endpoint.Hostname() == "" {
		return nil, errors.New("is not an http:// URL")
	}
	if endpoint.User != nil || strings.ContainsAny(value, "?# \t") {
		return nil, errors.New("has more than a host, a port and a path")
	}
	namesPort := endpoint.Port() != "" || strings.HasSuffix(endpoint.Host, ":")
	if namesPort && !isPort(endpoint.Port()) {
		return nil, errors.New("has no valid port")
	}
	if !isLoopback(endpoint.Hostname()) {
		return nil, fmt.Errorf("names %q, but the Arc agent must be on loopback", endpoint.Hostname())
	}
	endpoint.Path = cmp.Or(strings.TrimRight(endpoint.Path, "/"), tokenPath)
	endpoint.RawPath = ""
	return endpoint, nil
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

func isLoopback(host string) bool {
	if strings.EqualFold(host, "localhost") {
		return true
	}
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback()
}
