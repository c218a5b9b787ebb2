package emulator

import (
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// The make-believe tenant.
const (
	TenantID  = "7e4a4700-0000-4000-8000-000000000001"
	IssuerURL = "https://sts.windows.net/" + TenantID + "/"
	keyID     = "emulator"
)

// Identity is a principal of the tenant.
type Identity struct{ ObjectID, ClientID, ResourceID string }

// The tenant's principals.
var (
	SystemIdentity = Identity{
		ObjectID: "11111111-0000-4000-8000-0000000000aa",
		ClientID: "11111111-0000-4000-8000-0000000000cc",
	}
	UserIdentity = Identity{
		ObjectID:   "22222222-0000-4000-8000-0000000000aa",
		ClientID:   "22222222-0000-4000-8000-0000000000cc",
		ResourceID: "/subscriptions/0/resourceGroups/edge/providers/Microsoft.ManagedIdentity/userAssignedIdentities/nodes",
	}
	Application = Identity{
		ObjectID: "33333333-0000-4000-8000-0000000000aa",
		ClientID: "33333333-0000-4000-8000-0000000000cc",
	}
)

// tokenClaims serves every kind of token here; each leaves some claims out.
type tokenClaims struct {
	jwt.RegisteredClaims
	ObjectID string `json:"oid,omitempty"`
	ClientID string `json:"appid,omitempty"`
	Tenant   string `json:"tid,omitempty"`
	// GrantType and Pull are a registry's.
	GrantType string   `json:"grant_type,omitempty"`
	Pull      []string `json:"pull,omitempty"`
}

func (e *Emulator) issuerNow() time.Time { return time.Now().Add(-e.options.ClockError) }

func (e *Emulator) sign(claims tokenClaims, audience string, life time.Duration) issued {
	now := e.issuerNow()
	claims.Audience = jwt.ClaimStrings{audience}
	claims.IssuedAt, claims.NotBefore, claims.ExpiresAt = jwt.NewNumericDate(now), jwt.NewNumericDate(now), jwt.NewNumericDate(now.Add(life))
	token := jwt.NewWithClaims(jwt.SigningMethodRS256, claims)
	token.Header["kid"] = keyID
	signed, err := token.SignedString(e.key)
	if err != nil {
		panic(err) // the key is our own
	}
	return issued{signed, claims.NotBefore.Time, claims.ExpiresAt.Time}
}

type grant struct {
	who      Identity
	audience string
}

type issued struct {
	token              string
	notBefore, expires time.Time
}

// accessToken reuses a token for half its life, as the real services do.
func (e *Emulator) accessToken(who Identity, audience string) issued {
	e.mu.Lock()
	defer e.mu.Unlock()
	token := e.tokens[grant{who, audience}]
	if token.expires.Sub(e.issuerNow()) < e.options.TokenLife/2 {
		token = e.sign(tokenClaims{
			RegisteredClaims: jwt.RegisteredClaims{Issuer: IssuerURL, Subject: who.ObjectID},
			ObjectID:         who.ObjectID, ClientID: who.ClientID, Tenant: TenantID,
		}, audience, e.options.TokenLife)
		e.tokens[grant{who, audience}] = token
	}
	return token
}

// managedReply is the body that the agent and the VM service send. Every value is a string.
func (e *Emulator) managedReply(who Identity, resource string) map[string]string {
	token := e.accessToken(who, resource)
	return map[string]string{
		"access_token":  token.token,
		"refresh_token": "",
		"expires_in":    strconv.Itoa(int(token.expires.Sub(e.issuerNow()).Seconds())),
		"expires_on":    strconv.FormatInt(token.expires.Unix(), 10),
		"not_before":    strconv.FormatInt(token.notBefore.Unix(), 10),
		"resource":      resource,
		"token_type":    "Bearer",
	}
}

// selected returns the identity that a query asks for, and the parameter that named it.
// The system identity cannot be named.
func selected(query url.Values) (who Identity, parameter string, known bool) {
	for parameter, id := range map[string]string{"client_id": UserIdentity.ClientID, "object_id": UserIdentity.ObjectID, "msi_res_id": UserIdentity.ResourceID} {
		if query.Has(parameter) {
			return UserIdentity, parameter, strings.EqualFold(query.Get(parameter), id)
		}
	}
	return SystemIdentity, "", true
}
