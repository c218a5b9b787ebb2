// Package identity picks a machine's source of Azure identity and gets a token from it.
//
// Call Client.Discover, then Client.Token. Both end with their context, which should
// have a deadline: a source that is not up yet is waited for.
package identity

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/arclogin/arclogin/arc"
	"github.com/arclogin/arclogin/internal/processenv"
	"github.com/arclogin/arclogin/internal/wire"
)

// Client reaches identity sources. Its zero value uses this machine and says nothing.
type Client struct {
	// Getenv is the environment. The default is os.Getenv.
	Getenv func(string) string
	// Host is where to look for the agent. The default is this machine.
	Host *arc.Host
	// Dial makes every connection. The default uses the real network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Trace is given a line for each step. No line holds a secret.
	Trace func(string)
	// Notify is given what a person should hear even without a trace, such as a long wait.
	// Both may be called from another goroutine, one at a time, until the call returns.
	Notify func(string)
}

func (c Client) withDefaults() Client {
	if c.Getenv == nil {
		c.Getenv = os.Getenv
	}
	if c.Host == nil {
		c.Host = new(arc.NewHost(c.Getenv))
	}
	if c.Dial == nil {
		c.Dial = wire.Dial
	}
	// Tries run side by side, and the callbacks need not expect that.
	var speaking sync.Mutex
	inTurn := func(say func(string)) func(string) {
		return func(line string) {
			if say != nil {
				speaking.Lock()
				defer speaking.Unlock()
				say(line)
			}
		}
	}
	c.Trace, c.Notify = inTurn(c.Trace), inTurn(c.Notify)
	return c
}

// Token is an access token.
type Token struct {
	// Value is the bearer token. It is never empty.
	Value string
	// ExpiresOn is by the issuer's clock.
	ExpiresOn time.Time
	// Lifetime is the most that the source says can be left of it, whatever the time. It may be zero.
	Lifetime time.Duration
}

// Selector names a user-assigned identity by at most one ID.
// Its zero value is the system-assigned identity.
type Selector struct {
	ClientID, ObjectID, ResourceID string
}

// Token gets a managed identity's token for audience. It keeps to source until ctx ends,
// because another source would be another identity. Calls may run side by side.
//
// The Azure SDK can only be steered through the process environment, so a few variables are
// changed while it builds a request, and put back before that is sent.
func (c Client) Token(ctx context.Context, source Source, selector Selector, audience string) (Token, error) {
	c = c.withDefaults()
	endpoint, err := source.tokenURL(selector, audience)
	if err != nil {
		return Token{}, &Error{Reason: BadSetting, Source: source, Err: err}
	}

	token, err := c.untilToken(ctx, source, func(ctx context.Context) (Token, error) {
		g := newGuard(c, source, selector, endpoint)
		defer g.transport.CloseIdleConnections()
		// The SDK's cache is the whole process's and ignores the endpoint. Claims keep it from reading
		// there, and it writes under a scope that no one can use. The guard sends neither.
		token, err := g.getToken(ctx, func(options azcore.ClientOptions) (azcore.TokenCredential, error) {
			return azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{ClientOptions: options})
		}, policy.TokenRequestOptions{Scopes: []string{"https://arclogin.invalid"}, Claims: "{}"})
		if _, transient := errors.AsType[*wire.Transient](err); transient && source.Kind == Arc && c.neverEnrolled(ctx) {
			return Token{}, source.errorf(NotEnrolled, "has no identity: %s shows that this machine was never enrolled", c.Host.Config)
		}
		return token, err
	})
	if failure, ok := errors.AsType[*Error](err); ok && failure.Reason == UnknownIdentity && c.isOwnID(ctx, source, selector, audience) {
		failure.Err = ownIDError(source, selector)
	}
	return token, err
}

func (c Client) untilToken(ctx context.Context, source Source, try func(context.Context) (Token, error)) (Token, error) {
	var lastTraced atomic.Value
	return wire.Retry(ctx, func() { c.Notify("waiting for " + source.String()) }, func(tryCtx context.Context) (Token, error) {
		token, err := try(tryCtx)
		if err != nil && !errors.Is(tryCtx.Err(), context.Canceled) && lastTraced.Swap(err.Error()) != err.Error() {
			c.Trace("try failed: " + err.Error())
		}
		return token, err
	})
}

// sdkTry is one run of an SDK credential, and the transport under it.
type sdkTry struct {
	source Source
	// variables steer the SDK, which has no option for a source.
	variables map[string]string
	// exchange sends one of the SDK's requests, and vets the reply.
	exchange func(*http.Request) (*wire.Reply, error)

	unsteer func()
	// The SDK flattens errors to text, which may hold a reply's body, so its own are neither matched nor shown.
	err      error
	keyRead  bool
	lifetime time.Duration
}

func (t *sdkTry) getToken(ctx context.Context, newCredential func(azcore.ClientOptions) (azcore.TokenCredential, error), request policy.TokenRequestOptions) (Token, error) {
	t.steer()
	defer func() { t.unsteer() }()
	credential, err := newCredential(azcore.ClientOptions{Transport: t, Retry: policy.RetryOptions{MaxRetries: -1}})
	if err != nil {
		return Token{}, &Error{Reason: BadSetting, Source: t.source, Err: err}
	}
	token, err := credential.GetToken(ctx, request)
	switch {
	case err == nil:
		return Token{Value: token.Token, ExpiresOn: token.ExpiresOn, Lifetime: t.lifetime}, nil
	case t.err == nil && ctx.Err() != nil:
		t.err = &wire.Transient{Err: t.source.errorf(Unreachable, "%w", wire.ErrSlow)}
	case t.err == nil:
		t.err = t.source.errorf(Untrusted, "sent a reply that the Azure SDK does not accept")
	}
	if failure, ok := errors.AsType[*Error](t.err); ok {
		failure.KeyRead = t.keyRead
	}
	return Token{}, t.err
}

// steer also clears every variable by which the SDK would choose a source of its own. With either
// of the last two, it may ask the VM metadata address for a region, and not through our transport.
func (t *sdkTry) steer() {
	variables := map[string]string{
		"IDENTITY_ENDPOINT": "", "IMDS_ENDPOINT": "", "IDENTITY_HEADER": "", "IDENTITY_SERVER_THUMBPRINT": "", "MSI_ENDPOINT": "", "MSI_SECRET": "",
		"AZURE_REGIONAL_AUTHORITY_NAME": "", "MSAL_FORCE_REGION": "",
	}
	maps.Copy(variables, t.variables)
	t.unsteer = processenv.Override(variables)
}

// Do stands in for an http.Client, which would follow redirects.
// The process has its own environment back before the request is sent.
func (t *sdkTry) Do(req *http.Request) (*http.Response, error) {
	t.unsteer()
	reply, err := t.exchange(req)
	if err != nil {
		t.err = err
		return nil, err
	}
	if reply.Status == http.StatusUnauthorized {
		t.steer() // to answer the agent's challenge, the SDK reads its variables again
	}
	return &http.Response{StatusCode: reply.Status, Header: reply.Header, Body: io.NopCloser(bytes.NewReader(reply.Body)), Request: req}, nil
}
