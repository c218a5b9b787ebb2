package doctor

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/cluster"
	"github.com/arclogin/arclogin/internal/safetext"
)

// checkCertificates asks whether the node's certificate works, and whether it will have one next year.
func (d Doctor) checkCertificates(ctx context.Context, c *chain, f clusterFiles) {
	var renewal Check
	c.check("certificate", func() Check {
		check := d.checkCertificate(ctx, f)
		if renewal = notNeeded("needs a certificate"); check.Status != OK {
			return check
		}
		// kubelet renews at nine tenths at the latest. If it cannot, that is the cause to report.
		cert := f.issued.certificate
		if renewal = d.checkRenewal(ctx, f); renewal.Status != Warn && time.Until(cert.NotAfter) < cert.NotAfter.Sub(cert.NotBefore)/10 {
			return warned(check.Detail+", and is overdue for renewal", "see whether its request is pending ('kubectl get csr'), and that kubelet is running with rotation on")
		}
		return check
	})
	if report := *c.report; f.issued != nil && f.issued.certificate != nil {
		report[len(report)-1].facts.CertificateExpires = f.issued.certificate.NotAfter.UTC()
	}
	c.check("renewal", func() Check { return renewal })
	if d.Node {
		c.check("bootstrap", func() Check { return d.checkBootstrap(f) })
	}
}

func (d Doctor) checkCertificate(ctx context.Context, f clusterFiles) Check {
	switch {
	case f.issued == nil && d.join(f) == cluster.Kubeadm && !d.kubelet.hasJoined:
		return failed(advice.BadInput, "kubeadm has not joined this machine yet", "join it", command("kubeadm", "join", "--discovery-file", f.token.path, "--node-name", d.kubelet.NodeName()))
	case f.issued == nil && d.kubelet.PID == 0:
		return notNeeded("kubelet has not asked for one yet")
	case f.issued == nil:
		return failed(advice.BadInput, "kubelet has no certificate yet", "if it has just got its roles, wait; if 'kubectl get csr' shows its request pending, the cluster does not approve or sign them")
	}
	cert := f.issued.certificate
	name, left := safetext.Excerpt(cert.Subject.CommonName), time.Until(cert.NotAfter)
	switch {
	case left <= 0:
		return d.needsNewCertificate(f, "the certificate of "+name+" expired "+safetext.Span(-left)+" ago")
	case d.Node && name != cluster.NodePrefix+d.kubelet.NodeName() && strings.HasPrefix(name, cluster.NodePrefix):
		return d.needsNewCertificate(f, "the certificate is for "+name+", but kubelet's name is "+d.kubelet.NodeName())
	}
	// The server is the judge of the issuer: it may trust another CA for clients than its own.
	reply, failure := f.issued.api.send(ctx, caller{}, "/api", "")
	switch {
	case failure != nil:
		return *failure
	case reply.Status == http.StatusUnauthorized:
		return d.needsNewCertificate(f, "the API server does not accept the certificate (401): it is from another CA, "+safetext.Excerpt(cert.Issuer.String()))
	}
	return passed(name + " is accepted, and expires in " + safetext.Span(left))
}

func (d Doctor) needsNewCertificate(f clusterFiles, why string) Check {
	if !d.Node {
		return failed(advice.TokenRefused, why, "kubelet must bootstrap again; 'arclogin doctor --node' says how")
	}
	// kubelet keeps a certificate that has not expired, whatever else is wrong with it.
	var commands []Command
	for _, path := range []string{f.issued.path, f.issued.config.User.ClientCertificate} {
		if path != "" && f.hasValidCertificate() {
			commands = append(commands, command("mv", path, path+".old"))
		}
	}
	if f.token != nil && f.token.verdict.Status == OK {
		return failed(advice.TokenRefused, why, "have kubelet bootstrap again", append(commands, d.restartCommand())...)
	}
	return failed(advice.TokenRefused, why+", and kubelet has no working bootstrap kubeconfig", "give it one, adding --server-id if the cluster is not AKS",
		slices.Concat(d.setupCommand(f), commands, []Command{d.restartCommand()})...)
}

func (d Doctor) checkRenewal(ctx context.Context, f clusterFiles) Check {
	if !strings.HasPrefix(f.issued.certificate.Subject.CommonName, cluster.NodePrefix) {
		return notNeeded("this is not a node's certificate")
	}
	if d.Node && !d.kubelet.config.RotateCertificates {
		return warned("rotateCertificates is off, so the node leaves the cluster when its certificate expires", "turn it on in kubelet's config, or with setup", d.setupCommand(f, "--restart")...)
	}
	r := &reviewer{api: f.issued.api}
	missing := r.missing(ctx, cluster.Access{Join: cluster.Bootstrap}, true)
	switch {
	case r.failure != nil:
		return *r.failure
	case missing != nil:
		return warned("nodes have no right to renew their certificates, so the request will stay pending", "as a cluster admin, allow it", missing...)
	}
	return passed("the node may renew its certificate")
}

func (d Doctor) checkBootstrap(f clusterFiles) Check {
	const consequence = ", so a node that is off until its certificate expires cannot get another"
	switch {
	case f.token == nil:
		return warned("kubelet has no bootstrap kubeconfig"+consequence, "give it one, adding --server-id if the cluster is not AKS", d.setupCommand(f, "--restart")...)
	case !f.token.hasStanza() && (f.token.otherCredentials != nil || f.token.isIssued()):
		return notNeeded(f.token.path + " has a credential of its own, which is not checked")
	case f.token.verdict.Status == Fail:
		return warned(f.token.verdict.Detail+consequence, f.token.verdict.Remedy, f.token.verdict.Commands...)
	}
	return passed(f.token.path + " can replace an expired certificate")
}
