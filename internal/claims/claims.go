// Package claims reads a JWT without verifying it: for showing and scheduling, never for trust.
package claims

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/arclogin/arclogin/internal/plain"
)

// ErrNotJWT says no more than this, because a parser's error may quote the token.
var ErrNotJWT = errors.New("the token is not a JWT, so it has no claims to show")

// Claims are the ones that matter to an operator. Their text is safe to show.
type Claims struct {
	ObjectID, ClientID, Tenant, Audience string
	// Issued and Expires are zero if the token does not say.
	Issued, Expires time.Time
}

// Parse decodes token's payload.
func Parse(token string) (Claims, error) {
	var payload struct {
		jwt.RegisteredClaims
		ObjectID string `json:"oid"`
		Tenant   string `json:"tid"`
		// Version 1 tokens have appid, version 2 tokens azp.
		AppID string `json:"appid"`
		Party string `json:"azp"`
	}
	// An unknown signing method does not stop the claims from being read.
	if _, _, err := jwt.NewParser(jwt.WithPaddingAllowed()).ParseUnverified(token, &payload); err != nil && !errors.Is(err, jwt.ErrTokenUnverifiable) {
		return Claims{}, ErrNotJWT
	}
	c := Claims{
		ObjectID: plain.Excerpt(payload.ObjectID),
		ClientID: plain.Excerpt(cmp.Or(payload.AppID, payload.Party)),
		Tenant:   plain.Excerpt(payload.Tenant),
		Audience: plain.Excerpt(strings.Join(payload.Audience, ", ")),
	}
	if payload.IssuedAt != nil {
		c.Issued = payload.IssuedAt.Time
	}
	if payload.ExpiresAt != nil {
		c.Expires = payload.ExpiresAt.Time
	}
	return c, nil
}

// String returns one labelled line for each claim. The two IDs look alike and are easily
// mixed up: roles are bound to the object ID, and identities are selected by the client ID.
func (c Claims) String() string {
	expires := ""
	if !c.Expires.IsZero() {
		expires = c.Expires.UTC().Format(time.RFC3339)
	}
	const absent = "(not in the token)"
	return "object ID: " + cmp.Or(c.ObjectID, absent) +
		"\nclient ID: " + cmp.Or(c.ClientID, absent) +
		"\ntenant:    " + cmp.Or(c.Tenant, absent) +
		"\naudience:  " + cmp.Or(c.Audience, absent) +
		"\nexpires:   " + cmp.Or(expires, absent)
}
