//go:build e2e && linux

package vm

import (
	"regexp"
	"strings"
)

var (
	// complaint matches a failure or a warning, with the lines under it.
	complaint = regexp.MustCompile(`(?m)^(fail|warn) .*\n( .*\n)*`)
	// printedCommand matches a remedy's command, with its continuation lines.
	printedCommand = regexp.MustCompile(`(?m)^    \S(.*\\\n)*.*\n`)
)

// expectHealthy wants --strict to pass, by hand and from the manual's timer.
// A cluster has a DNS Service only in the scenarios that give kubelet its address. Elsewhere that check is skipped.
func (n *node) expectHealthy() {
	n.Helper()
	report, code := n.try("arclogin doctor --node --strict --registry " + image)
	if code != 0 || complaint.MatchString(report) || !strings.Contains(report, nodeName+" is Ready") {
		n.Fatalf("exit code %d on a healthy node:\n%s", code, report)
	}
	n.expectMetrics(n.runMonitorCommand(), metrics{"arclogin_ok": 1, "arclogin_node_ready": 1})
	n.note("healthy")
}

// awaitHealthy is for a node that has just been mended, and whose kubelet may still be starting.
func (n *node) awaitHealthy() {
	n.Helper()
	n.awaitSh(doctorPassed+".\nNot checked", "arclogin doctor --node --strict")
	n.note("mended")
}

// finding is a complaint that begins with verdict and has cause in it.
type finding struct{ verdict, cause string }

// diagnose wants exactly one complaint. It returns the remedy's commands as they were printed.
func (n *node) diagnose(verdict, cause string) (commands string) {
	n.Helper()
	complaints := n.expectComplaints(finding{verdict, cause})
	return strings.Join(printedCommand.FindAllString(complaints[0], -1), "")
}

// expectComplaints wants these and no others, and returns them as they were printed.
func (n *node) expectComplaints(wants ...finding) []string {
	n.Helper()
	report, code := n.try("arclogin doctor --node")
	complaints := complaint.FindAllString(report, -1)
	if len(complaints) != len(wants) || (code == 0) != strings.HasPrefix(wants[0].verdict, "warn") {
		n.Fatalf("want only %q; got exit code %d and:\n%s", wants, code, report)
	}
	for i, want := range wants {
		flat := strings.Join(strings.Fields(complaints[i]), " ")
		if !strings.HasPrefix(flat, want.verdict+" ") || !strings.Contains(flat, want.cause) {
			n.Fatalf("want %q; got:\n%s", want, report)
		}
		n.Log("\n" + complaints[i])
	}
	return complaints
}

// follow runs a remedy's commands, which must be there.
func (n *node) follow(commands string) {
	n.Helper()
	if commands == "" {
		n.Fatal("the remedy has no command")
	}
	n.sh(commands)
}
