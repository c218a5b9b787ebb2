package identity

import (
	"fmt"
	"net/http"

	"github.com/arclogin/arclogin/internal/wire"
)

// entraGuard is the transport under the SDK's application credentials.
type entraGuard struct {
	source    Source
	transport http.RoundTripper
	trace     func(string)
	secrets   []string
	outcome   outcome
}

func (g *entraGuard) RoundTrip(req *http.Request) (*http.Response, error) {
	reply, err := g.exchange(req)
	if err != nil {
		g.outcome.err = err
		return nil, err
	}
	return reply.Response(req), nil
}

func (g *entraGuard) exchange(req *http.Request) (*wire.Reply, error) {
	// The token URL comes from a reply, and the secret goes there.
	if req.URL.Scheme != "https" {
		return nil, g.source.errorf(Untrusted, "named a token endpoint without TLS")
	}
	reply, failure := wire.Send(g.transport, req, g.secrets...)
	if failure != nil {
		return nil, g.source.noReply(failure)
	}
	g.trace(fmt.Sprintf("%s https://%s%s: %s", req.Method, req.URL.Host, req.URL.EscapedPath(), reply.StatusLine()))
	if reply.Status/100 != 2 {
		return nil, g.source.refusal(reply, false)
	}
	var err error
	if req.Method == http.MethodPost { // the other requests fetch metadata
		g.outcome.lifetime, err = g.source.vetToken(reply, Selector{})
	}
	return reply, err
}
