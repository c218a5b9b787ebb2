//go:build e2e && linux

package vm

import (
	"testing"
	"time"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/testhost"
)

// breakage is one way to break a node that has joined by bootstrap, and what doctor must say of it.
type breakage struct {
	name           string
	harm           func(*node)
	verdict, cause string
	// byHand mends the node where the remedy is advice. Otherwise the remedy's commands must.
	byHand string
}

func script(text string) func(*node) { return func(n *node) { n.sh(text) } }

func asAdmin(args ...string) func(*node) { return func(n *node) { n.kubectl(args...) } }

// restarted does harm that shows once kubelet has started again.
func restarted(text string) func(*node) {
	return func(n *node) {
		n.forgetNode()
		n.sh(text + "\nsystemctl start kubelet")
		n.awaitReady()
	}
}

// crashed does harm that makes kubelet exit.
func crashed(text string) func(*node) {
	return func(n *node) {
		n.sh(text + "\nsystemctl restart kubelet")
		n.awaitSh("auto-restart", "systemctl show --property=SubState kubelet")
	}
}

// firstDropIn is the provider drop-in of the first release, which the deb's environment file beats.
const firstDropIn = `[Service]
Environment="KUBELET_EXTRA_ARGS=--image-credential-provider-config=/etc/kubernetes/credential-providers.yaml --image-credential-provider-bin-dir=/usr/lib/arclogin/providers"
`

var breakages = []breakage{
	{name: "stopped", harm: script("systemctl stop kubelet"), verdict: "fail running", cause: "kubelet is stopped"},
	{name: "disabled", harm: script("systemctl disable kubelet"), verdict: "warn running", cause: "next boot"},
	{
		name: "crashing", harm: crashed("echo KUBELET_EXTRA_ARGS=--unheard-of >/etc/default/kubelet"),
		verdict: "fail running", cause: "unknown flag: --unheard-of",
		byHand: "echo KUBELET_EXTRA_ARGS= >/etc/default/kubelet; systemctl restart kubelet",
	},
	{name: "no-config", harm: crashed("rm " + configFile), verdict: "fail files", cause: "config is missing"},
	{
		name: "agent-stopped", harm: script("systemctl stop himdsd"),
		verdict: "fail agent", cause: "systemctl start himdsd", byHand: "systemctl start himdsd",
	},

	{
		name: "provider-flags-lost",
		harm: func(n *node) {
			n.write("/etc/systemd/system/kubelet.service.d/20-arclogin-acr.conf", firstDropIn)
			restarted("arclogin setup --undo\n" + setupCommand + " --no-acr\narclogin acr-config --out " + providerFile)(n)
		},
		verdict: "fail image-config", cause: "flags never reach kubelet",
	},
	{name: "provider-config-gone", harm: crashed("rm " + providerFile), verdict: "fail image-config", cause: providerFile},
	{name: "provider-config-junk", harm: script("echo junk >" + providerFile), verdict: "fail image-config", cause: providerFile},

	{
		name: "certificate-expired",
		harm: func(n *node) {
			n.sh("systemctl stop kubelet")
			n.plantCertificate(n.CA, nodeUser, time.Now().AddDate(0, 0, -5))
		},
		verdict: "fail certificate", cause: "expired 3 days ago",
	},
	{
		name: "certificate-near-its-end", harm: func(n *node) { n.plantCertificate(n.CA, nodeUser, time.Now().Add(-47*time.Hour)) },
		verdict: "warn certificate", cause: "overdue for renewal", byHand: "systemctl restart kubelet",
	},
	{
		name: "certificate-of-another-ca", harm: func(n *node) {
			n.plantCertificate(testhost.Must(emulator.NewAuthority())(n), nodeUser, time.Now().Add(-time.Hour))
		},
		verdict: "fail certificate", cause: "from another CA",
	},
	{
		name: "certificate-of-another-node", harm: func(n *node) { n.plantCertificate(n.CA, "system:node:edge-02", time.Now().Add(-time.Hour)) },
		verdict: "fail certificate", cause: "is for system:node:edge-02",
	},
	{
		name: "rotation-off", harm: restarted("sed -i /rotateCertificates/d " + configFile),
		verdict: "warn renewal", cause: "rotateCertificates is off",
	},
	{name: "no-right-to-renew", harm: asAdmin("delete", "clusterrolebinding", "arclogin-renew"), verdict: "warn renewal", cause: "no right to renew"},
	{name: "no-bootstrap-file", harm: script("rm " + bootstrapFile), verdict: "warn bootstrap", cause: "no bootstrap kubeconfig"},
	{
		name: "no-right-to-bootstrap", harm: asAdmin("delete", "clusterrolebinding", "arclogin-bootstrap-"+objectID),
		verdict: "warn authorization", cause: "could not replace an expired certificate",
	},
	{name: "no-label", harm: asAdmin("label", "node", nodeName, "kubernetes.azure.com/managed-"), verdict: "warn node", cause: "AKS deletes"},
}

// isMendedByDoctor joins by the page's first block, and then breaks and mends that node in turn.
func isMendedByDoctor(n *node) {
	healthy := false
	for _, b := range breakages {
		n.Run(b.name, func(t *testing.T) {
			n := n.site.newNode(t)
			if !healthy {
				n.reset()
				n.sh(n.block(joinPage, "arclogin setup"))
				n.awaitHealthy()
			}
			healthy = false
			b.harm(n)
			if commands := n.diagnose(b.verdict, b.cause); b.byHand == "" {
				n.follow(commands)
			} else {
				n.sh(b.byHand)
			}
			n.awaitHealthy()
			healthy = true
		})
	}
}
