package safetext

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// ErrNotJWT says no more than this, because a parser's error may quote the token.
var ErrNotJWT = errors.New("the token is not a JWT, so it has no claims to show")

// Claims are the ones that matter to an operator. Their text is safe to show,
// and their JSON names are a promise to users.
type Claims struct {
	ObjectID string `json:"objectId"`
	ClientID string `json:"clientId"`
	Tenant   string `json:"tenant"`
	Audience string `json:"audience"`
	// These are zero if the token does not say.
	Expires    time.Time `json:"expires,omitzero"`
	Issuer     string    `json:"issuer,omitempty"`
	Issued     time.Time `json:"issued,omitzero"`
	ResourceID string    `json:"resourceId,omitempty"`
	Groups     []string  `json:"groups,omitempty"`
	Roles      []string  `json:"roles,omitempty"`
}

// ParseClaims decodes token's payload without verifying it: for showing and scheduling, never for trust.
func ParseClaims(token string) (Claims, error) {
	var payload struct {
		jwt.RegisteredClaims
		ObjectID string `json:"oid"`
		Tenant   string `json:"tid"`
		// Version 1 tokens have appid, version 2 tokens azp.
		AppID      string           `json:"appid"`
		Party      string           `json:"azp"`
		ResourceID string           `json:"xms_mirid"`
		Groups     jwt.ClaimStrings `json:"groups"`
		Roles      jwt.ClaimStrings `json:"roles"`
	}
	_, _, err := jwt.NewParser(jwt.WithPaddingAllowed()).ParseUnverified(token, &payload)
	// An unknown signing method does not stop the claims from being read.
	if err != nil && !errors.Is(err, jwt.ErrTokenUnverifiable) {
		return Claims{}, ErrNotJWT
	}
	c := Claims{
		ObjectID:   Excerpt(payload.ObjectID),
		ClientID:   Excerpt(cmp.Or(payload.AppID, payload.Party)),
		Tenant:     Excerpt(payload.Tenant),
		Audience:   Excerpt(strings.Join(payload.Audience, ", ")),
		Issuer:     Excerpt(payload.Issuer),
		ResourceID: Excerpt(payload.ResourceID),
		Groups:     excerpts(payload.Groups),
		Roles:      excerpts(payload.Roles),
	}
	if payload.IssuedAt != nil {
		c.Issued = payload.IssuedAt.UTC()
	}
	if payload.ExpiresAt != nil {
		c.Expires = payload.ExpiresAt.UTC()
	}
	return c, nil
}

func excerpts(texts []string) (safe []string) {
	for _, text := range texts {
		safe = append(safe, Excerpt(text))
	}
	return safe
}

// String returns five labelled lines. The two IDs look alike and are easily mixed up:
// roles are bound to the object ID, and identities are selected by the client ID.
func (c Claims) String() string {
	const absent = "(not in the token)"
	return "object ID: " + cmp.Or(c.ObjectID, absent) +
		"\nclient ID: " + cmp.Or(c.ClientID, absent) +
		"\ntenant:    " + cmp.Or(c.Tenant, absent) +
		"\naudience:  " + cmp.Or(c.Audience, absent) +
		"\nexpires:   " + cmp.Or(timestamp(c.Expires), absent)
}

// Long is String, and a line for each further claim that the token has.
func (c Claims) Long() string {
	text := c.String()
	add := func(label, value string) {
		if value != "" {
			text += "\n" + label + value
		}
	}
	add("issuer:    ", c.Issuer)
	add("issued:    ", timestamp(c.Issued))
	add("resource:  ", c.ResourceID)
	add("groups:    ", strings.Join(c.Groups, ", "))
	add("roles:     ", strings.Join(c.Roles, ", "))
	return text
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339)
}
