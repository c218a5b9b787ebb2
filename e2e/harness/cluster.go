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

// AKSAuthentication is the AuthenticationConfiguration of an API server that, as on AKS, knows a token's
// bearer by its object ID. It gets the issuer's keys from StartCloud.
var AKSAuthentication = fmt.Sprintf(`
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
- issuer: {url: %q, discoveryURL: "https://localhost/%s/.well-known/openid-configuration", audiences: [%s]}
  claimMappings: {username: {claim: oid, prefix: ""}}
`, emulator.IssuerURL, emulator.TenantID, AKSAudience)

// StartControlPlane starts etcd and the lab's cluster, with AKSAuthentication.
func (l *Lab) StartControlPlane() { l.StartControlPlaneWith(AKSAuthentication) }

// StartControlPlaneWith starts etcd and the lab's cluster, with this AuthenticationConfiguration.
func (l *Lab) StartControlPlaneWith(authentication string) {
	l.StartStorage(authentication)
	l.StartAPIServer(l.Cluster())
}

// StartStorage starts etcd, and writes the files that all of the lab's API servers share.
func (l *Lab) StartStorage(authentication string) {
	testhost.Write(l.T, "cluster.key", string(testhost.Must(emulator.KeyPEM(ClusterKey()))(l)))
	testhost.Write(l.T, "authentication.yaml", authentication)
	testhost.Write(l.T, "audit.yaml", `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: None, userGroups: ["system:masters"]}, {level: Metadata}]
`)
	l.Start("etcd", "etcd", "--data-dir=etcd", "--listen-client-urls=http://127.0.0.1:2379",
		"--advertise-client-urls=http://127.0.0.1:2379", "--listen-peer-urls=http://127.0.0.1:2380")
}

// Cluster describes an API server and its controllers.
type Cluster struct {
	// Name is the host name in the serving certificate, and Port is on the loopback address.
	Name string
	Port int
	// Prefix begins the names of its files and logs.
	Prefix string
	// Storage is its part of etcd. With another, it is a new and empty cluster.
	Storage string
	// CA issues the serving certificate, the API server's certificate for kubelets, and the nodes' certificates.
	CA *emulator.Authority
	// OldCA, if set, is still trusted for client certificates, as in the middle of a rotation.
	OldCA *emulator.Authority
}

// Cluster returns the cluster at APIServer, whose admin has admin.conf.
func (l *Lab) Cluster() Cluster {
	return Cluster{Name: APIName, Port: 6443, Storage: "registry", CA: l.CA}
}

// Address is where the API server listens.
func (c Cluster) Address() string { return fmt.Sprint("127.0.0.1:", c.Port) }

// AdminFile is a kubeconfig with every right.
func (c Cluster) AdminFile() string { return c.Prefix + "admin.conf" }

// StartAPIServer returns once the server is ready. StartStorage comes first.
func (l *Lab) StartAPIServer(c Cluster) (stop func()) {
	write := func(name string, content []byte) (path string) {
		testhost.Write(l.T, c.Prefix+name, string(content))
		return c.Prefix + name
	}
	issue := func(subject pkix.Name) []byte {
		return emulator.CertificatePEM(testhost.Must(c.CA.Issue(subject, ClusterKey(), time.Now().Add(-time.Hour)))(l).Leaf)
	}
	clientCAs := emulator.CertificatePEM(c.CA.Certificate)
	if c.OldCA != nil {
		clientCAs = append(clientCAs, emulator.CertificatePEM(c.OldCA.Certificate)...)
	}
	ca := write("signer.crt", emulator.CertificatePEM(c.CA.Certificate))
	write("signer.key", testhost.Must(emulator.KeyPEM(c.CA.Key))(l))
	admin := write("admin.crt", issue(pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}}))
	adminUser := "{client-certificate: " + admin + ", client-key: cluster.key}"
	testhost.Write(l.T, c.AdminFile(), kubeconfig("https://"+c.Address(), ca, adminUser))

	lookups := l.issuerLookups()
	stop = l.Start(c.Prefix+"apiserver", "kube-apiserver",
		"--etcd-servers=http://127.0.0.1:2379", "--etcd-prefix=/"+c.Storage, "--watch-cache=false",
		"--etcd-compaction-interval=0", // without the cache, compaction breaks kubelet's watches in a long test
		"--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", c.Port), "--advertise-address=192.0.2.10",
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
		"--tls-cert-file="+write("server.crt", issue(pkix.Name{CommonName: c.Name})), "--tls-private-key-file=cluster.key",
		"--client-ca-file="+write("client-ca.crt", clientCAs),
		"--kubelet-client-certificate="+admin, "--kubelet-client-key=cluster.key", "--kubelet-preferred-address-types=InternalIP",
		"--service-account-issuer=https://"+c.Address(),
		"--service-account-key-file=cluster.key", "--service-account-signing-key-file=cluster.key",
		"--authentication-config=authentication.yaml", "--authorization-mode=Node,RBAC", "--enable-bootstrap-token-auth",
		"--enable-admission-plugins=NodeRestriction", "--disable-admission-plugins=ServiceAccount",
		"--audit-policy-file=audit.yaml", "--audit-log-path="+c.Prefix+"audit.log")
	l.AwaitOutput("readyz check passed", Kubectl(c.AdminFile(), "get", "--raw=/readyz?verbose")...)
	// The issuer is looked up in the background.
	l.Await("true", func() string { return fmt.Sprint(l.issuerLookups() > lookups) })
	return stop
}

func (l *Lab) issuerLookups() int { return strings.Count(l.Read("azure.log"), "openid-configuration") }

// StartControllers starts those of the lab's cluster.
func (l *Lab) StartControllers(flags ...string) (stop func()) {
	return l.StartControllersOf(l.Cluster(), flags...)
}

// StartControllersOf starts the controllers that sign certificates and watch nodes. Flags beat the defaults.
func (l *Lab) StartControllersOf(c Cluster, flags ...string) (stop func()) {
	return l.Start(c.Prefix+"controllers", append([]string{"kube-controller-manager",
		"--kubeconfig=" + c.AdminFile(), "--leader-elect=false", "--secure-port=0",
		"--controllers=csrapproving,csrsigning,nodelifecycle", "--node-monitor-period=1s", "--node-monitor-grace-period=15s",
		"--cluster-signing-cert-file=" + c.Prefix + "signer.crt", "--cluster-signing-key-file=" + c.Prefix + "signer.key",
	}, flags...)...)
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
func KubeconfigWith(user string) string { return kubeconfig(APIServer, "ca.crt", user) }

func kubeconfig(server, caFile, user string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: lab
clusters: [{name: lab, cluster: {server: %q, certificate-authority: %s}}]
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
users: [{name: lab, user: %s}]
`, server, caFile, user)
}
