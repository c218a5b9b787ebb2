package identity

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/wire"
)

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
	t.unsteer = input.Override(variables)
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
