package identity

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"strings"

	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/wire"
)

const (
	defaultVMEndpoint = "http://169.254.169.254"
	vmTokenPath       = "/metadata/identity/oauth2/token"
	vmAPIVersion      = "2018-02-01"
	arcAPIVersion     = "2020-06-01"
)

func vmTokenURL(base string) (string, error) {
	base = cmp.Or(base, defaultVMEndpoint)
	endpoint, err := url.Parse(base)
	if err != nil || endpoint.Scheme != "http" || endpoint.Hostname() == "" || endpoint.User != nil || strings.ContainsAny(base, "?#") {
		return "", input.Errorf("the VM endpoint is not a plain http:// URL").WithFix("set --vm-endpoint or ARCLOGIN_VM_ENDPOINT to http://HOST[:PORT], or remove it")
	}
	return strings.TrimSuffix(strings.TrimRight(base, "/"), vmTokenPath) + vmTokenPath, nil
}

// origin returns the scheme and host of a URL.
func origin(endpoint string) string {
	if u, err := url.Parse(endpoint); err == nil {
		return u.Scheme + "://" + u.Host
	}
	return "an invalid address"
}

// dialOnly returns a dialer that connects to endpoint, whatever it is asked for.
// No resolver or hosts file gets a say in what "localhost" means.
func dialOnly(dial wire.DialFunc, endpoint *url.URL) wire.DialFunc {
	hosts := []string{endpoint.Hostname()}
	if strings.EqualFold(hosts[0], "localhost") {
		hosts = []string{"127.0.0.1", "::1"}
	}
	return func(ctx context.Context, network, _ string) (net.Conn, error) {
		var first error
		for _, host := range hosts {
			conn, err := dial(ctx, network, net.JoinHostPort(host, cmp.Or(endpoint.Port(), "80")))
			if err == nil {
				return conn, nil
			}
			first = cmp.Or(first, err)
		}
		return nil, first
	}
}
