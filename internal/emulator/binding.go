package emulator

import (
	"net/http"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	// BindingName is the TLS server name of the cluster's token proxy for identity bindings.
	BindingName = "edge.ests.aks"

	bindingAudience = "api://AKSIdentityBinding"
)

// boundIdentities gives, for each service account, the one identity that the cluster lets it use.
func boundIdentities() map[string]Identity {
	return map[string]Identity{FederatedSubject: Application, "system:serviceaccount:default:default": UserIdentity}
}

// bindingToken is the token proxy, which trades a service account's token for a bound identity's.
func (e *Emulator) bindingToken(w http.ResponseWriter, r *http.Request) {
	assertion := r.PostFormValue("client_assertion")
	account, valid := e.verify(assertion, e.options.FederatedKey, bindingAudience)
	bound, isBound := boundIdentities()[account.Subject]
	audience, isDefault := strings.CutSuffix(r.PostFormValue("scope"), "/.default")
	isWellFormed := isDefault && r.PostFormValue("grant_type") == "client_credentials" &&
		r.PostFormValue("client_assertion_type") == "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"

	switch {
	case r.TLS.ServerName != BindingName:
		http.Error(w, "without the server name, this is the API server", http.StatusForbidden)
	case e.strikes(BindingUnavailable, r):
		writeOAuthError(w, http.StatusServiceUnavailable, "temporarily_unavailable", "The token proxy is starting")
	case e.strikes(BindingRedirect, r):
		http.Redirect(w, r, "https://elsewhere.example/", http.StatusTemporaryRedirect)
	case !isWellFormed:
		writeOAuthError(w, http.StatusBadRequest, "invalid_request", "The grant type, the assertion type or the scope is wrong")
	case !valid:
		// It repeats the assertion, so that tests see it kept off stderr.
		writeOAuthError(w, http.StatusUnauthorized, "invalid_client", "The service account token is not valid: "+assertion)
	case !isBound, r.PostFormValue("client_id") != bound.ClientID:
		writeOAuthError(w, http.StatusForbidden, "unauthorized_client", account.Subject+" may not use this managed identity")
	case e.strikes(BindingEmptyToken, r):
		writeJSON(w, http.StatusOK, object{"access_token": "", "expires_in": 0})
	default:
		token := e.accessToken(bound, audience)
		writeJSON(w, http.StatusOK, object{
			"token_type": "Bearer", "access_token": token.token, "expires_in": int(token.expires.Sub(e.issuerNow()).Seconds()),
		})
	}
}

// serviceAccountToken signs a token as the cluster would, if FederatedKey is the emulator's own.
func (e *Emulator) serviceAccountToken(subject, audience string) []byte {
	claims := tokenClaims{RegisteredClaims: jwt.RegisteredClaims{Subject: subject}}
	return []byte(e.sign(claims, audience, time.Hour).token)
}
