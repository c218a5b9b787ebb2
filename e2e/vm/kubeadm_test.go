//go:build e2e && linux

package vm

import (
	"path/filepath"
)

// playKubeadmCluster adds what "kubeadm init" leaves in a cluster for nodes that join.
func (n *node) playKubeadmCluster() {
	n.apply(n.Read(filepath.Join(checkout, "e2e/vm/testdata/kubeadm.yaml")))
}
