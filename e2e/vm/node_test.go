//go:build e2e && linux

package vm

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/arclogin/arclogin/e2e/harness"
	"github.com/arclogin/arclogin/internal/emulator"
)

const (
	nodeUser       = "system:node:" + nodeName
	configFile     = "/var/lib/kubelet/config.yaml"
	providerFile   = "/etc/kubernetes/credential-providers.yaml"
	bootstrapFile  = "/etc/kubernetes/bootstrap-kubelet.conf"
	keepLabel      = "kubernetes.azure.com/managed=false"
	setupCommand   = "arclogin setup --server " + server + " --certificate-authority ca.crt"
	installPackage = "dpkg -i dist/arclogin_*.deb"
)

var objectID = emulator.SystemIdentity.ObjectID

// node is one scenario's hold on the guest and the site.
type node struct {
	*harness.Lab
	site  *site
	began time.Time
	// ownDisk says that the guest is of no use to other scenarios.
	ownDisk bool
}

// newNode begins a scenario. It leaves the guest and the cluster as they are.
func (s *site) newNode(t *testing.T) *node {
	n := &node{Lab: s.For(t), site: s, began: time.Now()}
	n.signFor(year)
	t.Cleanup(func() {
		if t.Failed() && s.stopGuest != nil {
			journal, _ := n.try("systemctl --no-pager list-jobs; journalctl --no-pager --lines=20 --unit=kubelet --output=cat | cut -c-400")
			t.Logf("the end of kubelet's journal:\n%s", journal)
		}
		// After a failure the next scenario gets a new disk, so that one failure stays one.
		if t.Failed() || n.ownDisk {
			n.powerOff()
		}
	})
	return n
}

// onStockNode runs a scenario on a machine that has the package and has never joined.
// Such scenarios share a boot for as long as they pass.
func onStockNode(scenario func(*node)) func(*node) {
	return func(n *node) {
		n.reset()
		scenario(n)
	}
}

func (n *node) reset() {
	n.restoreSite()
	if n.site.stopGuest == nil {
		n.stageNode()
		n.stageMachine()
		n.stageHost()
		n.inStage("tar -C / -cf /opt/lab/stock.tar " + kubeletFiles)
		n.makeDisk()
		n.powerOn()
	}
	n.useCluster(n.site.home)
	n.sh(`systemctl stop kubelet
		cd /
		rm -rf etc/systemd/system/kubelet.service.d etc/arclogin etc/sysconfig etc/emulator.env ` + kubeletFiles + `
		tar -xf /opt/lab/stock.tar
		systemctl enable kubelet himdsd # this also reloads systemd
		systemctl restart himdsd
		systemctl start containerd
		cd
		test -e /usr/bin/arclogin || ` + installPackage)
	n.emptyCluster()
	n.note("reset")
}

// kubeletFiles are those that a scenario may change, and that the next one gets back.
const kubeletFiles = "etc/kubernetes var/lib/kubelet etc/default/kubelet usr/lib/systemd/system/kubelet.service.d"

// note shows where a long test has got to.
func (n *node) note(step string) {
	n.Helper()
	n.Logf("%s, %.0f s: %s", n.Name(), time.Since(n.began).Seconds(), step)
}

// field returns a JSONPath of the Node, or "" if there is no Node.
func (n *node) field(path string) string {
	return n.kubectl("get", "node", nodeName, "--ignore-not-found", "--output=jsonpath="+path)
}

// poll is Await for what only the cluster can tell. Each look costs a run of kubectl.
func (n *node) poll(want string, observe func() string) {
	n.Helper()
	n.Await(want, func() string {
		seen := observe()
		if !strings.Contains(seen, want) {
			time.Sleep(time.Second)
		}
		return seen
	})
}

// awaitReady waits for kubelet to register. Nothing here marks a silent node NotReady, so call
// forgetNode first if it has been Ready before.
func (n *node) awaitReady() {
	n.Helper()
	n.poll("Ready=True", func() string { return n.field(`Ready={.status.conditions[?(@.type=="Ready")].status}`) })
	n.note("Ready")
}

// forgetNode stops kubelet and deletes its Node.
func (n *node) forgetNode() {
	n.sh("systemctl stop kubelet")
	n.kubectl("delete", "node", nodeName, "--ignore-not-found")
}

func (n *node) expectLabels(labels ...string) {
	n.Helper()
	n.Expect(n.kubectl("get", "node", nodeName, "--show-labels"), labels...)
}

// runPod starts a pod from the private image, with no pull secret, and waits for want in its phase or events.
func (n *node) runPod(want string) {
	n.Helper()
	n.site.pods++
	name := fmt.Sprint("app-", n.site.pods)
	n.apply(fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: %s}
spec: {nodeName: %s, hostNetwork: true, dnsPolicy: Default, enableServiceLinks: false, terminationGracePeriodSeconds: 1,
  containers: [{name: app, image: "%s:latest", imagePullPolicy: Always}]}
`, name, nodeName, image))
	n.poll(want, func() string {
		return n.kubectl("get", "pod", name, "--output=jsonpath={.status.phase}") + n.kubectl("get", "events", "--field-selector=involvedObject.name="+name)
	})
	n.kubectl("delete", "pod", name, "--wait=false")
	n.note("pod: " + want)
}

// startPod starts a pod that stays, has the cluster's DNS and logs its own name, and returns that name.
func (n *node) startPod() string {
	n.Helper()
	n.site.pods++
	name := fmt.Sprint("app-", n.site.pods)
	n.apply(fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: %[1]s}
spec: {nodeName: %s, hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet, enableServiceLinks: false,
  terminationGracePeriodSeconds: 1, tolerations: [{operator: Exists}],
  containers: [{name: app, image: "%s:latest", command: [/busybox, sh, -c, "echo I am %[1]s; exec /busybox sleep 86400"]}]}
`, name, nodeName, image))
	n.poll("Running", func() string { return n.kubectl("get", "pod", name, "--output=jsonpath={.status.phase}") })
	n.note("pod: Running")
	return name
}

// awaitLogs waits until the API server can get a pod's log from kubelet, which may still be starting.
func (n *node) awaitLogs(pod string) {
	n.Helper()
	n.poll("I am "+pod, func() string {
		output, _ := n.Try(harness.Kubectl(n.site.inUse.AdminFile(), "logs", pod)...)
		return output
	})
	n.note("logs")
}

// readInPod returns a file as the pod sees it, by kubectl exec.
func (n *node) readInPod(pod, path string) string {
	n.Helper()
	return n.kubectl("exec", pod, "--", "/busybox", "cat", path)
}

func (n *node) expectPull() {
	n.Helper()
	n.runPod("Running")
	n.Expect(n.sh("cat /run/emulator.log"), "pull of "+repository+" by "+objectID)
}

// certificatesOf counts the certificates that the cluster has issued at user's request.
func (n *node) certificatesOf(user string) int {
	return strings.Count(n.kubectl("get", "csr", `--output=jsonpath={range .items[?(@.status.certificate)]}<{.spec.username}>{end}`), "<"+user+">")
}
