package acr

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	providerv1 "k8s.io/kubelet/pkg/apis/credentialprovider/v1"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/wire"
)

// BindingCAFile is where an AKS node has the cluster's CA. The token proxy is trusted by it alone.
const BindingCAFile = "/etc/kubernetes/certs/ca.crt"

// Binding is an AKS identity binding: a token proxy at the API server's address trades a pod's
// service account token for a managed identity's Entra token. The zero value is no binding.
type Binding struct {
	// SNIName is the TLS server name that selects the proxy.
	SNIName string
	// APIServer is the IP address or the host name to connect to.
	APIServer string
	// DefaultClientID is the identity of a service account that names none.
	DefaultClientID string
}

// Check refuses a binding that no request could be sent to.
func (b Binding) Check() error {
	const fix = "copy both from the provider config that AKS wrote, or remove all the --ib-* flags"
	_, errAddress := netip.ParseAddr(b.APIServer)
	switch {
	case b.SNIName == "":
		return badinput.Errorf("the --ib-* flags need --ib-sni-name and --ib-apiserver-ip").WithFix(fix)
	case b.APIServer == "":
		return badinput.Errorf("--ib-sni-name needs --ib-apiserver-ip").WithFix(fix)
	case !isDNSName(b.SNIName):
		return badinput.Errorf("--ib-sni-name is not a host name").WithFix("give it without https://, a port or a path")
	case errAddress != nil && !isDNSName(b.APIServer):
		return badinput.Errorf("--ib-apiserver-ip is neither an IP address nor a host name").
			WithFix("give it without https://, a port or a path")
	}
	return nil
}

// BindingError is the token proxy's failure. Its Reason is Unreachable, Untrusted or Refused.
type BindingError struct {
	Reason  Reason
	Binding Binding
	Err     error
}

func (e *BindingError) Error() string { return e.Binding.String() + " " + e.Err.Error() }
func (e *BindingError) Unwrap() error { return e.Err }

// String names the token proxy as the subject of a sentence.
func (b Binding) String() string {
	return "the identity binding's token proxy " + b.SNIName + " at " + b.APIServer
}

func (b Binding) errorf(reason Reason, format string, args ...any) *BindingError {
	return &BindingError{Reason: reason, Binding: b, Err: fmt.Errorf(format, args...)}
}

// token returns the Entra token of the identity that the pod is bound to.
func (b Binding) token(
	ctx context.Context, network Network, request *providerv1.CredentialProviderRequest, audience string,
) (string, error) {
	if request.ServiceAccountToken == "" {
		const cause = "the request has no service account token, and an identity binding never uses the node's identity"
		return "", badinput.Errorf(cause).WithFix("give the pod a service account, " +
			"and the provider's entry tokenAttributes with the audience api://AKSIdentityBinding")
	}
	clientID, err := b.clientID(request.ServiceAccountAnnotations)
	if err != nil {
		return "", err
	}
	transport, err := b.transport(ctx, network.Transport.DialContext)
	if err != nil {
		return "", err
	}
	defer transport.CloseIdleConnections()

	form := url.Values{
		"grant_type":            {"client_credentials"},
		"client_id":             {clientID},
		"client_assertion_type": {"urn:ietf:params:oauth:client-assertion-type:jwt-bearer"},
		"client_assertion":      {request.ServiceAccountToken},
		"scope":                 {strings.TrimSuffix(audience, "/.default") + "/.default"},
	}
	waiting := func() { network.Notify("waiting for " + b.String()) }
	return wire.Retry(ctx, waiting, func(ctx context.Context) (string, error) {
		return b.post(ctx, transport, form, network.Log)
	})
}

// clientID does not take the default for an empty annotation, which was meant to name another identity.
func (b Binding) clientID(annotations map[string]string) (string, error) {
	annotation, isAnnotated := annotations[ClientIDAnnotation]
	annotation = strings.TrimSpace(annotation)
	switch {
	case annotation != "":
		return annotation, nil
	case isAnnotated:
		return "", badinput.Errorf("the service account's annotation %s is empty", ClientIDAnnotation).
			WithFix("set it to the client ID of a bound identity, or remove it")
	case b.DefaultClientID == "":
		return "", badinput.Errorf("the service account names no identity, and there is no --ib-default-client-id").
			WithFix("annotate it with " + ClientIDAnnotation + ", and list that key in the provider's tokenAttributes")
	}
	return b.DefaultClientID, nil
}

// transport connects to the API server, whatever the URL says, and through no proxy.
func (b Binding) transport(ctx context.Context, dial wire.DialFunc) (*http.Transport, error) {
	const fix = "an identity binding needs the cluster's CA there, as PEM: copy or link it"
	text, err := safefile.Await(ctx, BindingCAFile, func() (string, error) { return safefile.ReadText(BindingCAFile) })
	if err != nil {
		return nil, badinput.Errorf("%w", err).WithFix(fix)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(text)) {
		return nil, badinput.Errorf("%s holds no certificate", BindingCAFile).WithFix(fix)
	}
	transport := wire.Direct(func(ctx context.Context, network, _ string) (net.Conn, error) {
		return dial(ctx, network, net.JoinHostPort(b.APIServer, "443"))
	})
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	return transport, nil
}

func (b Binding) post(ctx context.Context, transport *http.Transport, form url.Values, log wire.Log) (string, error) {
	target := "https://" + b.SNIName
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target, strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	reply, failure := wire.Send(transport, req, form.Get("client_assertion"))
	if failure != nil {
		log.Trace("POST " + target + ": " + failure.Error())
		if failure.Retryable() {
			return "", &wire.Transient{Err: b.errorf(Unreachable, "%w", failure)}
		}
		return "", b.errorf(Untrusted, "%w", failure)
	}
	log.Trace("POST " + target + ": " + reply.StatusLine())
	if reply.Busy() {
		busy := b.errorf(Unreachable, "is unavailable: %s", reply.Message())
		return "", &wire.Transient{Err: busy, After: reply.RetryAfter()}
	}
	if reply.Status != http.StatusOK {
		return "", b.errorf(Refused, "refused: %s", reply.Message())
	}
	var body struct {
		AccessToken string `json:"access_token"`
	}
	if err := json.Unmarshal(reply.Body, &body); err != nil || !safetext.IsToken(body.AccessToken) {
		return "", b.errorf(Untrusted, "sent an empty access token, or none")
	}
	return body.AccessToken, nil
}
