//go:build e2e && linux

package vm

import (
	"path/filepath"
	"time"
)

// playKubeadmCluster adds what "kubeadm init" leaves in a cluster for nodes that join.
func (n *node) playKubeadmCluster() {
	n.apply(n.Read(filepath.Join(checkout, "e2e/vm/testdata/kubeadm.yaml")))
}

// joinsWithKubeadm also replaces an expired certificate, though kubeadm deletes its bootstrap kubeconfig.
func joinsWithKubeadm(n *node) {
	n.sh(setupCommand + " --join kubeadm")
	n.grant("--user", objectID)
	n.follow(n.diagnose("fail authorization", "lacks a role to join by kubeadm"))
	n.diagnose("fail certificate", "kubeadm join --discovery-file")

	// The page's commands must do without those grants.
	n.emptyCluster()
	n.playKubeadmCluster()
	n.runBlocks(n.section(joinModesPage, "kubeadm", 2))
	n.awaitReady()
	n.expectPull()
	n.expectHealthy()

	n.forgetNode()
	n.plantCertificate(n.CA, nodeUser, time.Now().AddDate(0, 0, -3))
	n.sh("systemctl start kubelet")
	n.awaitReady()
	n.expectBootstrappedAgain(1)

	n.expectStartWithoutArclogin()
}
