package identity

import (
	"context"
	"strings"

	"github.com/google/uuid"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/wire"
)

// Selector names a user-assigned identity by at most one ID.
// Its zero value is the system-assigned identity.
type Selector struct {
	ClientID, ObjectID, ResourceID string
}

// matches reports whether s holds the client ID or the object ID in token.
func (s Selector) matches(token string) bool {
	claims, err := safetext.ParseClaims(token)
	if err != nil {
		return false
	}
	hasClientID := s.ClientID != "" && strings.EqualFold(s.ClientID, claims.ClientID)
	hasObjectID := s.ObjectID != "" && strings.EqualFold(s.ObjectID, claims.ObjectID)
	return hasClientID || hasObjectID
}

// isOwnID finds out whether an ID that the agent does not know is the system-assigned identity's.
func (c Client) isOwnID(ctx context.Context, source Source, selector Selector, audience string) bool {
	if source.Kind != Arc || uuid.Validate(selector.ClientID+selector.ObjectID) != nil {
		return false
	}
	token, err := c.Token(wire.WithPatience(ctx, 0), source, Selector{}, audience)
	return err == nil && selector.matches(token.Value)
}

func ownIDError(source Source, selector Selector) error {
	id := selector.ClientID + selector.ObjectID
	return badinput.Errorf("%s takes no ID for the system-assigned identity, and %s is this machine's own", source, id).
		WithFix("remove --client-id, --object-id and AZURE_CLIENT_ID: without them, the machine's own identity is used")
}
