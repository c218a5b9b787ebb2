package identity

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/wire"
)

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
