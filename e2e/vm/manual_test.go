//go:build e2e && linux

package vm

import (
	"fmt"
	"strings"

	"github.com/arclogin/arclogin/e2e/harness"
)

const (
	// doctorBegan is in the first line of any report.
	doctorBegan = " source "
	// doctorPassed is in the last lines of a report without a failure.
	doctorPassed = "No check failed"
)

// joinsByHand follows the manual way, which uses both of the shipped drop-ins.
func joinsByHand(n *node) {
	n.grant("--user", objectID)
	n.delayAgent("15s")
	journal := n.kubeletJournal()
	n.sh("systemctl restart himdsd\n" + n.block(kubeconfigPage, "arclogin acr-config"))
	n.awaitReady()
	n.Expect(journal(), doctorBegan, doctorPassed)
	n.expectLabels(keepLabel)
	n.expectPull()
	n.expectHealthy()

	// The wait is only for a node that is about to bootstrap through arclogin.
	for _, c := range []struct{ state, script string }{
		{"has its certificate", "true"},
		{"has no bootstrap file", "rm /etc/kubernetes/kubelet.conf " + bootstrapFile},
		{"joins with a token", fmt.Sprintf("cat >%s <<END\n%sEND", bootstrapFile, harness.KubeconfigWith("{token: abcdef.0123456789abcdef}"))},
	} {
		n.sh("systemctl stop kubelet\n" + c.script)
		journal := n.kubeletJournal()
		n.sh("systemctl start kubelet")
		if log := journal(); !strings.Contains(log, "Started kubelet") || strings.Contains(log, doctorBegan) {
			n.Errorf("doctor held up a node that %s:\n%s", c.state, log)
		}
	}
}

// delayAgent makes the agent listen this late, from its next start.
func (n *node) delayAgent(delay string) {
	n.write("/etc/emulator.env", "FLAGS=--agent-delay="+delay+"\n")
}

// kubeletJournal returns a function that gives what kubelet's unit has logged since this call.
func (n *node) kubeletJournal() func() string {
	const cursor = "journalctl --sync; journalctl --quiet --lines=1 --output=cat --show-cursor | sed -n 's/^-- cursor: //p'"
	since := strings.TrimSpace(n.sh(cursor))
	return func() string {
		return n.sh("journalctl --sync; journalctl --unit=kubelet --output=cat --after-cursor='" + since + "'")
	}
}
