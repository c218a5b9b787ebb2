//go:build e2e && linux

package vm

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/arclogin/arclogin/e2e/harness"
)

// joinsByTheReadme follows the README, and then joins once more from a cold boot with a late agent.
func joinsByTheReadme(n *node) {
	n.sh("dpkg --purge arclogin")
	n.runBlocks(n.section(readme, "Join a node", 3))
	n.awaitReady()
	n.expectLabels(keepLabel)

	n.forgetNode()
	n.sh("rm -r /etc/kubernetes/kubelet.conf /var/lib/kubelet/pki")
	// The agent comes when kubelet has begun to wait for it, however long the boot takes.
	n.sh("systemctl disable himdsd")
	n.coldBoot()
	n.awaitSh("waiting for the Arc agent", "journalctl --boot --unit=kubelet --output=cat")
	n.sh("systemctl enable --now himdsd")
	n.awaitReady()
	n.expectBootstrappedAgain(1)
	n.expectPull()
	n.expectHealthy()
	n.expectStartWithoutArclogin()
}

// joinsByImpersonation has the rpm's layout, and an operator's own flags to keep.
func joinsByImpersonation(n *node) {
	n.sh(`rm /etc/default/kubelet
		sed -i s,/etc/default/,/etc/sysconfig/, /usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf
		mkdir /etc/sysconfig
		echo 'KUBELET_EXTRA_ARGS="--node-labels=site=oslo --max-pods=42"' >/etc/sysconfig/kubelet`)
	n.runBlocks(n.section(joinModesPage, "Impersonate", 2))
	n.awaitReady()
	n.expectLabels(keepLabel, "site=oslo")
	n.Expect(n.field("pods={.status.capacity.pods}"), "pods=42")
	n.expectPull()
	n.expectHealthy()
	if count := n.certificatesOf(objectID) + n.certificatesOf(nodeUser); count != 0 {
		n.Errorf("kubelet got %d certificates", count)
	}

	// By hand, with only --kubeconfig changed, the stock unit's other flag makes kubelet exit.
	n.forgetNode()
	n.sh(`printf '[Service]\nExecStart=\nExecStart=/usr/bin/kubelet %s\n' '$KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS --kubeconfig=/etc/kubernetes/arclogin.conf' \
			>/etc/systemd/system/kubelet.service.d/50-own.conf
		rm /etc/systemd/system/kubelet.service.d/90-arclogin.conf ` + providerFile + `
		systemctl daemon-reload
		systemctl start kubelet`)
	n.follow(n.diagnose("fail join", "--bootstrap-kubeconfig that is not there"))
	n.awaitHealthy()
}

// printedGrant matches the command that setup leaves for an admin.
var printedGrant = regexp.MustCompile(`(?m)^\s*(arclogin rbac (.*\\\n)*.*kubectl apply -f -)$`)

// joinsDirectly has the admin run setup's last command on another machine, which has no agent.
func joinsDirectly(n *node) {
	const setup = "arclogin setup --join direct --from /opt/lab/admin.conf"
	output := n.sh(setup + " --restart")
	grant := printedGrant.FindStringSubmatch(output)
	if grant == nil {
		n.Fatalf("no command for the admin in:\n%s", output)
	}
	n.Exec("env", "KUBECONFIG=admin.conf", "bash", "-o", "pipefail", "-c", grant[1])
	n.awaitReady()
	n.Expect(n.sh("/opt/lab/kubectl --kubeconfig=/etc/kubernetes/arclogin.conf auth whoami"), objectID)
	n.Expect(n.sh(setup+" -o json"), `"changed": false`)
	n.expectHealthy()
}

// pullsAfterATokenJoin sets up pulls alone on a node that works, and then takes arclogin off it.
func pullsAfterATokenJoin(n *node) {
	n.joinWithToken()
	n.runPod("401 Unauthorized")
	const files = "find /etc/kubernetes /etc/default/kubelet /etc/systemd/system /var/lib/kubelet/config.yaml -type f | sort | xargs sha256sum"
	before := n.sh(files)

	n.forgetNode()
	n.sh(n.block(joinModesPage, "setup --restart"))
	n.awaitReady()
	n.expectPull()
	n.expectHealthy()

	n.expectStartWithoutArclogin()
	if after := n.sh(files); after != before {
		n.Errorf("the files were:\n%s\nand are:\n%s", before, after)
	}
}

func (n *node) joinWithToken() {
	n.kubectl("create", "serviceaccount", "joiner")
	n.playKubeadmCluster() // for the right to renew
	for _, role := range []string{"system:node-bootstrapper", "system:certificates.k8s.io:certificatesigningrequests:nodeclient"} {
		n.kubectl("create", "clusterrolebinding", "joiner-"+role, "--clusterrole="+role, "--serviceaccount=default:joiner")
	}
	user := fmt.Sprintf("{token: %s}", strings.TrimSpace(n.kubectl("create", "token", "joiner")))
	n.write(bootstrapFile, strings.NewReplacer(harness.APIServer, server, "ca.crt", "/root/ca.crt").Replace(harness.KubeconfigWith(user)))
	n.write(configFile, "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\ncgroupDriver: systemd\nrotateCertificates: true\n"+
		"authentication: {x509: {clientCAFile: /root/ca.crt}}\n")
	n.sh("systemctl start kubelet")
	n.awaitReady()
}

// expectStartWithoutArclogin undoes setup and removes the package, and then starts kubelet afresh.
func (n *node) expectStartWithoutArclogin() {
	n.Helper()
	n.sh(n.block(setupPage, "--undo") + "test ! -e /usr/lib/arclogin")
	n.forgetNode()
	n.sh("systemctl start kubelet")
	n.awaitReady()
}

// joinsByTheFirstNodePage runs every block of the tutorial, in order.
func joinsByTheFirstNodePage(n *node) {
	n.addDNSService()
	n.sh("dpkg --purge arclogin")
	n.runBlocks(codeBlocks(n.Read(filepath.Join(checkout, firstNodePage))))
	n.awaitReady()
}
