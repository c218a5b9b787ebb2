package setup

import (
	"context"
	"fmt"
	"path/filepath"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/cluster"
	"github.com/arclogin/arclogin/internal/kubelet"
	"github.com/arclogin/arclogin/internal/safetext"
)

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

	var offered issued
	if usesOwn {
		offered = own
	}
	accepted, err := r.probe(ctx, n, join.Cluster, offered)
	switch {
	case err != nil && rejoin:
		return m, fmt.Errorf("--rejoin has changed nothing: %w", err)
	case err != nil:
		return r.judgeUnverified(ctx, n, m, earlier, join, err)
	}

	isGood := accepted && own.certificate.Subject.CommonName == cluster.NodePrefix+n.nodeName(join)
	if rejoin && !isGood {
		if err := r.checkMayJoin(ctx, n, join); err != nil {
			return m, fmt.Errorf("--rejoin has changed nothing: %w", err)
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

// judgeUnverified decides what to do about a named server that failed with cause.
func (r Runner) judgeUnverified(
	ctx context.Context, n node, m membership, earlier, join Join, cause error,
) (membership, error) {
	m.verdict = unverified
	m.cause = cause
	if m.present == nil {
		return m, nil
	}
	_, errPresent := r.probe(ctx, n, *m.present, issued{})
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
