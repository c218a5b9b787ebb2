//go:build e2e && linux

package vm

import "strings"

// movesAndLeaves has an operator's own config, with no client CA.
func movesAndLeaves(n *node) {
	const config = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\ncgroupDriver: systemd\nmaxPods: 42\n"
	n.write(configFile, config)
	n.grant("--user", objectID)
	n.sh(setupCommand + " --restart")
	other := n.startOtherCluster()
	n.awaitReady()
	pod := n.startPod()
	n.awaitLogs(pod)

	steps := n.section(dayTwoPage, "Move to another cluster", 5)
	n.write("/root/other-ca.crt", pemOf(other.CA))
	n.useCluster(other)
	n.runBlock(steps[0])
	n.useCluster(n.site.home)
	said := n.runBlock(steps[1])
	firstLine, _, _ := strings.Cut(said, "\n")
	n.Expect(firstLine, "has not moved")
	n.Expect(said, "arclogin setup --rejoin --restart")
	// Even a kubelet that starts with these files stays where it is.
	n.sh("systemctl restart kubelet")
	n.awaitHeartbeat()
	n.awaitLogs(pod)

	n.runBlock(steps[2])
	n.restartBy(steps[3])
	n.runBlock(steps[4])
	n.useCluster(other)
	n.awaitReady()
	n.Expect(n.field("pods={.status.capacity.pods}"), "pods=42")
	pod = n.startPod()
	n.awaitLogs(pod)
	n.expectCertificateFrom(other.CA)
	n.expectHealthy()

	steps = n.section(dayTwoPage, "Change the join mode", 2)
	n.runBlock(steps[0])
	n.Expect(n.restartBy(steps[1]), "kubelet-client", "arclogin-bootstrap-")
	n.awaitHeartbeat()
	n.Expect(n.Read(other.Prefix+"audit.log"), `"impersonatedUser":{"username":"`+nodeUser)

	n.leave()
	if got := n.sh("cat " + configFile); got != config {
		n.Errorf("the operator's config has become:\n%s", got)
	}
}

// leave takes the node out by the page. Only the keys that are not for the cluster's API server may remain.
func (n *node) leave() {
	n.Helper()
	const otherKeys = "/etc/kubernetes/pki/own.key /var/lib/kubelet/pki/kubelet.key /var/lib/kubelet/pki/own-client.pem"
	before := n.sh(`install -D /var/lib/kubelet/pki/kubelet.key /etc/kubernetes/pki/own.key
		cp /var/lib/kubelet/pki/kubelet.key /var/lib/kubelet/pki/own-client.pem
		sha256sum ` + otherKeys)

	steps := n.section(dayTwoPage, "Leave", 2)
	n.Expect(n.runBlock(steps[0]), "kubectl delete node "+nodeName)
	n.runBlock(steps[1])

	n.Expect(n.sh("systemctl show --property=ActiveState kubelet"), "=inactive")
	left := n.sh(`grep -rlE 'PRIVATE KEY|client-key|get-token' /etc/kubernetes /var/lib/kubelet | sort | xargs sha256sum
		find /etc/arclogin /etc/kubernetes /var/lib/kubelet/pki \
			-name '*kubelet-client*' -o -name '*.conf*' -o -name 'setup.*' 2>/dev/null || true`)
	if left != before {
		n.Errorf("want only:\n%s\nbut the node has:\n%s", before, left)
	}
	n.note("left")
}
