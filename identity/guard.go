package identity

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/arclogin/arclogin/arc"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/wire"
)

// guard stands between the SDK's managed identity credential and the network, for one try.
// It reaches only the chosen endpoint, and the SDK sees no reply that it has not vetted.
type guard struct {
	sdkTry
	client    Client
	selector  Selector
	endpoint  *url.URL
	transport *http.Transport
}

func newGuard(client Client, source Source, selector Selector, endpoint *url.URL) *guard {
	g := &guard{client: client, selector: selector, endpoint: endpoint, transport: wire.Direct(dialOnly(client.Dial, endpoint))}
	g.source, g.exchange = source, g.send
	g.variables = map[string]string{"IDENTITY_ENDPOINT": source.Endpoint}
	if source.Kind == VM {
		// The SDK's VM source has a fixed address, and yields to Arc wherever the agent is
		// installed. Its App Service source also makes one request, and can always be chosen.
		g.variables["IDENTITY_HEADER"] = "unused"
		return g
	}
	g.variables["IMDS_ENDPOINT"] = origin(source.Endpoint)
	if runtime.GOOS == "windows" {
		g.variables["ProgramData"] = filepath.Dir(filepath.Dir(client.Host.KeyDir))
	}
	return g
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
	query := url.Values{"api-version": {version}, "resource": {strings.TrimSuffix(audience, "/.default")}}
	for name, id := range map[string]string{"client_id": selector.ClientID, "object_id": selector.ObjectID, "msi_res_id": selector.ResourceID} {
		if id != "" {
			query.Set(name, id)
		}
	}
	if len(query) > 3 {
		return nil, badinput.Errorf("the identity is named by more than one ID").WithFix("give the client ID, the object ID or the resource ID")
	}
	endpoint.RawQuery = query.Encode()
	return endpoint, nil
}

func (g *guard) send(sdkRequest *http.Request) (*wire.Reply, error) {
	req := sdkRequest.Clone(sdkRequest.Context())
	req.URL, req.Host = g.endpoint, ""
	req.Header.Del("X-Identity-Header")
	req.Header.Set("Metadata", "true")
	key, keyed := strings.CutPrefix(req.Header.Get("Authorization"), "Basic ")
	if g.keyRead = keyed; keyed {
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
		return reply, g.vetChallenge(req.Context(), reply)
	case g.source.Kind == Arc && reply.Busy() && reply.Says("missing required agent config") && !g.client.canReadConfig():
		// An enrolled agent may say the same as it starts, so only the deadline settles it.
		return nil, &wire.Transient{Err: g.source.errorf(NotEnrolled, "has no identity: %s", reply.Message()), After: reply.RetryAfter()}
	case reply.Status/100 != 2:
		return nil, g.source.refusal(reply, keyed)
	case needsChallenge && !reply.IsHTML():
		return nil, g.source.errorf(Untrusted, "answered %s without the challenge that the agent always sends", reply.StatusLine())
	}
	var err error
	g.lifetime, err = g.source.vetToken(reply, g.selector)
	return reply, err
}

func (g *guard) vetChallenge(ctx context.Context, reply *wire.Reply) error {
	challenge := reply.Header.Get("Www-Authenticate")
	path, err := safefile.Await(ctx, g.client.Host.KeyDir, func() (string, error) { return g.client.Host.VetChallenge(challenge) })
	switch {
	case errors.Is(err, arc.ErrBadChallenge):
		return g.source.errorf(Untrusted, "%w", err)
	case err != nil:
		unreadable := g.source.errorf(KeyUnreadable, "answered, but its challenge key cannot be read: %w", err)
		// The directory is there and the key is not: the agent may have just restarted.
		if errors.Is(err, os.ErrNotExist) && safefile.Exists(g.client.Host.KeyDir) {
			return &wire.Transient{Err: unreadable, MaxTries: maxRefusalRetries}
		}
		return unreadable
	}
	g.client.Trace("the challenge key is in " + g.client.Host.KeyDir + " and readable")
	// The SDK is to read the file that was vetted, spelled as it expects.
	reply.Header.Set("Www-Authenticate", "Basic realm="+path)
	return nil
}

// vetToken checks a successful reply, in which the SDK would accept an empty token,
// and returns the lifetime that it states.
func (s Source) vetToken(reply *wire.Reply, selector Selector) (time.Duration, error) {
	var body struct {
		AccessToken   string          `json:"access_token"`
		ExpiresIn     json.RawMessage `json:"expires_in"`
		ExpiresOn     json.RawMessage `json:"expires_on"`
		NotBefore     json.RawMessage `json:"not_before"`
		ClientID      string          `json:"client_id"`
		ObjectID      string          `json:"object_id"`
		ResourceID    string          `json:"msi_res_id"`
		OldResourceID string          `json:"mi_res_id"`
	}
	switch {
	case reply.IsHTML():
		return 0, s.errorf(Untrusted, "answered with a web page, not a token")
	case json.Unmarshal(reply.Body, &body) != nil:
		return 0, s.errorf(Untrusted, "answered with something other than a token in JSON")
	case strings.TrimSpace(body.AccessToken) == "":
		return 0, s.errorf(Untrusted, "sent an empty token")
	case !safetext.IsToken(body.AccessToken):
		return 0, s.errorf(Untrusted, "sent a token with spaces or control characters in it")
	}

	for _, id := range []struct{ asked, echoed string }{
		{selector.ClientID, body.ClientID},
		{selector.ObjectID, body.ObjectID},
		{selector.ResourceID, cmp.Or(body.ResourceID, body.OldResourceID)},
	} {
		// The VM service need not echo the ID. An old agent is known by not doing so.
		if id.asked != "" && !strings.EqualFold(id.asked, id.echoed) && (id.echoed != "" || s.Kind == Arc) {
			if selector.names(body.AccessToken) {
				return 0, &Error{Reason: WrongIdentity, Source: s, Err: ownIDError(s, selector)}
			}
			return 0, s.errorf(WrongIdentity, "ignored the request for identity %q and sent another identity's token", id.asked)
		}
	}
	lifetime := seconds(body.ExpiresIn)
	// The agent works out expires_in by this machine's clock, and these two come from the issuer.
	if from, to := seconds(body.NotBefore), seconds(body.ExpiresOn); from > 0 && to > from {
		lifetime = min(cmp.Or(lifetime, to-from), to-from)
	}
	return lifetime, nil
}

// seconds reads a string, as the agent sends, or a number, as Entra does. Anything else is zero.
func seconds(value json.RawMessage) time.Duration {
	count, err := strconv.ParseUint(strings.Trim(string(value), `"`), 10, 32)
	if err != nil {
		return 0
	}
	return time.Duration(count) * time.Second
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
