package identity

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/arclogin/arclogin/arc"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/retry"
	"github.com/arclogin/arclogin/internal/wire"
)

// guard is the transport under the SDK's managed identity credential. It reaches only
// the chosen endpoint, and the SDK sees no reply that it has not vetted.
type guard struct {
	client    Client
	source    Source
	selector  Selector
	endpoint  *url.URL
	transport *http.Transport
	outcome   outcome
}

func newGuard(client Client, source Source, selector Selector) (*guard, error) {
	var endpoint *url.URL
	err := errors.New("is not that of a managed identity source")
	switch source.Kind {
	case Arc:
		endpoint, err = arc.ParseEndpoint(source.Endpoint)
	case VM:
		endpoint, err = url.Parse(source.Endpoint)
	}
	if err != nil {
		return nil, input.Errorf("the endpoint %w", err).WithFix("use a source that Discover returned")
	}
	return &guard{client: client, source: source, selector: selector, endpoint: endpoint, transport: wire.Direct(dialOnly(client.Dial, endpoint))}, nil
}

// sdkVariables point the SDK at the chosen endpoint.
func (g *guard) sdkVariables() map[string]string {
	if g.source.Kind == VM {
		// The SDK's VM source has a fixed address, and yields to Arc wherever the agent is
		// installed. Its App Service source takes a URL, and address turns that request into a VM's.
		return map[string]string{"IDENTITY_ENDPOINT": g.endpoint.String(), "IDENTITY_HEADER": "unused"}
	}
	variables := map[string]string{"IDENTITY_ENDPOINT": g.endpoint.String(), "IMDS_ENDPOINT": origin(g.source.Endpoint)}
	if runtime.GOOS == "windows" {
		variables["ProgramData"] = filepath.Dir(filepath.Dir(g.client.Host.KeyDir))
	}
	return variables
}

func (g *guard) RoundTrip(req *http.Request) (*http.Response, error) {
	reply, err := g.exchange(g.address(req))
	if err != nil {
		g.outcome.err = err
		return nil, err
	}
	return reply.Response(req), nil
}

// address returns the SDK's request as the chosen source expects it.
func (g *guard) address(sdkRequest *http.Request) *http.Request {
	req := sdkRequest.Clone(sdkRequest.Context())
	query := req.URL.Query()
	query.Set("api-version", cmp.Or(g.source.APIVersion, arcAPIVersion))
	if g.source.Kind == VM {
		query.Set("api-version", vmAPIVersion)
		if query.Has("mi_res_id") {
			query.Set("msi_res_id", query.Get("mi_res_id"))
			query.Del("mi_res_id")
		}
		req.Header.Del("X-Identity-Header")
		req.Header.Set("Metadata", "true")
	}
	req.URL, req.Host = new(*g.endpoint), ""
	req.URL.RawQuery = query.Encode()
	return req
}

func (g *guard) exchange(req *http.Request) (*wire.Reply, error) {
	key, keyed := strings.CutPrefix(req.Header.Get("Authorization"), "Basic ")
	if g.outcome.keyRead = keyed; keyed {
		// If the connection drops, net/http repeats a request that has no body, and so a spent key.
		req.Body = io.NopCloser(strings.NewReader(""))
	}
	reply, failure := wire.Send(g.transport, req, key)
	if failure != nil {
		return nil, g.source.noReply(failure)
	}
	g.client.Trace(fmt.Sprintf("GET %s: %s", req.URL, reply.StatusLine()))

	needsChallenge := g.source.Kind == Arc && !keyed
	switch {
	case needsChallenge && reply.Status == http.StatusUnauthorized && reply.Header.Get("Www-Authenticate") != "":
		return reply, g.vetChallenge(reply)
	case reply.Status/100 != 2:
		return nil, g.source.refusal(reply, keyed)
	case needsChallenge && !reply.IsHTML():
		return nil, g.source.errorf(Untrusted, "answered %s without the challenge that the agent always sends", reply.StatusLine())
	}
	var err error
	g.outcome.lifetime, err = g.source.vetToken(reply, g.selector)
	return reply, err
}

func (g *guard) vetChallenge(reply *wire.Reply) error {
	path, err := g.client.Host.VetChallenge(reply.Header.Get("Www-Authenticate"))
	switch {
	case errors.Is(err, arc.ErrBadChallenge):
		return g.source.errorf(Untrusted, "%w", err)
	case err != nil:
		unreadable := g.source.errorf(KeyUnreadable, "answered, but its challenge key cannot be read: %w", err)
		// The directory is there and the key is not: the agent may have just restarted.
		if _, dirErr := os.Stat(g.client.Host.KeyDir); dirErr == nil && errors.Is(err, os.ErrNotExist) {
			return &retry.Transient{Err: unreadable, MaxTries: doubtfulTries}
		}
		return unreadable
	}
	g.client.Trace("the challenge key is in " + g.client.Host.KeyDir + " and readable")
	// The SDK is to read the file that was vetted, spelled as it expects.
	reply.Header.Set("Www-Authenticate", "Basic realm="+path)
	return nil
}

// noReply types a request that got no usable reply.
func (s Source) noReply(failure *wire.Error) error {
	if !failure.Passing() {
		return s.errorf(Untrusted, "%w", failure)
	}
	return &retry.Transient{Err: s.errorf(Unreachable, "%w", failure), Poll: failure.Problem == wire.NoConnection && s.Kind != Entra}
}
