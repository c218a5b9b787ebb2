//go:build e2e && linux

package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509/pkix"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/testhost"
)

const (
	apiServer   = "https://127.0.0.1:6443"
	aksAudience = "6dae42f8-4368-4678-94ff-3960e28e3630"
)

var objectID = emulator.SystemIdentity.ObjectID

// clusterKey signs service account tokens, and is the key of the lab's certificates.
var clusterKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key
})

// startControlPlane starts an API server that, as on AKS, knows a token's bearer by its object ID.
func (l *lab) startControlPlane() {
	testhost.Write(l.T, "ca.key", string(testhost.Must(emulator.KeyPEM(l.ca.Key))(l)))
	testhost.Write(l.T, "cluster.key", string(testhost.Must(emulator.KeyPEM(clusterKey()))(l)))
	for name, subject := range map[string]pkix.Name{
		"server.crt": {CommonName: "localhost"},
		"admin.crt":  {CommonName: "admin", Organization: []string{"system:masters"}},
	} {
		certificate := testhost.Must(l.ca.Issue(subject, clusterKey(), time.Now().Add(-time.Hour)))(l)
		testhost.Write(l.T, name, string(emulator.CertificatePEM(certificate.Leaf)))
	}
	testhost.Write(l.T, "admin.conf", kubeconfigWith("{client-certificate: admin.crt, client-key: cluster.key}"))
	testhost.Write(l.T, "authentication.yaml", fmt.Sprintf(`
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
- issuer: {url: %q, discoveryURL: "https://localhost/%s/.well-known/openid-configuration", audiences: [%s]}
  claimMappings: {username: {claim: oid, prefix: ""}}
`, emulator.IssuerURL, emulator.TenantID, aksAudience))
	testhost.Write(l.T, "audit.yaml", `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: None, userGroups: ["system:masters"]}, {level: Metadata}]
`)

	l.start("etcd", "etcd", "--data-dir=etcd", "--listen-client-urls=http://127.0.0.1:2379",
		"--advertise-client-urls=http://127.0.0.1:2379", "--listen-peer-urls=http://127.0.0.1:2380")
	l.start("apiserver", "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--watch-cache=false",
		"--bind-address=127.0.0.1", "--advertise-address="+nodeIP, "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
		"--tls-cert-file=server.crt", "--tls-private-key-file=cluster.key", "--client-ca-file=ca.crt",
		"--service-account-issuer="+apiServer, "--service-account-key-file=cluster.key", "--service-account-signing-key-file=cluster.key",
		"--authentication-config=authentication.yaml", "--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction", "--disable-admission-plugins=ServiceAccount",
		"--audit-policy-file=audit.yaml", "--audit-log-path=audit.log")
	l.awaitOutput("readyz check passed", admin("get", "--raw=/readyz?verbose")...)
	// The issuer is looked up in the background.
	l.awaitLog("azure", "openid-configuration")
}

func (l *lab) startControllers() {
	l.start("controllers", "kube-controller-manager", "--kubeconfig=admin.conf", "--leader-elect=false", "--secure-port=0",
		"--controllers=csrapproving,csrsigning,nodelifecycle", "--node-monitor-period=1s", "--node-monitor-grace-period=15s",
		"--cluster-signing-cert-file=ca.crt", "--cluster-signing-key-file=ca.key")
}

// refusals counts the requests that the API server has answered with status.
func (l *lab) refusals(status int) int {
	return strings.Count(read(l.T, "audit.log"), fmt.Sprintf(`"code":%d`, status))
}

// kubectl gives up where it would otherwise retry for minutes.
func kubectl(kubeconfig string, args ...string) []string {
	return append([]string{"timeout", "40", "kubectl", "--kubeconfig=" + kubeconfig}, args...)
}

func admin(args ...string) []string { return kubectl("admin.conf", args...) }

// kubeconfigWith returns a hand-written kubeconfig with one user.
func kubeconfigWith(user string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: lab
clusters: [{name: lab, cluster: {server: %q, certificate-authority: ca.crt}}]
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
users: [{name: lab, user: %s}]
`, apiServer, user)
}
