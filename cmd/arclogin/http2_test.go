package main

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/url"
	"os"
	"testing"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/testhost"
)

// curl and the API server both offer HTTP/2, and fail if it is agreed on and then not spoken.
func TestBuiltEmulatorServesHTTP2(t *testing.T) {
	if !testhost.InSandbox(t, "--cloud") {
		return
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(testhost.Must(os.ReadFile(os.Getenv("SSL_CERT_FILE")))(t))
	proxy := testhost.Must(url.Parse(os.Getenv("HTTPS_PROXY")))(t)
	client := http.Client{Transport: &http.Transport{
		Proxy:             http.ProxyURL(proxy),
		TLSClientConfig:   &tls.Config{RootCAs: roots},
		ForceAttemptHTTP2: true,
	}}
	address := "https://login.microsoftonline.com/" + emulator.TenantID + "/v2.0/.well-known/openid-configuration"
	response, err := client.Get(address)
	testhost.Check(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || response.ProtoMajor != 2 {
		t.Errorf("got %s over %s, want 200 over HTTP/2", response.Status, response.Proto)
	}
}
