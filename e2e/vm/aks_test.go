//go:build e2e && linux

package vm

import "fmt"

// joinsAKSByName never has a CA file: the emulator's Resource Manager tells it of the site's cluster.
func joinsAKSByName(n *node) {
	n.write("/etc/emulator.env", "FLAGS=--cluster-file=/var/lib/emulator/cluster.json\n")
	n.write("/var/lib/emulator/cluster.json",
		fmt.Sprintf(`{"server": %q, "caFile": "/var/lib/emulator/cluster.crt", "dnsServiceIP": %q}`, server, clusterDNS))
	const onlyAzureHasTheCA = "mv /root/ca.crt /var/lib/emulator/cluster.crt"
	n.sh(onlyAzureHasTheCA + "; systemctl restart himdsd")
	n.addDNSService()

	n.Expect(n.runBlock(n.block(aksPage, "arclogin -o claims")), objectID)
	n.runBlock(n.block(aksPage, "arclogin rbac"))
	n.runBlock(n.block(aksPage, "--cluster /subscriptions"))
	n.awaitReady()
	n.expectLabels(keepLabel)
	pod := n.startPod()
	n.expectClusterDNS(pod)
	before := n.identityOf(pod)

	// As "az aks rotate-certs" does.
	n.changeCA(n.newCA(), nil)
	n.sh(onlyAzureHasTheCA)
	n.restartBy(n.block(aksPage, "--rejoin"))
	n.awaitHeartbeat()
	n.awaitLogs(pod)
	n.expectCertificateFrom(n.CA)
	if after := n.identityOf(pod); after != before {
		n.Errorf("the Node and the container were %s, and are %s", before, after)
	}
	if report := n.runBlock(n.block(aksPage, "arclogin doctor")); complaint.MatchString(report) {
		n.Errorf("doctor complains of a healthy node:\n%s", report)
	}
}
