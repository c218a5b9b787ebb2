//go:build e2e && linux

package vm

import (
	"fmt"
	"strings"
)

const (
	// joinFiles hold all that ties the node to a cluster.
	joinFiles = "/etc/kubernetes /etc/arclogin /etc/systemd/system/kubelet.service.d /var/lib/kubelet/pki " + configFile
	// showStart prints what tells one start of kubelet from another.
	showStart = "systemctl show --property=InvocationID --value kubelet"
)

// state lists kubelet's present start, and the hash of each of the joinFiles.
func (n *node) state() string {
	return n.sh(showStart + "; find " + joinFiles + " -xtype f | sort | xargs sha256sum")
}

func (n *node) expectState(want string) {
	n.Helper()
	if got := n.state(); got != want {
		n.Fatalf("the node was:\n%s\nand is:\n%s", want, got)
	}
}

// expectNoChange runs a setup that must write nothing, restart nothing, and say so.
func (n *node) expectNoChange(setup string) {
	n.Helper()
	before := n.state()
	n.Expect(n.sh(setup+" -o json"), `"changed": false`)
	n.expectState(before)
}

// restartBy runs a script that must restart kubelet and say so. It returns once the earlier kubelet is gone.
func (n *node) restartBy(script string) string {
	n.Helper()
	earlier := strings.TrimSpace(n.sh(showStart))
	output := n.sh(script)
	n.Expect(output, "Restarted kubelet")
	n.awaitStartAfter(earlier)
	n.note("restarted")
	return output
}

func (n *node) awaitStartAfter(earlier string) {
	n.Helper()
	n.awaitSh("started again", fmt.Sprintf(`now=$(%s); test -n "$now"; test "$now" != %q; echo started again`, showStart, earlier))
}

// awaitHeartbeat waits for kubelet to renew its Lease, which shows that the cluster accepts it now.
func (n *node) awaitHeartbeat() {
	n.Helper()
	renewed := func() string {
		return n.kubectl("get", "lease", nodeName, "--namespace=kube-node-lease",
			"--ignore-not-found", "--output=jsonpath={.spec.renewTime}")
	}
	earlier := renewed()
	n.poll("true", func() string { return fmt.Sprint(renewed() != earlier) })
	n.note("heartbeat")
}
