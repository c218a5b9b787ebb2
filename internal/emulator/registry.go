package emulator

import (
	"crypto/rsa"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// registryRoutes is Azure Container Registry: an Entra token buys a refresh token,
// which buys a token for one repository, which opens the registry behind.
func (e *Emulator) registryRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /oauth2/exchange", e.exchange)
	mux.HandleFunc("/oauth2/token", e.scopedToken)
	mux.HandleFunc("GET /v2/", e.pull)
	return mux
}

func writeRegistryError(w http.ResponseWriter, status int, code, message string) {
	writeJSON(w, status, map[string][]map[string]string{"errors": {{"code": code, "message": message}}})
}

func (e *Emulator) verify(token string, key *rsa.PublicKey, audience string) (claims tokenClaims, ok bool) {
	_, err := jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return key, nil },
		jwt.WithAudience(audience), jwt.WithExpirationRequired(), jwt.WithTimeFunc(e.issuerNow))
	return claims, err == nil
}

func (e *Emulator) exchange(w http.ResponseWriter, r *http.Request) {
	who, valid := e.verify(r.PostFormValue("access_token"), &e.key.PublicKey, "https://containerregistry.azure.net")
	switch {
	case e.strikes(ACRUnavailable, r):
		writeRegistryError(w, http.StatusServiceUnavailable, "UNAVAILABLE", "try again")
	case e.strikes(ACRThrottled, r):
		w.Header().Set("Retry-After", "1")
		writeRegistryError(w, http.StatusTooManyRequests, "TOOMANYREQUESTS", "slow down")
	case e.strikes(ACRFirewall, r):
		writeRegistryError(w, http.StatusForbidden, "DENIED", "client with IP '203.0.113.7' is not allowed access")
	case e.strikes(ACRRedirect, r):
		http.Redirect(w, r, "/oauth2/moved", http.StatusTemporaryRedirect)
	case r.PostFormValue("grant_type") != "access_token", r.PostFormValue("service") != r.Host:
		writeRegistryError(w, http.StatusBadRequest, "REQUEST_BODY_INVALID", "the grant type or the service is wrong")
	case !valid, e.strikes(ACRRefused, r):
		writeRegistryError(w, http.StatusUnauthorized, "UNAUTHORIZED", "no access for "+r.PostFormValue("access_token"))
	case e.strikes(ACREmptyToken, r):
		writeJSON(w, http.StatusOK, map[string]string{"refresh_token": ""})
	default:
		e.linger(ACRSlow, r)
		refresh := e.sign(tokenClaims{ObjectID: who.ObjectID, GrantType: "refresh_token"}, r.Host, 3*time.Hour)
		writeJSON(w, http.StatusOK, map[string]string{"refresh_token": refresh.token})
	}
}

// scopedToken grants what it may of the scope, which can be nothing.
func (e *Emulator) scopedToken(w http.ResponseWriter, r *http.Request) {
	user, password, basic := r.BasicAuth()
	if !basic {
		user, password = r.FormValue("username"), r.FormValue("password")+r.FormValue("refresh_token")
	}
	var objectID string
	switch who, valid := e.verify(password, &e.key.PublicKey, r.Host); {
	case password == "":
	case user == Application.ClientID && password == ClientSecret:
		objectID = Application.ObjectID
	case valid && who.GrantType == "refresh_token" && (user == "" || user == "00000000-0000-0000-0000-000000000000"):
		objectID = who.ObjectID
	default:
		writeRegistryError(w, http.StatusUnauthorized, "UNAUTHORIZED", "the credentials are not valid")
		return
	}
	granted := tokenClaims{ObjectID: objectID, GrantType: "access_token"}
	for scope := range strings.FieldsSeq(r.FormValue("scope")) {
		if parts := strings.Split(scope, ":"); len(parts) == 3 && e.options.MayPull(objectID, parts[1]) && !e.strikes(ACRNoRole, r) {
			granted.Pull = append(granted.Pull, parts[1])
		}
	}
	writeJSON(w, http.StatusOK, map[string]string{"access_token": e.sign(granted, r.Host, time.Hour).token})
}

func (e *Emulator) pull(w http.ResponseWriter, r *http.Request) {
	// The path is /v2/REPOSITORY/manifests/TAG or /v2/REPOSITORY/blobs/DIGEST.
	parts := strings.Split(r.URL.Path, "/")
	repository := strings.Join(parts[2:max(2, len(parts)-2)], "/")
	granted, valid := e.verify(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), &e.key.PublicKey, r.Host)
	switch {
	case !valid || !slices.Contains(granted.Pull, repository):
		w.Header().Set("Www-Authenticate", `Bearer realm="https://`+r.Host+`/oauth2/token",service="`+r.Host+`",scope="repository:`+repository+`:pull"`)
		writeRegistryError(w, http.StatusUnauthorized, "UNAUTHORIZED", "authentication required")
	case e.options.Upstream == nil:
		writeRegistryError(w, http.StatusNotFound, "MANIFEST_UNKNOWN", "there is no registry behind this emulator")
	default:
		e.log("pull of " + repository + " by " + granted.ObjectID)
		httputil.NewSingleHostReverseProxy(e.options.Upstream).ServeHTTP(w, r)
	}
}
