package emulator

import (
	"cmp"
	"crypto/tls"
	"crypto/x509/pkix"
	"io"
	"net"
	"net/http"
	"time"
)

// ServeCloud starts Entra, the registry and Resource Manager, over TLS and under any host name,
// and the token proxy of identity bindings under BindingName.
func (e *Emulator) ServeCloud(address string, ca *Authority) (*Server, error) {
	registry := e.logged(Registry, e.registryRoutes().ServeHTTP)
	mux := http.NewServeMux()
	mux.Handle("/oauth2/", registry)
	mux.Handle("/v2/", registry)
	mux.Handle("/subscriptions/", e.logged(ResourceManager, e.resourceManager(ca)))
	mux.Handle("POST "+BindingName+"/{$}", e.logged(Binding, e.bindingToken))
	mux.Handle("/", e.logged(Entra, e.entraRoutes(ca).ServeHTTP))

	return serve(address, &http.Server{Handler: mux, TLSConfig: &tls.Config{
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			validFrom := time.Now().Add(-time.Hour)
			if e.strikes(ACRFutureCertificate, nil) {
				validFrom = validFrom.AddDate(0, 0, 3)
			}
			return ca.Issue(pkix.Name{CommonName: cmp.Or(hello.ServerName, "localhost")}, ca.Key, validFrom)
		},
	}})
}

// ServeProxy starts an HTTPS proxy whose every tunnel leads to cloud,
// so that a client can use the real host names without DNS.
func (e *Emulator) ServeProxy(address string, cloud *Server) (*Server, error) {
	return serve(address, &http.Server{Handler: e.logged(Proxy, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			http.Error(w, "only CONNECT is served", http.StatusMethodNotAllowed)
			return
		}
		upstream, err := net.Dial("tcp", cloud.Address)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer upstream.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		// Either side closing ends the tunnel, which is all that an error here could mean.
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(upstream, client)
			upstream.Close()
		}()
		_, _ = io.Copy(client, upstream)
	})})
}
