//go:build e2e && linux

package harness

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509/pkix"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/testhost"
)

// The control plane.
const (
	APIAddress = "127.0.0.1:6443"
	APIServer  = "https://" + APIAddress
	// APIName is also in the API server's certificate. It is the name that the docs use.
	APIName     = "api.example"
	AKSAudience = "6dae42f8-4368-4678-94ff-3960e28e3630"
)

// ClusterKey signs service account tokens, and is the key of the lab's certificates.
var ClusterKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key
})

// StartCloud starts Entra and ACR on port 443, with their log in azure.log.
func (l *Lab) StartCloud(options emulator.Options) *emulator.Emulator {
	options.Log = testhost.Must(os.Create("azure.log"))(l)
	azure := testhost.Must(emulator.New(options))(l)
	testhost.Must(azure.ServeCloud("127.0.0.1:443", l.CA))(l)
	return azure
}

// StartControlPlane starts an API server that, as on AKS, knows a token's bearer by its object ID.
// It gets the issuer's keys from StartCloud.
func (l *Lab) StartControlPlane() {
	l.StartControlPlaneWith(fmt.Sprintf(`
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
- issuer: {url: %q, discoveryURL: "https://localhost/%s/.well-known/openid-configuration", audiences: [%s]}
  claimMappings: {username: {claim: oid, prefix: ""}}
`, emulator.IssuerURL, emulator.TenantID, AKSAudience))
}

// StartControlPlaneWith starts an API server with this AuthenticationConfiguration, in authentication.yaml.
func (l *Lab) StartControlPlaneWith(authentication string) {
	testhost.Write(l.T, "ca.key", string(testhost.Must(emulator.KeyPEM(l.CA.Key))(l)))
	testhost.Write(l.T, "cluster.key", string(testhost.Must(emulator.KeyPEM(ClusterKey()))(l)))
	for name, subject := range map[string]pkix.Name{
		"server.crt": {CommonName: APIName},
		"admin.crt":  {CommonName: "admin", Organization: []string{"system:masters"}},
	} {
		certificate := testhost.Must(l.CA.Issue(subject, ClusterKey(), time.Now().Add(-time.Hour)))(l)
		testhost.Write(l.T, name, string(emulator.CertificatePEM(certificate.Leaf)))
	}
	testhost.Write(l.T, "admin.conf", KubeconfigWith("{client-certificate: admin.crt, client-key: cluster.key}"))
	testhost.Write(l.T, "authentication.yaml", authentication)
	testhost.Write(l.T, "audit.yaml", `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: None, userGroups: ["system:masters"]}, {level: Metadata}]
`)

	l.Start("etcd", "etcd", "--data-dir=etcd", "--listen-client-urls=http://127.0.0.1:2379",
		"--advertise-client-urls=http://127.0.0.1:2379", "--listen-peer-urls=http://127.0.0.1:2380")
	l.Start("apiserver", "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--watch-cache=false",
		"--etcd-compaction-interval=0", // without the cache, compaction breaks kubelet's watches in a long test
		"--bind-address=127.0.0.1", "--advertise-address=192.0.2.10", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
		"--tls-cert-file=server.crt", "--tls-private-key-file=cluster.key", "--client-ca-file=ca.crt",
		"--service-account-issuer="+APIServer, "--service-account-key-file=cluster.key", "--service-account-signing-key-file=cluster.key",
		"--authentication-config=authentication.yaml", "--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction", "--disable-admission-plugins=ServiceAccount",
		"--audit-policy-file=audit.yaml", "--audit-log-path=audit.log")
	l.AwaitOutput("readyz check passed", Admin("get", "--raw=/readyz?verbose")...)
	// The issuer is looked up in the background.
	l.AwaitLog("azure", "openid-configuration")
}

// StartControllers starts the controllers that sign certificates and watch nodes. Flags beat the defaults.
func (l *Lab) StartControllers(flags ...string) (stop func()) {
	return l.Start("controllers", append([]string{"kube-controller-manager", "--kubeconfig=admin.conf", "--leader-elect=false", "--secure-port=0",
		"--controllers=csrapproving,csrsigning,nodelifecycle", "--node-monitor-period=1s", "--node-monitor-grace-period=15s",
		"--cluster-signing-cert-file=ca.crt", "--cluster-signing-key-file=ca.key"}, flags...)...)
}

// Refusals counts the requests that the API server has answered with status.
func (l *Lab) Refusals(status int) int {
	return strings.Count(l.Read("audit.log"), fmt.Sprintf(`"code":%d`, status))
}

// Kubectl gives up where it would otherwise retry for minutes.
func Kubectl(kubeconfig string, args ...string) []string {
	return append([]string{"timeout", "40", "kubectl", "--kubeconfig=" + kubeconfig}, args...)
}

// Admin returns a kubectl command line with every right.
func Admin(args ...string) []string { return Kubectl("admin.conf", args...) }

// KubeconfigWith returns a hand-written kubeconfig with one user.
func KubeconfigWith(user string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: lab
clusters: [{name: lab, cluster: {server: %q, certificate-authority: ca.crt}}]
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
users: [{name: lab, user: %s}]
`, APIServer, user)
}
