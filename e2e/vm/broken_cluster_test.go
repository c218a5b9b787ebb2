//go:build e2e && linux

package vm

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/arclogin/arclogin/e2e/harness"
	"github.com/arclogin/arclogin/internal/testhost"
)

const (
	ownKubeconfig = "/etc/kubernetes/kubelet.conf"
	refusingProxy = siteIP + ":3128"
	// configWithoutClientCA is an operator's, in place of setup's.
	configWithoutClientCA = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
rotateCertificates: true
clusterDomain: cluster.local
clusterDNS: [` + clusterDNS + "]\n"
)

// usabilityBreakages leave kubelet running, and most leave the node Ready.
var usabilityBreakages = []breakage{
	{
		name: "drift", harm: script("rm /etc/systemd/system/kubelet.service.d/90-arclogin.conf"),
		verdict: "warn drift", cause: "90-arclogin.conf",
	},
	{name: "runtime-stopped", harm: stopRuntime, verdict: "warn node", cause: "container runtime is down"},
	{
		name: "no-dns", harm: restarted("arclogin setup --cluster-dns="),
		verdict: "warn dns", cause: "pods have no cluster DNS",
	},
	{
		name: "other-dns", harm: restarted("arclogin setup --cluster-dns 10.0.0.10"),
		verdict: "warn dns", cause: "pods ask 10.0.0.10 for DNS, but the Service kube-dns is at " + clusterDNS,
	},
	{
		name: "stale-client-ca",
		harm: func(n *node) {
			n.write("/etc/kubernetes/arclogin-ca.crt", pemOf(n.newCA()))
			restarted("true")(n)
		},
		verdict: "warn logs", cause: "is stale",
	},
	{
		name: "no-client-ca",
		harm: func(n *node) {
			n.write(configFile, configWithoutClientCA)
			restarted("true")(n)
		},
		verdict: "warn logs", cause: "no client CA",
		mend: func(n *node, commands string) {
			n.follow(commands)
			n.awaitLogs(n.startPod())
		},
	},
	{
		name:    "open-port",
		harm:    restarted("echo KUBELET_EXTRA_ARGS=--anonymous-auth --authorization-mode=AlwaysAllow >/etc/default/kubelet"),
		verdict: "warn port", cause: "open to anyone", mend: byHand(clearExtraArgs),
	},
	{
		name: "proxy-refuses", harm: useRefusingProxy,
		verdict: "fail api-server", cause: "the proxy " + refusingProxy + " answered 403",
		mend: byHand("echo NO_PROXY=" + harness.APIName + " >>/etc/default/kubelet; systemctl restart kubelet"),
	},
	{
		name: "old-kubelet", harm: installOldKubelet, verdict: "warn version", cause: "1.29",
		mend: byHand("mv /usr/bin/kubelet.new /usr/bin/kubelet; " + clearExtraArgs),
	},

	{
		name: "wrong-ca-in-bootstrap-file",
		harm: func(n *node) {
			ca := base64.StdEncoding.EncodeToString([]byte(pemOf(n.newCA())))
			n.sh(`sed -i 's,\(certificate-authority-data: \).*,\1` + ca + `,' ` + bootstrapFile)
		},
		verdict: "warn cluster", cause: "not those in " + bootstrapFile,
	},
	{
		name: "new-ca", harm: func(n *node) { n.changeCA(n.newCA(), nil) },
		verdict: "fail api-server", cause: "the CA in " + ownKubeconfig + " is stale",
		mend: func(n *node, commands string) { n.follow(strings.Replace(commands, "=FILE", "=ca.crt", 1)) },
	},
	{
		name: "other-cluster",
		harm: func(n *node) {
			n.useCluster(n.startOtherCluster())
			n.grant("--user", objectID)
			n.addDNSService()
			n.sh("arclogin setup --server " + otherServer + " --certificate-authority ca.crt")
		},
		verdict: "warn cluster", cause: "names another, at " + otherServer,
		mend: func(n *node, commands string) {
			n.follow(commands)
			n.awaitReady()
		},
	},
	{
		name: "serving-certificate-pending",
		harm: func(n *node) {
			restarted("echo serverTLSBootstrap: true >>" + configFile)(n)
			n.poll("kubelet-serving", func() string { return n.kubectl("get", "csr") })
		},
		verdict: "warn logs", cause: "nobody has approved its request",
	},
	// This one is last, because it leaves the node with another name.
	{name: "shared-name", harm: reportAsAnotherMachine, verdict: "fail node", cause: "two machines share the node name"},
}

func stopRuntime(n *node) {
	n.sh("systemctl stop containerd")
	n.poll("container runtime is down", func() string { return n.field(`{.status.conditions[?(@.type=="Ready")].message}`) })
}

func useRefusingProxy(n *node) {
	proxy := &httptest.Server{
		Listener: testhost.Must(net.Listen("tcp", refusingProxy))(n),
		Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusForbidden)
		})},
	}
	proxy.Start()
	n.Cleanup(proxy.Close)
	n.sh("echo HTTPS_PROXY=http://" + refusingProxy + " >>/etc/default/kubelet; systemctl restart kubelet")
}

func installOldKubelet(n *node) {
	n.write("/root/kubelet", string(testhost.Must(os.ReadFile(testhost.Tool(n, "kubelet-1.29/bin/kubelet")))(n)))
	restarted("chmod +x kubelet; mv /usr/bin/kubelet /usr/bin/kubelet.new; mv kubelet /usr/bin/kubelet")(n)
}

// reportAsAnotherMachine posts a status as a second kubelet would. The two take turns, so ours is held at the other's.
func reportAsAnotherMachine(n *node) {
	n.sh("systemctl kill --kill-whom=main --signal=STOP kubelet")
	status := fmt.Sprintf(`{"status": {"nodeInfo": {"machineID": "0123456789abcdef"},
		"conditions": [{"type": "Ready", "lastHeartbeatTime": %q}]}}`, time.Now().UTC().Format(time.RFC3339))
	n.kubectl("patch", "node", nodeName, "--subresource=status", "--patch="+status)
}
