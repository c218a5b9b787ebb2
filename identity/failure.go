package identity

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/wire"
)

// Reason says why there is no token.
type Reason int

const (
	// BadSetting is a bad variable, settings file or argument.
	BadSetting Reason = iota + 1
	// NoSource means that the host is neither an Arc machine nor an Azure VM.
	NoSource
	// Unreachable means that the source gave no answer until the deadline.
	Unreachable
	// Unavailable means that the source was busy or failing until the deadline.
	Unavailable
	// KeyUnreadable means that the agent's challenge key is missing or forbidden.
	KeyUnreadable
	// NotEnrolled means that the agent was never connected to Azure.
	NotEnrolled
	// UnknownIdentity means that the source lacks the identity, or cannot tell which is meant.
	UnknownIdentity
	// Refused is any other refusal.
	Refused
	// WrongIdentity means that the token is not for the identity that was asked for.
	WrongIdentity
	// Untrusted is a reply that the real source would not send.
	Untrusted
)

// Error is how this package fails, unless the context was cancelled. Its text holds no secret.
type Error struct {
	Reason Reason
	// Source is as much of the source as was known.
	Source Source
	// KeyRead is set if the Arc agent's challenge had been answered.
	KeyRead bool
	// Err is the cause.
	Err error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// errorf returns an Error whose text has s as its subject.
func (s Source) errorf(reason Reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Source: s, Err: fmt.Errorf("%s %w", s, fmt.Errorf(format, args...))}
}

// noReply types a request that got no usable reply.
func (s Source) noReply(failure *wire.Error) error {
	if !failure.Retryable() {
		return s.errorf(Untrusted, "%w", failure)
	}
	return &wire.Transient{Err: s.errorf(Unreachable, "%w", failure), Poll: failure.Problem == wire.NoConnection && s.Kind != Entra}
}

// maxRefusalRetries bounds the tries for a refusal that is usually permanent.
const maxRefusalRetries = 3

// refusal types a reply that is not a success, and says whether to try again.
func (s Source) refusal(reply *wire.Reply, keyed bool) error {
	words := reply.Message()
	vm := s.Kind == VM
	switch {
	// The VM service answers 404 and 410 while it is being updated.
	case reply.Busy(), vm && (reply.Status == http.StatusNotFound || reply.Status == http.StatusGone):
		after := reply.RetryAfter()
		if vm && reply.Status >= 500 {
			after = max(after, time.Second) // any sooner earns a 429
		}
		return &wire.Transient{Err: s.errorf(Unavailable, "is unavailable: %s", words), After: after}
	case reply.IsHTML():
		return s.errorf(Untrusted, "answered %s with a web page", words)
	case keyed && reply.Status == http.StatusUnauthorized:
		// An agent that restarted between the two requests has forgotten its key.
		return &wire.Transient{Err: s.errorf(Refused, "refused its own challenge key: %s", words), MaxTries: maxRefusalRetries}
	case vm && reply.Says("identity not found"):
		// An identity that was just attached takes a moment to appear.
		return &wire.Transient{Err: s.errorf(UnknownIdentity, "refused: %s", words), After: time.Second / 2, MaxTries: maxRefusalRetries}
	case reply.Says("identity_not_found"), vm && reply.Says("multiple user assigned identities"):
		return s.errorf(UnknownIdentity, "refused: %s", words)
	}
	return s.errorf(Refused, "refused: %s", words)
}

func (c Client) canReadConfig() bool {
	_, err := safefile.ReadRegular(c.Host.Config, safefile.MaxSize)
	return err == nil
}

func (c Client) neverEnrolled(ctx context.Context) bool {
	never, _ := safefile.Await(ctx, c.Host.Config, func() (bool, error) { return c.Host.NeverEnrolled(), nil })
	return never
}

// isOwnID finds out whether an ID that the agent does not know is the system-assigned identity's.
func (c Client) isOwnID(ctx context.Context, source Source, selector Selector, audience string) bool {
	if source.Kind != Arc || uuid.Validate(selector.ClientID+selector.ObjectID) != nil {
		return false
	}
	token, _ := c.Token(wire.WithPatience(ctx, 0), source, Selector{}, audience)
	return selector.names(token.Value)
}

// names reports whether s holds the client ID or the object ID in token.
func (s Selector) names(token string) bool {
	decoded, _ := safetext.ParseClaims(token)
	return s.ClientID != "" && strings.EqualFold(s.ClientID, decoded.ClientID) || s.ObjectID != "" && strings.EqualFold(s.ObjectID, decoded.ObjectID)
}

func ownIDError(source Source, selector Selector) error {
	return badinput.Errorf("%s takes no ID for the system-assigned identity, and %s is this machine's own", source, selector.ClientID+selector.ObjectID).
		WithFix("remove --client-id, --object-id and AZURE_CLIENT_ID: without them, the machine's own identity is used")
}
