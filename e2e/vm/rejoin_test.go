//go:build e2e && linux

package vm

import (
	"fmt"
	"strings"
)

const (
	// rejoinCommand is the page's, without the sudo that killat would otherwise kill.
	rejoinCommand = "arclogin setup --certificate-authority new-ca.crt --rejoin --restart"
	killed        = 137
)

// rejoinsARebuiltCluster does so once by the page, and then once more for each step at which setup can be killed.
func rejoinsARebuiltCluster(n *node) {
	n.grant("--user", objectID)
	n.sh(setupCommand + " --no-acr --node-labels site=oslo --restart")
	n.awaitReady()

	n.rebuildCluster()
	n.write("/root/new-ca.crt", pemOf(n.CA))
	steps := n.section(dayTwoPage, "Recover from a new CA or a rebuilt cluster", 2)
	n.Expect(steps[1], rejoinCommand)
	before := n.state()
	if output, code := n.try(steps[1]); code != 8 || !strings.Contains(output, "arclogin rbac") {
		n.Fatalf("want exit code 8 and the grant, for a machine without its roles; got %d and:\n%s", code, output)
	}
	n.expectState(before)
	n.sh("tar -cPf cut-off.tar " + joinFiles)

	n.runBlock(steps[0])
	n.restartBy(steps[1])
	n.expectRejoined()
	rejoined := n.filesAfterRejoin()

	var lastStep int
	for step := 1; ; step++ {
		where := n.killAndRunAgain(step, rejoined)
		if where == "" {
			break
		}
		lastStep = step
		// Here kubelet has lost one of its files, and still has the other.
		if strings.HasPrefix(where, "renaming to /etc/kubernetes/kubelet.conf.old") {
			n.expectRejoined()
		}
	}
	if lastStep < 5 {
		n.Fatalf("setup was killed at only %d steps", lastStep)
	}
	// Here all is written, and kubelet has not been restarted.
	n.killAndRunAgain(lastStep, rejoined)
	n.expectRejoined()
}

// expectRejoined wants a new Node, and deletes it for the next time.
func (n *node) expectRejoined() {
	n.Helper()
	n.awaitReady()
	n.expectLabels("site=oslo")
	n.expectCertificateFrom(n.CA)
	n.forgetNode()
}

// killAndRunAgain puts the node back as it was when it was cut off, and kills --rejoin before a step.
// The next run must leave the files that one whole run leaves. It returns "" if there is no such step.
func (n *node) killAndRunAgain(step int, want string) (where string) {
	// The old kubelet is frozen as soon as it runs, to leave the guest's one CPU to setup.
	earlier := n.sh(`systemctl stop kubelet
		rm -r ` + joinFiles + `
		tar -xPf cut-off.tar
		systemctl start kubelet
		pid=$(systemctl show --property=MainPID --value kubelet)
		until [ /proc/$pid/exe -ef /usr/bin/kubelet ]; do sleep 0.1; done
		kill -STOP $pid
		` + showStart)
	n.kubectl("delete", "node", nodeName, "--ignore-not-found")
	output, code := n.try(fmt.Sprint("/opt/lab/killat ", step, " ", rejoinCommand))
	if code == 0 {
		return ""
	}
	_, where, _ = strings.Cut(output, "killed before ")
	if code != killed || where == "" {
		n.Fatalf("exit code %d at step %d:\n%s", code, step, output)
	}
	n.note(fmt.Sprint("killed at step ", step, ", before ", strings.TrimSpace(where)))

	output = n.sh(rejoinCommand)
	if got := n.filesAfterRejoin(); got != want {
		n.Fatalf("the next run printed:\n%s\nand left:\n%s\nA whole run leaves:\n%s", output, got, want)
	}
	n.awaitStartAfter(strings.TrimSpace(earlier))
	return where
}

// filesAfterRejoin lists the joinFiles, with the hashes of those that are the same after any --rejoin.
// It leaves out what the new kubelet may be writing, and names any file that still has the old credential.
func (n *node) filesAfterRejoin() string {
	return n.sh(`find ` + joinFiles + ` -ignore_readdir_race -type f ! -name setup.json \
			! -name kubelet.conf ! -name 'kubelet-client*.pem' ! -name 'kubelet-client*.tmp' | sort | xargs sha256sum
		ls -A /etc/arclogin
		tar -dPf cut-off.tar /etc/kubernetes/kubelet.conf >/dev/null 2>&1 && echo the old kubeconfig is in use
		tar -dPf cut-off.tar ` + certificateFile + ` >/dev/null 2>&1 && echo the old certificate is in use
		true`)
}
