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

// diagnose wants exactly one complaint, which begins with verdict and has cause in it.
// It returns the remedy's commands as they were printed.
func (n *node) diagnose(verdict, cause string) (commands string) {
	n.Helper()
	report, code := n.try("arclogin doctor --node")
	complaints := complaint.FindAllString(report, -1)
	if len(complaints) != 1 || (code == 0) != strings.HasPrefix(verdict, "warn") {
		n.Fatalf("want only %q; got exit code %d and:\n%s", verdict, code, report)
	}
	flat := strings.Join(strings.Fields(complaints[0]), " ")
	if !strings.HasPrefix(flat, verdict+" ") || !strings.Contains(flat, cause) {
		n.Fatalf("want %q and %q; got:\n%s", verdict, cause, report)
	}
	n.Log("\n" + complaints[0])
	return strings.Join(printedCommand.FindAllString(complaints[0], -1), "")
}

// follow runs a remedy's commands, which must be there.
func (n *node) follow(commands string) {
	n.Helper()
	if commands == "" {
		n.Fatal("the remedy has no command")
	}
	n.sh(commands)
}
