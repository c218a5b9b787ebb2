//go:build e2e && linux

package vm

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/arclogin/arclogin/internal/testhost"
)

// upgradesFrom020 joins with the files that 0.2.0's setup wrote, and hands them to today's.
func upgradesFrom020(n *node) {
	n.grant("--user", objectID)
	n.plantFilesOf020()
	n.sh("systemctl daemon-reload; systemctl start kubelet")
	n.awaitReady()
	pod := n.startPod()
	before, certificate := n.identityOf(pod), n.certificate()
	n.expectHealthy()

	n.addDNSService()
	n.restartBy("arclogin setup --cluster-dns " + clusterDNS + " --restart")
	n.awaitHeartbeat()
	n.expectClusterDNS(n.startPod())
	n.expectNoChange("arclogin setup --restart")
	n.expectHealthy()

	// A node that has joined stays in its cluster, with its authentication on.
	n.restartBy("arclogin setup --undo --restart")
	n.awaitHeartbeat()
	n.awaitLogs(pod)
	if after := n.identityOf(pod); after != before || !certificate.Equal(n.certificate()) {
		n.Errorf("kubelet has another certificate, or the Node and the container were %s, and are %s", before, after)
	}
	n.leave()
}

// plantFilesOf020 writes the files of a released node, with this cluster's CA in the place of theirs.
func (n *node) plantFilesOf020() {
	dir := filepath.Join(checkout, "testdata/released/0.2.0")
	theirs, ours, encode := n.Read(dir+"/ca.crt"), pemOf(n.CA), base64.StdEncoding.EncodeToString
	withOurCA := strings.NewReplacer(theirs, ours, encode([]byte(theirs)), encode([]byte(ours)))
	for _, file := range testhost.Must(txtar.ParseFile(dir + "/nodes/plain.txtar"))(n).Files {
		firstLine, body, _ := strings.Cut(string(file.Data), "\n")
		marker, _, isSetups := strings.Cut(firstLine, " sum=")
		if !isSetups {
			continue
		}
		// The first line has a hash of the rest, by which 0.2.0 knew that a file was not edited.
		body = withOurCA.Replace(body)
		sum := sha256.Sum256([]byte(body))
		path, mode, _ := strings.Cut(strings.TrimPrefix(file.Name, "after"), " ")
		n.write(path, fmt.Sprintf("%s sum=%x\n%s", marker, sum[:6], body))
		if mode == "-rw-------" {
			n.sh("chmod 600 " + path)
		}
	}
}

// expectClusterDNS reads the resolv.conf that kubelet gave a pod.
func (n *node) expectClusterDNS(pod string) {
	n.Helper()
	n.Expect(n.readInPod(pod, "/etc/resolv.conf"),
		"nameserver "+clusterDNS+"\n", "search default.svc.cluster.local svc.cluster.local cluster.local")
}
