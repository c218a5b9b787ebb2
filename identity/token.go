package identity

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/retry"
)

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

func (s Selector) sdkID() (azidentity.ManagedIDKind, error) {
	switch s {
	case Selector{}:
		return nil, nil
	case Selector{ClientID: s.ClientID}:
		return azidentity.ClientID(s.ClientID), nil
	case Selector{ObjectID: s.ObjectID}:
		return azidentity.ObjectID(s.ObjectID), nil
	case Selector{ResourceID: s.ResourceID}:
		return azidentity.ResourceID(s.ResourceID), nil
	}
	return nil, input.Errorf("the identity is named by more than one ID").WithFix("give the client ID, the object ID or the resource ID")
}

// Token gets a managed identity's token for audience. It keeps to source until ctx ends,
// because another source would be another identity.
//
// The Azure SDK is steered through the process environment, so a few variables are
// changed during each try and then put back, and tries do not run side by side.
func (c Client) Token(ctx context.Context, source Source, selector Selector, audience string) (Token, error) {
	c = c.withDefaults()
	id, err := selector.sdkID()
	if err != nil {
		return Token{}, &Error{Reason: BadSetting, Source: source, Err: err}
	}
	guard, err := newGuard(c, source, selector)
	if err != nil {
		return Token{}, &Error{Reason: BadSetting, Source: source, Err: err}
	}
	defer guard.transport.CloseIdleConnections()

	return c.untilToken(ctx, source, func(ctx context.Context) (Token, error) {
		guard.outcome = outcome{}
		defer setSDKEnvironment(guard.sdkVariables())()
		credential, err := azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{
			ClientOptions: sdkOptions(guard), ID: id,
		})
		if err != nil {
			return Token{}, source.errorf(BadSetting, "cannot be used: %w", err)
		}
		// Any claims make the SDK skip its process-wide cache, which ignores the endpoint.
		// They are not sent.
		token, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: scopes(audience), Claims: "{}"})
		result, err := guard.outcome.result(ctx, source, token, err)
		if _, transient := errors.AsType[*retry.Transient](err); transient && source.Kind == Arc && c.Host.NeverEnrolled() {
			return Token{}, source.errorf(NotEnrolled, "has no identity: %s shows that this machine was never enrolled", c.Host.Config)
		}
		return result, err
	})
}

func (c Client) untilToken(ctx context.Context, source Source, try func(context.Context) (Token, error)) (Token, error) {
	var token Token
	var lastTraced string
	err := retry.Do(ctx, func() { c.Notify("waiting for " + source.String()) }, func(ctx context.Context) (err error) {
		if token, err = try(ctx); err != nil && err.Error() != lastTraced {
			lastTraced = err.Error()
			c.Trace("try failed: " + lastTraced)
		}
		return err
	})
	return token, err
}

// outcome is what a transport saw during one try. The SDK flattens errors to text,
// which may hold a reply's body, so its own errors are neither matched nor shown.
type outcome struct {
	err      error
	keyRead  bool
	lifetime time.Duration
}

func (o outcome) result(ctx context.Context, source Source, token azcore.AccessToken, sdkErr error) (Token, error) {
	err := o.err
	switch {
	case sdkErr == nil:
		return Token{Value: token.Token, ExpiresOn: token.ExpiresOn, Lifetime: o.lifetime}, nil
	case err == nil && ctx.Err() != nil:
		err = &retry.Transient{Err: source.errorf(Unreachable, "did not answer in time")}
	case err == nil:
		err = source.errorf(Untrusted, "sent a reply that the Azure SDK does not accept")
	}
	if failure, ok := errors.AsType[*Error](err); ok {
		failure.KeyRead = o.keyRead
	}
	return Token{}, err
}

func scopes(audience string) []string {
	return []string{strings.TrimSuffix(audience, "/.default") + "/.default"}
}
