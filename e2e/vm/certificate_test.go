//go:build e2e && linux

package vm

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"time"

	"github.com/arclogin/arclogin/e2e/harness"
	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/testhost"
)

const certificateFile = "/var/lib/kubelet/pki/kubelet-client-current.pem"

// outlivesItsCertificate has the real signer issue certificates that end during the test.
func outlivesItsCertificate(n *node) {
	// The signer backdates by five minutes, so kubelet renews one of these within 40 s.
	n.signFor(75 * time.Second)
	n.sh("arclogin rbac | kubectl apply -f -\n" + setupCommand + " --restart")
	n.awaitReady()

	n.poll("true", func() string { return fmt.Sprint(n.certificatesOf(nodeUser) > 0) })
	n.note("renewed")

	n.forgetNode()
	last, bootstraps := n.certificate(), n.certificatesOf(objectID)
	n.signFor(year)
	time.Sleep(time.Until(last.NotAfter) + 2*time.Second)
	n.note("expired")
	n.sh("systemctl start kubelet")
	n.awaitReady()
	n.expectBootstrappedAgain(bootstraps)
	n.expectHealthy()
}

// expectBootstrappedAgain checks that the machine's identity has bought one more certificate, a lasting one.
func (n *node) expectBootstrappedAgain(before int) {
	n.Helper()
	if count, ends := n.certificatesOf(objectID), n.certificate().NotAfter; count <= before || time.Until(ends) < year/2 {
		n.Fatalf("the machine has had %d certificates after %d, and kubelet's ends at %s", count, before, ends)
	}
}

// certificate returns kubelet's client certificate.
func (n *node) certificate() *x509.Certificate {
	n.Helper()
	both := []byte(n.sh("cat " + certificateFile))
	return testhost.Must(tls.X509KeyPair(both, both))(n).Leaf
}

// plantCertificate replaces kubelet's client certificate with one that lasts two days from validFrom.
func (n *node) plantCertificate(ca *emulator.Authority, user string, validFrom time.Time) {
	issued := testhost.Must(ca.Issue(pkix.Name{CommonName: user, Organization: []string{"system:nodes"}}, harness.ClusterKey(), validFrom))(n)
	n.write(certificateFile, string(emulator.CertificatePEM(issued.Leaf))+string(testhost.Must(emulator.KeyPEM(issued.PrivateKey))(n)))
}
