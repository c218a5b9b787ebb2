package identity

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/wire"
)

// tokenReply is what we check of a successful reply.
type tokenReply struct {
	AccessToken   string          `json:"access_token"`
	ExpiresIn     json.RawMessage `json:"expires_in"`
	ExpiresOn     json.RawMessage `json:"expires_on"`
	NotBefore     json.RawMessage `json:"not_before"`
	ClientID      string          `json:"client_id"`
	ObjectID      string          `json:"object_id"`
	ResourceID    string          `json:"msi_res_id"`
	OldResourceID string          `json:"mi_res_id"`
}

// vetToken checks a successful reply, in which the SDK would accept an empty token,
// and returns the lifetime that it states.
func (s Source) vetToken(reply *wire.Reply, selector Selector) (time.Duration, error) {
	var body tokenReply
	err := json.Unmarshal(reply.Body, &body)
	switch {
	case reply.IsHTML():
		return 0, s.errorf(Untrusted, "answered with a web page, not a token")
	case err != nil:
		return 0, s.errorf(Untrusted, "answered with something other than a token in JSON")
	case strings.TrimSpace(body.AccessToken) == "":
		return 0, s.errorf(Untrusted, "sent an empty token")
	case !safetext.IsToken(body.AccessToken):
		return 0, s.errorf(Untrusted, "sent a token with spaces or control characters in it")
	}
	if err := s.checkIdentity(body, selector); err != nil {
		return 0, err
	}
	return body.lifetime(), nil
}

// checkIdentity refuses a reply that is not for the identity that was asked for.
func (s Source) checkIdentity(body tokenReply, selector Selector) error {
	for _, id := range []struct{ asked, echoed string }{
		{asked: selector.ClientID, echoed: body.ClientID},
		{asked: selector.ObjectID, echoed: body.ObjectID},
		{asked: selector.ResourceID, echoed: cmp.Or(body.ResourceID, body.OldResourceID)},
	} {
		if id.asked == "" || strings.EqualFold(id.asked, id.echoed) {
			continue
		}
		// The VM service need not echo the ID. An Arc agent that does not is too old to have understood it.
		if id.echoed == "" && s.Kind != Arc {
			continue
		}
		if selector.matches(body.AccessToken) {
			return &Error{Reason: WrongIdentity, Source: s, Err: ownIDError(s, selector)}
		}
		return s.errorf(WrongIdentity, "ignored the request for identity %q and sent another identity's token", id.asked)
	}
	return nil
}

// lifetime caps expires_in, which the agent works out by this machine's clock, by the issuer's own two times.
func (r tokenReply) lifetime() time.Duration {
	left := seconds(r.ExpiresIn)
	from, to := seconds(r.NotBefore), seconds(r.ExpiresOn)
	if from == 0 || to <= from {
		return left
	}
	whole := to - from
	return min(cmp.Or(left, whole), whole)
}

// seconds reads a string, as the agent sends, or a number, as Entra does. Anything else is zero.
func seconds(value json.RawMessage) time.Duration {
	count, err := strconv.ParseUint(strings.Trim(string(value), `"`), 10, 32)
	if err != nil {
		return 0
	}
	return time.Duration(count) * time.Second
}
