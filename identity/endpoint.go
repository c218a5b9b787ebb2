package identity

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/arclogin/arclogin/arc"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/wire"
)

const (
	defaultVMEndpoint = "http://169.254.169.254"
	vmTokenPath       = "/metadata/identity/oauth2/token"
	vmAPIVersion      = "2018-02-01"
	arcAPIVersion     = "2020-06-01"
)

// vmTokenURL returns the VM metadata service's token URL. base may be empty.
func vmTokenURL(base string) (string, error) {
	base = cmp.Or(base, defaultVMEndpoint)
	if !isPlainURL(base, "http") || strings.ContainsAny(base, "?#") {
		return "", badinput.Errorf("the VM endpoint is not a plain http:// URL").
			WithFix("set --vm-endpoint or ARCLOGIN_VM_ENDPOINT to http://HOST[:PORT], or remove it")
	}
	return strings.TrimSuffix(strings.TrimRight(base, "/"), vmTokenPath) + vmTokenPath, nil
}

// isPlainURL reports whether text is a URL with the scheme and a host, and with no user.
func isPlainURL(text, scheme string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Scheme == scheme && u.Hostname() != "" && u.User == nil
}

// tokenURL returns the whole URL of a request. None of it comes from the SDK, where a newer
// version could add bypass_cache and cost an offline node its cached token.
func (s Source) tokenURL(selector Selector, audience string) (endpoint *url.URL, err error) {
	version := vmAPIVersion
	switch s.Kind {
	case Arc:
		version = cmp.Or(s.APIVersion, arcAPIVersion)
		endpoint, err = arc.ParseEndpoint(s.Endpoint)
	case VM:
		endpoint, err = url.Parse(s.Endpoint)
	default:
		err = errors.New("is not that of a managed identity source")
	}
	if err != nil {
		return nil, badinput.Errorf("the endpoint %w", err).WithFix("use a source that Discover returned")
	}
	query := url.Values{}
	for name, id := range map[string]string{
		"client_id":  selector.ClientID,
		"object_id":  selector.ObjectID,
		"msi_res_id": selector.ResourceID,
	} {
		if id != "" {
			query.Set(name, id)
		}
	}
	if len(query) > 1 {
		return nil, badinput.Errorf("the identity is named by more than one ID").
			WithFix("give the client ID, the object ID or the resource ID")
	}
	query.Set("api-version", version)
	query.Set("resource", strings.TrimSuffix(audience, "/.default"))
	endpoint.RawQuery = query.Encode()
	return endpoint, nil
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
