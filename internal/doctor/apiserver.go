package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/wire"
)

// apiServer is reached as client-go would reach it, but for the token, which doctor gets by itself.
type apiServer struct {
	url string
	// impersonating is transport with the kubeconfig's impersonation.
	transport, impersonating http.RoundTripper
	insecure                 bool
	limit                    time.Duration
	log                      wire.Log
	// date is the server's clock at its first answer, or zero.
	date time.Time
}

func newAPIServer(config *rest.Config, d Doctor) (*apiServer, error) {
	// This judges the stanza too, without running it.
	if _, err := config.TransportConfig(); err != nil {
		return nil, err
	}
	config.ExecProvider, config.Dial, config.NextProtos = nil, d.Dial, []string{"http/1.1"}
	if config.Proxy == nil {
		config.Proxy = wire.Proxied(d.Dial, d.Env.Get).Proxy
	}
	server, _, errURL := rest.DefaultServerUrlFor(config)
	if err := cmp.Or(errURL, rest.LoadTLSFiles(config)); err != nil {
		return nil, err
	}
	server.User = nil
	a := &apiServer{url: strings.TrimRight(server.String(), "/"), insecure: config.Insecure, limit: d.Token.Timeout.Value, log: d.Log}
	impersonating, errAs := rest.TransportFor(config)
	config.Impersonate = rest.ImpersonationConfig{}
	transport, err := rest.TransportFor(config)
	a.transport, a.impersonating = transport, impersonating
	return a, cmp.Or(errAs, err)
}

const useClusterCA = "write the kubeconfig again with this cluster's CA: 'arclogin kubeconfig --server URL --certificate-authority FILE'"

// caller is who a request is from.
type caller struct {
	name, token  string
	impersonates bool
}

// send makes one request: a POST if it has a body. If it fails, so does the check.
func (a *apiServer) send(ctx context.Context, who caller, path, body string) (*wire.Reply, *Check) {
	ctx, cancel := context.WithTimeout(ctx, a.limit)
	defer cancel()
	method, transport := http.MethodGet, a.transport
	if body != "" {
		method = http.MethodPost
	}
	if who.impersonates {
		transport = a.impersonating
	}
	// No failure is retried, but a request that may be lost gets another beside it.
	reply, err := wire.Retry(ctx, func() { a.log.Notify("waiting for " + a.url) }, func(ctx context.Context) (*wire.Reply, error) {
		req, err := http.NewRequestWithContext(ctx, method, a.url+path, strings.NewReader(body))
		if err != nil {
			return nil, err
		}
		if req.Header.Set("Content-Type", "application/json"); who.token != "" {
			req.Header.Set("Authorization", "Bearer "+who.token)
		}
		reply, failure := wire.Send(transport, req, who.token)
		if failure != nil {
			return nil, failure
		}
		return reply, nil
	})
	if err != nil {
		return nil, new(a.noReply(err))
	}
	a.log.Trace(fmt.Sprintf("%s %s: %s", method, a.url+path, reply.StatusLine()))
	switch {
	case reply.Busy():
		return nil, new(failed(advice.Unreachable, a.url+" is unavailable: "+reply.Message(), "try again later; if it lasts, look at the control plane"))
	case reply.Status == http.StatusUnauthorized && who.token != "":
		token, _ := safetext.ParseClaims(who.token)
		return nil, new(failed(advice.TokenRefused,
			fmt.Sprintf("the API server does not accept the token (401); its issuer is %q and its audience %q", token.Issuer, token.Audience),
			"the cluster must trust that issuer and audience (--server-id): on AKS see 'az aks show --query aadProfile'; for a control plane of your own, 'arclogin apiserver-config' prints what it needs"))
	}
	return reply, nil
}

func (a *apiServer) noReply(err error) Check {
	failure, ok := errors.AsType[*wire.Error](err)
	if !ok {
		return explained(err)
	}
	detail := a.url + " " + failure.Error()
	switch failure.Problem {
	case wire.CertificateName:
		return failed(advice.Untrusted, detail, "the CA is not the cause: check the server's name in the kubeconfig, and where DNS or /etc/hosts sends it")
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
	if a.insecure {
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
		return failed(advice.Other, fmt.Sprintf("this machine's clock is %s %s the API server's", safetext.Span(skew.Abs().Round(time.Minute)), direction), advice.ClockHint)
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
