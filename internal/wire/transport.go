package wire

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpproxy"
)

// DialFunc has the shape of net.Dialer.DialContext.
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// Direct returns a transport that knows no proxy.
func Direct(dial DialFunc) *http.Transport {
	return &http.Transport{DialContext: dial, DisableCompression: true, MaxResponseHeaderBytes: maxHeader}
}

// Proxied returns a transport that honours HTTPS_PROXY and NO_PROXY.
func Proxied(dial DialFunc, getenv func(string) string) *http.Transport {
	config := httpproxy.Config{
		HTTPSProxy: cmp.Or(getenv("HTTPS_PROXY"), getenv("https_proxy")),
		NoProxy:    cmp.Or(getenv("NO_PROXY"), getenv("no_proxy")),
	}
	transport := Direct(dial)
	transport.Proxy = func(req *http.Request) (*url.URL, error) { return config.ProxyFunc()(req.URL) }
	transport.OnProxyConnectResponse = checkTunnel
	return transport
}

// checkTunnel says what a proxy answered when it would not connect.
func checkTunnel(_ context.Context, proxy *url.URL, _ *http.Request, resp *http.Response) error {
	if resp.StatusCode == http.StatusOK {
		return nil
	}
	status := (&Reply{Status: resp.StatusCode}).StatusLine()
	return &Error{Problem: NoConnection, text: "is unreachable: the proxy " + proxy.Host + " answered " + status}
}
