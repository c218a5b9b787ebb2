// Package wire sends HTTP requests to a server that may be down, slow or false, and retries them.
package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"

	"golang.org/x/net/http/httpproxy"

	"github.com/arclogin/arclogin/internal/safetext"
)

const (
	maxBody   = 1 << 20
	maxHeader = 64 << 10
)

// DialFunc has the shape of net.Dialer.DialContext.
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// Log is where requests are reported. Trace gets each step, and Notify a long wait.
type Log struct{ Trace, Notify func(string) }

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
	transport.OnProxyConnectResponse = func(_ context.Context, proxy *url.URL, _ *http.Request, resp *http.Response) error {
		if resp.StatusCode == http.StatusOK {
			return nil
		}
		return &Error{NoConnection, "is unreachable: the proxy " + proxy.Host + " answered " + (&Reply{Status: resp.StatusCode}).StatusLine()}
	}
	return transport
}

// Problem is why a request has no usable reply.
type Problem int

// Only the first three are worth another try.
const (
	NoConnection Problem = iota + 1
	Dropped
	Slow
	BadReply
	BadCertificate
	CertificateDates
	CertificateName
)

// Error is a Problem in words that complete a sentence starting with the server's name.
type Error struct {
	Problem Problem
	text    string
}

func (e *Error) Error() string { return e.text }

// Retryable reports whether another try may go better.
func (e *Error) Retryable() bool { return e.Problem <= Slow }

// ErrSlow is a server that took the connection, and had not answered when the deadline came.
var ErrSlow = &Error{Slow, "is running, but did not answer in time"}

// Send makes one round trip, follows no redirect and buffers the reply.
// The secrets are those in the request: no text made from the reply repeats them.
func Send(transport http.RoundTripper, req *http.Request, secrets ...string) (*Reply, *Error) {
	reply, err := Peek(transport, req, secrets...)
	switch {
	case err != nil:
		return nil, err
	case reply.Status/100 == 3:
		return nil, &Error{BadReply, "answered with a redirect, which is never followed"}
	case len(reply.Body) > maxBody:
		return nil, &Error{BadReply, "sent a reply larger than 1 MiB"}
	}
	return reply, nil
}

// Peek is Send for a caller that judges a redirect itself, and needs only the start of a long body.
func Peek(transport http.RoundTripper, req *http.Request, secrets ...string) (*Reply, *Error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }, TLSHandshakeStart: func() { connected.Store(true) }}
	resp, err := transport.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	if err != nil && req.Context().Err() != nil && !connected.Load() {
		return nil, &Error{NoConnection, "is unreachable: no connection was made in time"}
	}
	if err != nil {
		return nil, classify(req.Context(), err, secrets)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 == 3 {
		return &Reply{Status: resp.StatusCode, Header: resp.Header}, nil
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxBody+1))
	if err != nil {
		return nil, classify(req.Context(), err, secrets)
	}
	return &Reply{Status: resp.StatusCode, Header: resp.Header, Body: body, secrets: secrets}, nil
}

func classify(ctx context.Context, err error, secrets []string) *Error {
	if ctx.Err() != nil {
		return ErrSlow
	}
	if fromProxy, ok := errors.AsType[*Error](err); ok {
		return fromProxy
	}
	words := safetext.Excerpt(err.Error(), secrets...)
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return &Error{CertificateDates, "has a certificate that is expired or not yet valid by this machine's clock: " + safetext.Line(invalid.Detail)}
	}
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		return &Error{CertificateName, "has a certificate for another name: " + safetext.Excerpt(wrong.Error())}
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &Error{BadCertificate, "has a certificate that is not trusted: " + words}
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "dial" || op.Op == "proxyconnect") {
		return &Error{NoConnection, "is unreachable: " + words}
	}
	return &Error{Dropped, "broke off the connection: " + words}
}
