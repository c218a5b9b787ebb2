//go:build e2e && linux

package vm

import (
	"crypto/tls"
	"crypto/x509"
	"strings"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/testhost"
)

// survivesARotation keeps one Node and one container through mistakes, a new CA and a new serving certificate.
func survivesARotation(n *node) {
	n.grant("--user", objectID)
	n.sh("echo KUBELET_EXTRA_ARGS=--node-labels=owner=ops >/etc/default/kubelet")
	n.runBlock(n.section(dayTwoPage, "Add labels and taints", 1)[0])
	n.awaitReady()
	n.expectLabels(keepLabel, "site=oslo", "rack=7", "owner=ops")
	n.Expect(n.field(`{range .spec.taints[*]}<{.key}={.value}:{.effect}>{end}`), "<edge=true:NoSchedule>")
	pod := n.startPod()
	before := n.identityOf(pod)

	oldCA, newCA := n.CA, n.newCA()
	n.write("/root/new-ca.crt", pemOf(newCA))
	n.expectMistakeIsHarmless("--certificate-authority new-ca.crt")
	n.expectMistakeIsHarmless("--server https://api.example:444")
	n.awaitHeartbeat()
	n.awaitReady()

	steps := n.section(dayTwoPage, "Rotate the CA", 2)
	n.restartBy(steps[0])
	n.changeCA(newCA, oldCA)
	n.awaitHeartbeat()
	n.awaitLogs(pod)

	n.changeCA(newCA, nil)
	n.restartBy(steps[1])
	n.awaitHeartbeat()
	n.awaitLogs(pod)
	n.expectCertificateFrom(newCA)
	n.expectNoChange("arclogin setup --rejoin --restart")

	n.getsAServingCertificate()
	n.awaitLogs(pod)
	if after := n.identityOf(pod); after != before {
		n.Errorf("the Node and the container were %s, and are %s", before, after)
	}
	n.expectHealthy()
}

// identityOf changes if the Node is made again, or the pod's container started again.
func (n *node) identityOf(pod string) string {
	return n.field("{.metadata.uid} ") + n.kubectl("get", "pod", pod, "--output=jsonpath={.status.containerStatuses[0].containerID}")
}

// expectMistakeIsHarmless gives a healthy node a server or a CA that does not work.
func (n *node) expectMistakeIsHarmless(flags string) {
	n.Helper()
	before := n.state()
	n.Expect(n.sh("arclogin setup "+flags), "Warning: the node has not moved")
	if output, code := n.try("arclogin setup --restart " + flags); code != 4 && code != 7 {
		n.Errorf("want a refusal of %s --restart; got exit code %d and:\n%s", flags, code, output)
	}
	n.expectState(before)
}

func (n *node) expectCertificateFrom(ca *emulator.Authority) {
	n.Helper()
	if err := n.certificate().CheckSignatureFrom(ca.Certificate); err != nil {
		n.Errorf("kubelet's certificate is not from the new CA: %v", err)
	}
}

func (n *node) getsAServingCertificate() {
	steps := n.section(dayTwoPage, "Logs, exec and serving certificates", 2)
	n.restartBy(steps[0])
	var request string
	n.poll("csr-", func() string {
		request = n.kubectl("get", "csr", "--field-selector=spec.signerName=kubernetes.io/kubelet-serving",
			"--output=jsonpath={.items[*].metadata.name}")
		return request
	})
	n.Expect(n.adminSh("REQUEST="+strings.Fields(request)[0]+"\n"+steps[1]), guestIP, "approved")

	roots := x509.NewCertPool()
	roots.AddCert(n.CA.Certificate)
	n.poll("verified", func() string {
		connection, err := tls.Dial("tcp", guestIP+":10250", &tls.Config{RootCAs: roots})
		if err != nil {
			return err.Error()
		}
		testhost.Check(n, connection.Close())
		return "verified"
	})
}
