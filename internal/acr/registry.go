package acr

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/wire"
)

// Reason says why a registry gave no credentials.
type Reason int

// Firewall and Refused are both refusals, with different remedies.
const (
	Unreachable Reason = iota + 1
	Untrusted
	Firewall
	Refused
)

// Error is a registry's failure.
type Error struct {
	Reason      Reason
	LoginServer string
	Err         error
}

func (e *Error) Error() string { return "the registry " + e.LoginServer + " " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Registry is one login server, reached over verified TLS.
type Registry struct {
	LoginServer string
	Transport   http.RoundTripper
	wire.Log
}

// Exchange trades an Entra access token for the registry's refresh token.
func (r Registry) Exchange(ctx context.Context, accessToken string) (string, error) {
	form := url.Values{"grant_type": {"access_token"}, "service": {r.LoginServer}, "access_token": {accessToken}}
	return r.token(ctx, "/oauth2/exchange", form, "refresh_token", accessToken)
}

// CheckPull does what a container runtime would, as far as asking for a manifest.
// Getting a scoped token proves nothing: one is issued, empty, to those without the right.
func (r Registry) CheckPull(ctx context.Context, refreshToken, repository string) error {
	form := url.Values{"grant_type": {"refresh_token"}, "service": {r.LoginServer}, "refresh_token": {refreshToken}, "scope": {"repository:" + repository + ":pull"}}
	scoped, err := r.token(ctx, "/oauth2/token", form, "access_token", refreshToken)
	if err != nil {
		return err
	}
	// Only those who may pull are told that a tag does not exist.
	_, err = r.send(ctx, request{
		method: http.MethodGet, path: "/v2/" + repository + "/manifests/latest", secret: scoped,
		header: http.Header{"Authorization": {"Bearer " + scoped}}, accept: []int{http.StatusOK, http.StatusNotFound},
	})
	return err
}

func (r Registry) token(ctx context.Context, path string, form url.Values, field, secret string) (string, error) {
	reply, err := r.send(ctx, request{
		method: http.MethodPost, path: path, body: form.Encode(), secret: secret,
		header: http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}, accept: []int{http.StatusOK},
	})
	if err != nil {
		return "", err
	}
	var fields map[string]json.RawMessage
	var token string
	if json.Unmarshal(reply.Body, &fields) != nil || json.Unmarshal(fields[field], &token) != nil || !safetext.IsToken(token) {
		return "", r.errorf(Untrusted, "sent an empty %s, or none", strings.ReplaceAll(field, "_", " "))
	}
	return token, nil
}

type request struct {
	method, path, body, secret string
	header                     http.Header
	accept                     []int
}

func (r Registry) send(ctx context.Context, want request) (*wire.Reply, error) {
	target := "https://" + r.LoginServer + want.path
	return wire.Retry(ctx, func() { r.Notify("waiting for the registry " + r.LoginServer) }, func(ctx context.Context) (*wire.Reply, error) {
		req, err := http.NewRequestWithContext(ctx, want.method, target, strings.NewReader(want.body))
		if err != nil {
			return nil, err
		}
		req.Header = want.header
		reply, failure := wire.Send(r.Transport, req, want.secret)
		if failure != nil {
			r.Trace(fmt.Sprintf("%s %s: %v", want.method, target, failure))
			if failure.Retryable() {
				return nil, &wire.Transient{Err: r.errorf(Unreachable, "%w", failure)}
			}
			return nil, r.errorf(Untrusted, "%w", failure)
		}
		r.Trace(fmt.Sprintf("%s %s: %s", want.method, target, reply.StatusLine()))
		if slices.Contains(want.accept, reply.Status) {
			return reply, nil
		}
		return nil, r.refusal(reply)
	})
}

func (r Registry) refusal(reply *wire.Reply) error {
	words := reply.Message()
	switch {
	case reply.Busy():
		return &wire.Transient{Err: r.errorf(Unreachable, "is unavailable: %s", words), After: reply.RetryAfter()}
	case reply.Status < http.StatusBadRequest:
		return r.errorf(Untrusted, "answered %s", reply.StatusLine())
	case reply.Status == http.StatusForbidden && (reply.IsHTML() || reply.Says(" ip ") || reply.Says("firewall")):
		return r.errorf(Firewall, "refused: %s", words)
	}
	return r.errorf(Refused, "refused: %s", words)
}

func (r Registry) errorf(reason Reason, format string, args ...any) error {
	return &Error{Reason: reason, LoginServer: r.LoginServer, Err: fmt.Errorf(format, args...)}
}
