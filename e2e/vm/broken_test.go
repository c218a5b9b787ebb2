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
	// mend is for a remedy that is advice, or needs more than its commands. If it is nil, those must do.
	mend func(n *node, commands string)
}

const clearExtraArgs = "echo KUBELET_EXTRA_ARGS= >/etc/default/kubelet; systemctl restart kubelet"

func byHand(text string) func(*node, string) { return func(n *node, _ string) { n.sh(text) } }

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
Environment="KUBELET_EXTRA_ARGS=--image-credential-provider-config=/etc/kubernetes/credential-providers.yaml` +
	` --image-credential-provider-bin-dir=/usr/lib/arclogin/providers"
`

// breakages keep kubelet from running, from pulling or from staying in the cluster.
var breakages = []breakage{
	{name: "stopped", harm: script("systemctl stop kubelet"), verdict: "fail running", cause: "kubelet is stopped"},
	{name: "disabled", harm: script("systemctl disable kubelet"), verdict: "warn running", cause: "next boot"},
	{
		name: "crashing", harm: crashed("echo KUBELET_EXTRA_ARGS=--unheard-of >/etc/default/kubelet"),
		verdict: "fail running", cause: "unknown flag: --unheard-of", mend: byHand(clearExtraArgs),
	},
	{
		name:    "crashing-with-a-long-error",
		harm:    crashed("echo KUBELET_EXTRA_ARGS=--node-labels=node-role.kubernetes.io/edge=yes >/etc/default/kubelet"),
		verdict: "fail running", cause: "must begin with an allowed prefix", mend: byHand(clearExtraArgs),
	},
	{
		name: "program-gone",
		harm: func(n *node) {
			report, _ := n.try("mv /usr/bin/kubelet /usr/bin/set-aside; arclogin doctor --node")
			n.Expect(report, "/usr/bin/set-aside, from process")
			n.try("systemctl restart kubelet")
		},
		verdict: "fail kubelet", cause: "starts /usr/bin/kubelet, which is not there",
		mend: byHand("mv /usr/bin/set-aside /usr/bin/kubelet; systemctl restart kubelet"),
	},
	{name: "no-config", harm: crashed("rm " + configFile), verdict: "fail files", cause: "config is missing"},
	{
		name: "agent-stopped", harm: script("systemctl stop himdsd"),
		verdict: "fail agent", cause: "systemctl start himdsd", mend: byHand("systemctl start himdsd"),
	},

	{
		name: "provider-flags-lost",
		harm: func(n *node) {
			n.write("/etc/systemd/system/kubelet.service.d/20-arclogin-acr.conf", firstDropIn)
			restarted("arclogin setup --undo\n" + setupWithDNS + " --no-acr\narclogin acr-config --out " + providerFile)(n)
		},
		verdict: "fail image-config", cause: "flags never reach kubelet",
	},
	{
		name: "provider-config-gone", harm: crashed("rm " + providerFile),
		verdict: "fail image-config", cause: providerFile,
	},
	{
		name: "provider-config-junk", harm: script("echo junk >" + providerFile),
		verdict: "fail image-config", cause: providerFile,
	},

	{
		name: "certificate-expired",
		harm: func(n *node) {
			n.sh("systemctl stop kubelet")
			n.plantCertificate(n.CA, nodeUser, time.Now().AddDate(0, 0, -5))
		},
		verdict: "fail certificate", cause: "expired 3 days ago",
	},
	{
		name:    "certificate-near-its-end",
		harm:    func(n *node) { n.plantCertificate(n.CA, nodeUser, time.Now().Add(-47*time.Hour)) },
		verdict: "warn certificate", cause: "overdue for renewal", mend: byHand("systemctl restart kubelet"),
	},
	{
		name: "certificate-of-another-ca", harm: func(n *node) {
			n.plantCertificate(testhost.Must(emulator.NewAuthority())(n), nodeUser, time.Now().Add(-time.Hour))
		},
		verdict: "fail certificate", cause: "from another CA",
	},
	{
		name:    "certificate-of-another-node",
		harm:    func(n *node) { n.plantCertificate(n.CA, "system:node:edge-02", time.Now().Add(-time.Hour)) },
		verdict: "fail certificate", cause: "is for system:node:edge-02",
	},
	{
		name: "certificate-empty", harm: crashed("true >" + certificateFile),
		verdict: "fail kubeconfig", cause: "is empty",
	},
	{
		name: "rotation-off", harm: restarted("sed -i /rotateCertificates/d " + configFile),
		verdict: "warn renewal", cause: "rotateCertificates is off",
	},
	{
		name: "no-right-to-renew", harm: asAdmin("delete", "clusterrolebinding", "arclogin-renew"),
		verdict: "warn renewal", cause: "no right to renew",
	},
	{
		name: "no-bootstrap-file", harm: script("rm " + bootstrapFile),
		verdict: "warn bootstrap", cause: "no bootstrap kubeconfig",
	},
	{
		name: "no-right-to-bootstrap", harm: asAdmin("delete", "clusterrolebinding", "arclogin-bootstrap-"+objectID),
		verdict: "warn authorization", cause: "could not replace an expired certificate",
	},
	{
		name: "no-label", harm: asAdmin("label", "node", nodeName, "kubernetes.azure.com/managed-"),
		verdict: "warn node", cause: "AKS deletes",
	},
}

const setupWithDNS = setupCommand + " --cluster-dns " + clusterDNS

// isMendedByDoctor joins by bootstrap, and then breaks and mends that node in turn.
func isMendedByDoctor(all []breakage) func(*node) {
	return func(n *node) {
		healthy := false
		for _, b := range all {
			n.Run(b.name, func(t *testing.T) {
				n := n.site.newNode(t)
				if !healthy {
					n.reset()
					n.addDNSService()
					n.grant("--user", objectID)
					n.sh(setupWithDNS + " --restart")
					n.awaitHealthy()
				}
				healthy = false
				b.harm(n)
				commands := n.diagnose(b.verdict, b.cause)
				if b.mend == nil {
					n.follow(commands)
				} else {
					b.mend(n, commands)
				}
				n.awaitHealthy()
				healthy = true
			})
		}
	}
}
