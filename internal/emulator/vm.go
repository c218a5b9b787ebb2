package emulator

import (
	"net/http"
	"sync"
	"time"
)

// The real service's documented limits.
const (
	vmPerSecond = 20
	vmAtOnce    = 5
)

type vm struct {
	*Emulator
	limiter sync.Mutex
	recent  []time.Time
	active  int
}

// ServeVM starts the metadata service of an Azure VM.
func (e *Emulator) ServeVM(address string) (*Server, error) {
	mux := http.NewServeMux()
	mux.HandleFunc(tokenRoute, (&vm{Emulator: e}).token)
	mux.HandleFunc(instanceRoute, e.instanceMetadata(azureClouds[e.options.AzureCloud].vmName))
	return serve(address, &http.Server{Handler: e.logged(VM, mux.ServeHTTP)})
}

func (v *vm) admit() bool {
	v.limiter.Lock()
	defer v.limiter.Unlock()
	for len(v.recent) > 0 && time.Since(v.recent[0]) > time.Second {
		v.recent = v.recent[1:]
	}
	if len(v.recent) >= vmPerSecond || v.active >= vmAtOnce {
		return false
	}
	v.recent = append(v.recent, time.Now())
	v.active++
	return true
}

func (v *vm) leave() {
	v.limiter.Lock()
	defer v.limiter.Unlock()
	v.active--
}

func (v *vm) token(w http.ResponseWriter, r *http.Request) {
	if v.strikes(VMThrottled, r) || !v.admit() {
		writeOAuthError(w, http.StatusTooManyRequests, "too_many_requests", "Too many requests")
		return
	}
	defer v.leave()

	query := r.URL.Query()
	who, parameter, known := selected(SystemIdentity, query)
	switch {
	case r.Header.Get("Metadata") != "true":
		writeOAuthError(w, http.StatusBadRequest, "invalid_request", "Required metadata header not specified")
	case query.Get("api-version") != "2018-02-01", query.Get("resource") == "":
		writeOAuthError(w, http.StatusBadRequest, "invalid_request", "The api-version or the resource is not valid")
	case unknownParameter(query) != "":
		writeOAuthError(w, http.StatusBadRequest, "invalid_request", "Unknown parameter "+unknownParameter(query))
	case v.strikes(VMNotFound, r):
		http.NotFound(w, r)
	case v.strikes(VMGone, r):
		writeOAuthError(w, http.StatusGone, "gone", "The service is being updated")
	case v.strikes(VMFailing, r):
		writeOAuthError(w, http.StatusInternalServerError, "unknown", "The token could not be fetched")
	case !known, v.strikes(VMNoIdentity, r):
		writeOAuthError(w, http.StatusBadRequest, "invalid_request", "Identity not found")
	case parameter == "" && v.strikes(VMAmbiguous, r):
		writeOAuthError(w, http.StatusBadRequest, "invalid_request", "Multiple user assigned identities exist, please specify the clientId / resourceId of the identity in the token request")
	default:
		v.linger(VMSlow, r)
		reply := v.managedReply(who, query.Get("resource"))
		reply["client_id"] = who.ClientID
		writeJSON(w, http.StatusOK, reply)
	}
}
