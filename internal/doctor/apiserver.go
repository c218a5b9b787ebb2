package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/wire"
)

// apiServer is reached as a kubeconfig's cluster entry says.
type apiServer struct {
	url       string
	transport *http.Transport
	limit     time.Duration
	trace     func(string)
	// date is the server's clock at its first answer, or zero.
	date time.Time
}

func newAPIServer(cluster *clientcmdv1.Cluster, transport *http.Transport, trace func(string), limit time.Duration) (*apiServer, error) {
	address := cluster.Server
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	server, err := url.Parse(address)
	if err != nil || server.Scheme != "https" || server.Host == "" {
		return nil, input.Errorf("the kubeconfig's server is not an https:// URL").WithFix("correct it: without TLS, client-go sends no credential")
	}
	server.User = nil

	transport.TLSClientConfig = &tls.Config{ServerName: cluster.TLSServerName, InsecureSkipVerify: cluster.InsecureSkipTLSVerify}
	if cluster.ProxyURL != "" {
		proxy, err := url.Parse(cluster.ProxyURL)
		if err != nil {
			return nil, input.Errorf("the kubeconfig's proxy-url is not a URL").WithFix("correct it, or remove it")
		}
		transport.Proxy = http.ProxyURL(proxy)
	}
	ca := cluster.CertificateAuthorityData
	if len(ca) == 0 && cluster.CertificateAuthority != "" {
		if ca, err = input.ReadRegularFile(cluster.CertificateAuthority); err != nil {
			return nil, err
		}
	}
	if len(ca) > 0 {
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(ca) {
			return nil, input.Errorf("the kubeconfig's certificate authority holds no PEM certificate").WithFix(useClusterCA)
		}
	}
	return &apiServer{url: strings.TrimRight(server.String(), "/"), transport: transport, limit: limit, trace: trace}, nil
}

const useClusterCA = "write the kubeconfig again with this cluster's CA and the server name in its certificate: 'arclogin kubeconfig --server URL --certificate-authority FILE'"

// caller is who a request is from.
type caller struct {
	name, token string
	impersonate http.Header
}

// send makes one request: a POST if it has a body. If it fails, so does the check.
func (a *apiServer) send(ctx context.Context, who caller, path, body string) (*wire.Reply, *Check) {
	ctx, cancel := context.WithTimeout(ctx, a.limit)
	defer cancel()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, a.url+path, strings.NewReader(body))
	if err != nil {
		return nil, new(explained(err))
	}
	if who.impersonate != nil {
		req.Header = who.impersonate.Clone()
	}
	if who.token != "" {
		req.Header.Set("Authorization", "Bearer "+who.token)
	}
	req.Header.Set("Content-Type", "application/json")

	reply, failure := wire.Send(a.transport, req, who.token)
	if failure != nil {
		return nil, new(a.noReply(failure))
	}
	a.trace(fmt.Sprintf("%s %s: %s", method, req.URL, reply.StatusLine()))
	switch {
	case reply.Busy():
		return nil, new(failed(advice.Unreachable, a.url+" is unavailable: "+reply.Message(), "try again later; if it lasts, look at the control plane"))
	case reply.Status == http.StatusUnauthorized && who.token != "":
		token, _ := safetext.ParseClaims(who.token)
		return nil, new(failed(advice.TokenRefused,
			fmt.Sprintf("the API server does not accept the token (401); its audience is %q and its tenant %q", token.Audience, token.Tenant),
			"the cluster must use Entra authentication, in that tenant and with that audience (--server-id); on AKS see 'az aks show --query aadProfile'"))
	}
	return reply, nil
}

func (a *apiServer) noReply(failure *wire.Error) Check {
	detail := a.url + " " + failure.Error()
	switch failure.Problem {
	case wire.CertificateDates:
		return failed(advice.Untrusted, detail, advice.ClockHint)
	case wire.BadCertificate:
		return failed(advice.Untrusted, detail, useClusterCA)
	case wire.BadReply:
		return failed(advice.Untrusted, detail, "check that the kubeconfig's server is the API server, and not a portal or a proxy")
	}
	return failed(advice.Unreachable, detail, "check the server's address, DNS, the route and any proxy; on AKS, also the authorized IP ranges")
}

// checkReachable sends no token. Any answer will do, even a 401.
func (a *apiServer) checkReachable(ctx context.Context) Check {
	reply, failure := a.send(ctx, caller{}, "/version", "")
	if failure != nil {
		return *failure
	}
	a.date, _ = http.ParseTime(reply.Header.Get("Date"))
	if a.transport.TLSClientConfig.InsecureSkipVerify {
		return warned(a.url+" answers, but insecure-skip-tls-verify lets anyone on the path take the token", useClusterCA)
	}
	return passed(a.url + " answers, and its certificate is trusted")
}

func (a *apiServer) checkClock(now time.Time) Check {
	if a.date.IsZero() {
		return notNeeded("the API server did not give its time")
	}
	skew, direction := now.Sub(a.date), "ahead of"
	if skew < 0 {
		direction = "behind"
	}
	if skew.Abs() > advice.ClockTolerance {
		return failed(advice.Other, fmt.Sprintf("this machine's clock is %s %s the API server's", skew.Abs().Round(time.Minute), direction), advice.ClockHint)
	}
	return passed("agrees with the API server's")
}

// whoIs asks the server for the name of token's bearer.
func (a *apiServer) whoIs(ctx context.Context, token string) (string, Check) {
	for _, version := range []string{"v1", "v1beta1"} {
		group := "authentication.k8s.io/" + version
		reply, failure := a.send(ctx, caller{token: token}, "/apis/"+group+"/selfsubjectreviews", `{"kind":"SelfSubjectReview","apiVersion":"`+group+`"}`)
		if failure != nil {
			return "", *failure
		}
		var review struct {
			Status struct{ UserInfo struct{ Username string } }
		}
		if reply.Status/100 == 2 && json.Unmarshal(reply.Body, &review) == nil && review.Status.UserInfo.Username != "" {
			name := safetext.Excerpt(review.Status.UserInfo.Username, token)
			return name, passed("the API server knows this machine as " + name)
		}
	}
	// Before 1.27 the review is a 403 or a 404, and either comes only after authentication.
	decoded, _ := safetext.ParseClaims(token)
	name := cmp.Or(decoded.ObjectID, "OBJECT_ID")
	return name, passed("the token is accepted; this API server cannot say as whom, and on AKS it is " + name)
}
