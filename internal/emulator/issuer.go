package emulator

import (
	"crypto/rand"
	"crypto/rsa"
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

// tokenClaims serves every kind of token here; each leaves some claims out.
type tokenClaims struct {
	jwt.RegisteredClaims
	ObjectID   string   `json:"oid,omitempty"`
	ClientID   string   `json:"appid,omitempty"`
	Tenant     string   `json:"tid,omitempty"`
	ResourceID string   `json:"xms_mirid,omitempty"`
	Groups     []string `json:"groups,omitempty"`
	Roles      []string `json:"roles,omitempty"`
	// ClaimNames and ClaimSources stand in for more groups than a token may hold.
	ClaimNames   map[string]string `json:"_claim_names,omitempty"`
	ClaimSources map[string]object `json:"_claim_sources,omitempty"`
	// GrantType and Pull are a registry's.
	GrantType string   `json:"grant_type,omitempty"`
	Pull      []string `json:"pull,omitempty"`
}

func newSigningKey() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) }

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

type grant struct{ objectID, audience string }

type issued struct {
	token              string
	notBefore, expires time.Time
}

// accessToken reuses a token for half its life, as the real services do.
func (e *Emulator) accessToken(who Identity, audience string) issued {
	claims := e.claimsOf(who, audience)
	e.mu.Lock()
	defer e.mu.Unlock()
	token := e.tokens[grant{who.ObjectID, audience}]
	if token.expires.Sub(e.issuerNow()) < e.options.TokenLife/2 {
		token = e.sign(claims, audience, e.options.TokenLife)
		e.tokens[grant{who.ObjectID, audience}] = token
	}
	return token
}

// maxGroups is how many groups Entra puts in a token.
const maxGroups = 200

func (e *Emulator) claimsOf(who Identity, audience string) tokenClaims {
	claims := tokenClaims{
		RegisteredClaims: jwt.RegisteredClaims{Issuer: IssuerURL, Subject: who.ObjectID},
		ObjectID:         who.ObjectID, ClientID: who.ClientID, Tenant: TenantID,
		ResourceID: who.ResourceID, Groups: who.Groups, Roles: who.Roles,
	}
	// Entra is reported to give the resource ID to Microsoft's own services only.
	isOwnApplication := strings.HasPrefix(audience, "api://") && !e.strikes(UnlikeResourceIDForAll, nil)
	if isOwnApplication || e.strikes(UnlikeNoResourceID, nil) {
		claims.ResourceID = ""
	}
	if e.strikes(UnlikeNoGroups, nil) {
		claims.Groups = nil
	}
	if len(who.Groups) > maxGroups {
		claims.Groups = nil
		claims.ClaimNames = map[string]string{"groups": "src1"}
		claims.ClaimSources = map[string]object{
			"src1": {"endpoint": "https://graph.windows.net/" + TenantID + "/users/" + who.ObjectID + "/getMemberObjects"},
		}
	}
	return claims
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
