package emulator

import (
	"cmp"
	"crypto/tls"
	"crypto/x509/pkix"
	"encoding/base64"
	"io"
	"math/big"
	"net"
	"net/http"
	"time"
)

// ServeCloud starts what lies on the internet side, over TLS and under any host name.
func (e *Emulator) ServeCloud(address string, ca *Authority) (*Server, error) {
	directory := http.NewServeMux()
	directory.HandleFunc("GET /{tenant}/.well-known/openid-configuration", func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, http.StatusOK, map[string]string{"issuer": IssuerURL, "jwks_uri": "https://" + r.Host + "/common/discovery/keys"})
	})
	directory.HandleFunc("GET /common/discovery/keys", e.keySet)
	mux := http.NewServeMux()
	mux.Handle("/", e.logged(Entra, directory.ServeHTTP))

	return serve(address, &http.Server{Handler: mux, TLSConfig: &tls.Config{
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			validFrom := time.Now().Add(-time.Hour)
			return ca.Issue(pkix.Name{CommonName: cmp.Or(hello.ServerName, "localhost")}, ca.Key, validFrom)
		},
	}})
}

func (e *Emulator) keySet(w http.ResponseWriter, _ *http.Request) {
	encode := func(n *big.Int) string { return base64.RawURLEncoding.EncodeToString(n.Bytes()) }
	writeJSON(w, http.StatusOK, map[string][]map[string]string{"keys": {{
		"kty": "RSA", "use": "sig", "alg": "RS256", "kid": keyID, "n": encode(e.key.N), "e": encode(big.NewInt(int64(e.key.E))),
	}}})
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
