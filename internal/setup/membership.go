package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/internal/apiserver"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/cluster"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/kubelet"
	"github.com/arclogin/arclogin/internal/safetext"
)

// ErrNoRole is in the error of a --rejoin to a cluster that would not let the machine in.
var ErrNoRole = errors.New("may not join")

// probeTimeout limits each request to an API server.
const probeTimeout = 15 * time.Second

// verdict is how the cluster that is named relates to the one that the node is in.
type verdict int

const (
	// asNamed needs nothing more: the node has not joined, or is where it should be.
	asNamed verdict = iota
	// sameCluster has another address or CA, and accepts kubelet's certificate.
	sameCluster
	// otherCluster does not accept it.
	otherCluster
	// unverified could not be reached or verified, and neither could the node's present server.
	unverified
	// rejected could not be reached or verified, and taking it would cut off a node that works.
	rejected
	// mustBootstrap is for --rejoin: the cluster admits the machine, and kubelet's credentials are no good there.
	mustBootstrap
)

// membership is what a look at the cluster has shown.
type membership struct {
	verdict verdict
	own     issued
	// present is the cluster that kubelet uses now, or nil if it has not joined.
	present *clientcmdv1.Cluster
	// cause is why the named server is unverified or rejected.
	cause error
}

// look asks the server that join names about the node, before anything is changed. earlier is the join before
// this run's flags. A node that has not joined, or whose server and CA stay as they are, needs no network.
func (r Runner) look(ctx context.Context, n node, site joinSite, earlier, join Join, rejoin bool) (membership, error) {
	own, err := n.disk.readIssued(site.issued)
	if err != nil {
		return membership{}, err
	}
	m := membership{own: own, present: n.presentCluster(own, earlier)}
	differsFromPresent := m.present != nil && !isSameConnection(*m.present, join.Cluster)
	usesOwn := join.Mode.UsesCertificate() && own.isInUse()
	differsFromOwn := usesOwn && !isSameConnection(own.cluster, join.Cluster)
	if !rejoin && !differsFromPresent && !differsFromOwn {
		return m, nil
	}

	accepted, err := r.probe(ctx, n, join.Cluster, own, usesOwn)
	switch {
	case err != nil && rejoin:
		return m, fmt.Errorf("--rejoin has changed nothing: %w", err)
	case err != nil:
		return r.judgeUnverified(ctx, n, m, earlier, join, err)
	}

	isGood := accepted && own.certificate.Subject.CommonName == cluster.NodePrefix+n.nodeName(join)
	if rejoin && !isGood {
		if err := r.checkMayJoin(ctx, n, join); err != nil {
			return m, err
		}
		// kubelet writes its kubeconfig before it has the certificate.
		isBootstrapping := own.config != nil && own.certPEM == nil && isSameConnection(own.cluster, join.Cluster)
		if join.Mode.UsesCertificate() && !isBootstrapping {
			m.verdict = mustBootstrap
		}
		return m, nil
	}
	switch {
	case differsFromOwn && accepted:
		m.verdict = sameCluster
	case differsFromOwn:
		m.verdict = otherCluster
	}
	return m, nil
}

// presentCluster returns the server and the CA that kubelet uses now, or nil if it has not joined.
func (n node) presentCluster(own issued, earlier Join) *clientcmdv1.Cluster {
	// An edit has not reached a kubelet that is running.
	if recorded := n.record.Spec.Join; recorded != nil {
		earlier = *recorded
	}
	switch {
	case earlier.Mode.UsesCertificate() && own.isInUse():
		return &own.cluster
	case !earlier.Mode.UsesCertificate() && n.kubeletHasRun():
		return &earlier.Cluster
	}
	return nil
}

// kubeletHasRun is the only sign that a node which joins without a certificate has joined.
// kubelet makes its serving certificate at its first start.
func (n node) kubeletHasRun() bool {
	isRunningWithKubeconfig := n.running.Flag(kubelet.KubeconfigFlag) != ""
	return isRunningWithKubeconfig || n.disk.has(filepath.Join(n.certDir(), "kubelet.crt"))
}

func isSameConnection(a, b clientcmdv1.Cluster) bool {
	return a.Server == b.Server && a.TLSServerName == b.TLSServerName &&
		sameItems(decodeBundle(a.CertificateAuthorityData), decodeBundle(b.CertificateAuthorityData))
}

// probe returns an error unless the server verifies, and with useCertificate whether it accepts kubelet's.
func (r Runner) probe(ctx context.Context, n node, c clientcmdv1.Cluster, own issued, useCertificate bool) (accepted bool, err error) {
	if !useCertificate {
		own = issued{}
	}
	client, err := r.apiServer(n, c, own)
	if err != nil {
		return false, err
	}
	info, err := client.Reach(ctx)
	if err := cmp.Or(err, info.Unavailable); err != nil || !useCertificate {
		return false, err
	}
	return client.AcceptsCertificate(ctx)
}

// apiServer connects as kubelet would, through its proxy if its environment is known.
func (r Runner) apiServer(n node, c clientcmdv1.Cluster, own issued) (*apiserver.Client, error) {
	config := &rest.Config{Host: c.Server, TLSClientConfig: rest.TLSClientConfig{
		ServerName: c.TLSServerName,
		CAData:     c.CertificateAuthorityData,
		Insecure:   c.InsecureSkipTLSVerify,
		CertData:   own.certPEM,
		KeyData:    own.keyPEM,
	}}
	if c.ProxyURL != "" {
		proxy, err := url.Parse(c.ProxyURL)
		if err != nil {
			return nil, badinput.Errorf("the kubeconfig's proxy-url is not a URL").WithFix("correct it")
		}
		config.Proxy = http.ProxyURL(proxy)
	}
	getenv := n.base.Env.Get
	if n.base.Unknown != "" && n.running.PID == 0 {
		getenv = r.Identity.Getenv
	}
	return apiserver.New(config, apiserver.Options{Dial: r.Identity.Dial, Getenv: getenv, Log: r.Log, Timeout: probeTimeout})
}

// judgeUnverified decides what to do about a named server that failed with cause.
func (r Runner) judgeUnverified(ctx context.Context, n node, m membership, earlier, join Join, cause error) (membership, error) {
	m.verdict = unverified
	m.cause = cause
	if m.present == nil {
		return m, nil
	}
	_, errPresent := r.probe(ctx, n, *m.present, issued{}, false)
	presentAnswers := errPresent == nil
	namedByThisRun := !isSameConnection(earlier.Cluster, join.Cluster)
	// With a certificate, kubelet stays where it is whatever the bootstrap kubeconfig says.
	takesEffectAtRestart := !join.Mode.UsesCertificate()

	if r.Restart && presentAnswers && (namedByThisRun || takesEffectAtRestart) {
		return m, badinput.Errorf("this would take the node from %s, which answers, to a server that does not: %w",
			safetext.Excerpt(m.present.Server), cause).
			WithFix("check --server and --certificate-authority; nothing was changed. " +
				"To prepare for a new CA, give a file with the old one and the new")
	}
	worksNow := presentAnswers || takesEffectAtRestart && n.running.PID != 0
	if namedByThisRun && worksNow {
		m.verdict = rejected
	}
	return m, nil
}

// checkMayJoin asks the cluster, with the machine's token, for the roles that kubelet will need.
func (r Runner) checkMayJoin(ctx context.Context, n node, join Join) error {
	run, err := tokenOf(join.Stanza)
	if err != nil {
		return err
	}
	token, err := r.getToken(ctx, join, run)
	if err != nil {
		return fmt.Errorf("--rejoin has changed nothing: %w", err)
	}
	client, err := r.apiServer(n, join.Cluster, issued{})
	if err != nil {
		return err
	}
	name, err := client.WhoIs(ctx, token)
	if err != nil {
		return fmt.Errorf("--rejoin has changed nothing: %w", err)
	}

	// kubeadm has read all that it needs, and kubelet bootstraps by itself.
	access := cluster.Access{Join: join.Mode, NodeName: n.nodeName(join)}
	if join.Mode == cluster.Kubeadm {
		access.Join = cluster.Bootstrap
	}
	missing, err := client.MissingGrants(ctx, apiserver.Caller{Name: name, Token: token}, access, false)
	if err != nil {
		return fmt.Errorf("--rejoin has changed nothing: %w", err)
	}
	if len(missing) == 0 {
		return nil
	}
	var purposes []string
	for _, grant := range missing {
		purposes = append(purposes, grant.Purpose)
	}
	return badinput.Errorf("--rejoin has changed nothing: %s %w %s, because it lacks the right to %s",
		name, ErrNoRole, safetext.Excerpt(join.Cluster.Server), strings.Join(purposes, ", and to ")).
		WithFix("as an admin of that cluster, run this, and then try again; a new grant can take minutes to work:\n  " +
			rbacCommand(join, false, "--user", name))
}

// getToken runs the stanza's login in this process, with the stanza's variables.
func (r Runner) getToken(ctx context.Context, join Join, run *invocation.Token) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, run.Timeout.Value)
	defer cancel()
	client := r.Identity
	pinned := invocation.Env(join.Stanza.Env)
	client.Getenv = func(name string) string { return cmp.Or(pinned.Get(name), r.Identity.Getenv(name)) }
	token, err := run.Get(ctx, client)
	return token.Value, err
}
