package identity

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/arclogin/arclogin/arc"
	"github.com/arclogin/arclogin/internal/safefile"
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
	g := &guard{
		client:    client,
		selector:  selector,
		endpoint:  endpoint,
		transport: wire.Direct(dialOnly(client.Dial, endpoint)),
	}
	g.source = source
	g.exchange = g.send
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

// token makes the one try.
func (g *guard) token(ctx context.Context) (Token, error) {
	defer g.transport.CloseIdleConnections()
	// MSAL's cache is shared by the whole process and ignores the endpoint. Non-empty Claims bypasses
	// it, and the token is stored under a scope that nobody else asks for. send passes on neither.
	request := policy.TokenRequestOptions{Scopes: []string{"https://arclogin.invalid"}, Claims: "{}"}
	return g.getToken(ctx, managedIdentityCredential, request)
}

func managedIdentityCredential(options azcore.ClientOptions) (azcore.TokenCredential, error) {
	return azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{ClientOptions: options})
}

// send sends the SDK's request to the chosen endpoint, and vets the reply.
func (g *guard) send(sdkRequest *http.Request) (*wire.Reply, error) {
	req := sdkRequest.Clone(sdkRequest.Context())
	req.URL = g.endpoint
	req.Host = ""
	req.Header.Del("X-Identity-Header")
	req.Header.Set("Metadata", "true")
	key, hasKey := strings.CutPrefix(req.Header.Get("Authorization"), "Basic ")
	g.keyRead = hasKey
	if hasKey {
		// If the connection drops, net/http repeats a request that has no body, and would send a spent key.
		req.Body = io.NopCloser(strings.NewReader(""))
	}
	reply, failure := wire.Send(g.transport, req, key)
	if failure != nil {
		return nil, g.source.noReply(failure)
	}
	g.client.Trace(fmt.Sprintf("GET %s: %s", req.URL, reply.StatusLine()))

	needsChallenge := g.source.Kind == Arc && !hasKey
	isChallenge := reply.Status == http.StatusUnauthorized && reply.Header.Get("Www-Authenticate") != ""
	switch {
	case needsChallenge && isChallenge:
		return reply, g.vetChallenge(req.Context(), reply)
	case g.mayNotBeEnrolled(reply):
		// An enrolled agent may say the same as it starts, so only the deadline settles it.
		err := g.source.errorf(NotEnrolled, "has no identity: %s", reply.Message())
		return nil, &wire.Transient{Err: err, After: reply.RetryAfter()}
	case reply.Status/100 != 2:
		return nil, g.source.refusal(reply, hasKey)
	case needsChallenge && !reply.IsHTML():
		const format = "answered %s without the challenge that the agent always sends"
		return nil, g.source.errorf(Untrusted, format, reply.StatusLine())
	}
	var err error
	g.lifetime, err = g.source.vetToken(reply, g.selector)
	return reply, err
}

// mayNotBeEnrolled reports whether the agent says that it lacks its config, and we cannot look for ourselves.
func (g *guard) mayNotBeEnrolled(reply *wire.Reply) bool {
	lacksConfig := g.source.Kind == Arc && reply.Busy() && reply.Says("missing required agent config")
	if !lacksConfig {
		return false
	}
	_, err := safefile.ReadRegular(g.client.Host.Config, safefile.MaxSize)
	return err != nil
}

// vetChallenge checks the key file that reply names, before the SDK reads it.
func (g *guard) vetChallenge(ctx context.Context, reply *wire.Reply) error {
	challenge := reply.Header.Get("Www-Authenticate")
	path, err := safefile.Await(ctx, g.client.Host.KeyDir, func() (string, error) {
		return g.client.Host.VetChallenge(challenge)
	})
	switch {
	case errors.Is(err, arc.ErrBadChallenge):
		return g.source.errorf(Untrusted, "%w", err)
	case err != nil:
		unreadable := g.source.errorf(KeyUnreadable, "answered, but its challenge key cannot be read: %w", err)
		// The directory is there and the key is not: the agent may have just restarted.
		if errors.Is(err, os.ErrNotExist) && safefile.Exists(g.client.Host.KeyDir) {
			return &wire.Transient{Err: unreadable, MaxTries: maxRefusalTries}
		}
		return unreadable
	}
	g.client.Trace("the challenge key is in " + g.client.Host.KeyDir + " and readable")
	// The SDK is to read the file that was vetted, spelled as it expects.
	reply.Header.Set("Www-Authenticate", "Basic realm="+path)
	return nil
}
