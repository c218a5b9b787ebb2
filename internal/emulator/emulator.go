// Package emulator stands in for the Azure services that arclogin talks to, on loopback.
// It shares no constants with the client, so that a typo cannot agree with itself.
package emulator

import (
	"cmp"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"time"
)

// Service names one of the emulated services.
type Service string

// The services, as they appear in the log.
const (
	Agent           Service = "agent"
	VM              Service = "vm"
	Registry        Service = "registry"
	Entra           Service = "entra"
	Proxy           Service = "proxy"
	ResourceManager Service = "arm"
	Binding         Service = "binding"
)

// Options shape an Emulator. The zero value, with a KeyDir, is a healthy current agent.
type Options struct {
	// KeyDir is where the agent writes challenge keys.
	KeyDir string
	// KeyPrefix is what its challenges put before a key's file name, if not KeyDir and a slash.
	KeyPrefix string
	// TokenLife is 24 hours by default.
	TokenLife time.Duration
	// ClockError is how far this machine's clock is ahead of the token issuer's.
	ClockError time.Duration
	// Slowness is how long the slow faults hold a reply back: 20 seconds by default.
	Slowness time.Duration
	// SigningKey signs the tokens. The default is a fresh one.
	SigningKey *rsa.PrivateKey
	// Faults reports whether a fault strikes a request, which is nil during a TLS handshake and for a token's claims.
	Faults func(Fault, *http.Request) bool
	// Log gets a line for each connection to the agent and each request.
	Log io.Writer

	// Upstream is a real registry, without authentication, for the emulated one to guard.
	Upstream *url.URL
	// RegistryRole is the role that every identity has on the registry: AcrPull by default.
	RegistryRole string
	// MayPull says which repositories that role covers. By default every identity may pull everything.
	// The object ID of an anonymous client is "".
	MayPull func(objectID, repository string) bool
	// FederatedKey verifies service account tokens. The default is the emulator's own.
	FederatedKey *rsa.PublicKey

	// AzureCloud is where the tenant is: AzureCloud (the default), AzureUSGovernment or AzureChinaCloud.
	AzureCloud string
	// ClusterFile holds a Cluster as JSON. It is read at each request.
	ClusterFile string
}

// Emulator holds the state that the services share. A service may be stopped and served again.
type Emulator struct {
	options Options
	key     *rsa.PrivateKey

	mu       sync.Mutex
	tokens   map[grant]issued
	requests map[Service]int
}

// New makes an Emulator that serves nothing yet.
func New(options Options) (*Emulator, error) {
	options.AzureCloud = cmp.Or(options.AzureCloud, "AzureCloud")
	if _, known := azureClouds[options.AzureCloud]; !known {
		return nil, fmt.Errorf("unknown cloud %q: give AzureCloud, AzureUSGovernment or AzureChinaCloud", options.AzureCloud)
	}
	key := options.SigningKey
	if key == nil {
		var err error
		if key, err = newSigningKey(); err != nil {
			return nil, err
		}
	}
	options.Slowness = cmp.Or(options.Slowness, 20*time.Second)
	options.TokenLife = cmp.Or(options.TokenLife, 24*time.Hour)
	options.KeyPrefix = cmp.Or(options.KeyPrefix, options.KeyDir+"/")
	options.FederatedKey = cmp.Or(options.FederatedKey, &key.PublicKey)
	if options.MayPull == nil {
		options.MayPull = func(objectID, _ string) bool { return objectID != "" }
	}
	if options.Log == nil {
		options.Log = io.Discard
	}
	return &Emulator{options: options, key: key, tokens: map[grant]issued{}, requests: map[Service]int{}}, nil
}

// Requests returns how many requests a service has had.
func (e *Emulator) Requests(service Service) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.requests[service]
}

func (e *Emulator) strikes(fault Fault, r *http.Request) bool {
	return e.options.Faults != nil && e.options.Faults(fault, r)
}

// linger holds a reply back if fault strikes, and drops the request if its client leaves meanwhile.
func (e *Emulator) linger(fault Fault, r *http.Request) {
	if !e.strikes(fault, r) {
		return
	}
	select {
	case <-time.After(e.options.Slowness):
	case <-r.Context().Done():
		panic(http.ErrAbortHandler)
	}
}

func (e *Emulator) log(line string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	_, _ = io.WriteString(e.options.Log, line+"\n")
}

// logged counts each request and logs it on arrival, without headers or body.
func (e *Emulator) logged(service Service, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		e.mu.Lock()
		e.requests[service]++
		e.mu.Unlock()
		e.log(fmt.Sprintf("%s %s %s%s", service, r.Method, r.Host, r.URL.RequestURI()))
		next(w, r)
	}
}

// Server is a running service.
type Server struct {
	// Address is the host and port that it listens on.
	Address string
	server  *http.Server
}

// Close stops the service and drops its connections.
func (s *Server) Close() { _ = s.server.Close() }

func serve(address string, server *http.Server) (*Server, error) {
	if parsed, err := netip.ParseAddrPort(address); err != nil || !parsed.Addr().IsLoopback() {
		return nil, fmt.Errorf("%q is not a loopback address and port, such as 127.0.0.1:40342", address)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	server.ReadHeaderTimeout = time.Minute
	server.ErrorLog = log.New(io.Discard, "", 0) // faults and refused handshakes are routine here
	run := server.Serve
	if server.TLSConfig != nil {
		run = func(l net.Listener) error { return server.ServeTLS(l, "", "") }
	}
	go func() {
		if err := run(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Printf("the server on %s stopped: %v", address, err)
		}
	}()
	return &Server{Address: listener.Addr().String(), server: server}, nil
}

func writeJSON[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a client that has left needs no reply
}

func writeOAuthError(w http.ResponseWriter, status int, code, description string) {
	writeJSON(w, status, map[string]string{"error": code, "error_description": description})
}
