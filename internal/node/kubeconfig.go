package node

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
)

// NewKubeconfig returns a kubeconfig for server with the CA in caFile embedded.
func NewKubeconfig(ctx context.Context, server, caFile string) (*credential.Kubeconfig, error) {
	// Without TLS, client-go does not run the plugin at all.
	if u, err := url.Parse(server); err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil {
		return nil, input.Errorf("--server is not an https:// URL").WithFix("give the API server as https://HOST[:PORT]")
	}
	data, err := input.ReadFile(ctx, caFile)
	if err != nil {
		return nil, err
	}
	bundle := certificatesIn(data)
	if bundle == nil {
		return nil, input.Errorf("%s holds no certificate, or a damaged one", safetext.Line(caFile)).WithFix("give the cluster's CA as PEM or DER; certificate-authority-data must be decoded with 'base64 -d'")
	}
	return credential.NewKubeconfig(clientcmdv1.Cluster{Server: server, CertificateAuthorityData: bundle}), nil
}

// certificatesIn returns the certificates as PEM, and never a key that lies beside them.
func certificatesIn(data []byte) (bundle []byte) {
	const kind = "CERTIFICATE"
	if _, err := x509.ParseCertificate(data); err == nil {
		return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})
	}
	text, _ := input.Text("", data)
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != kind {
			continue
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return nil
		}
		bundle = append(bundle, pem.EncodeToMemory(block)...)
	}
	return bundle
}

// LoadKubeconfig reads the kubeconfig at path, to be written to destination. Unless that is
// in the same directory, relative paths are made absolute so that they still resolve.
func LoadKubeconfig(ctx context.Context, path, contextName, destination string, notify func(string)) (*credential.Kubeconfig, error) {
	data, err := input.ReadFile(ctx, path)
	if err != nil {
		return nil, err
	}
	config, err := credential.ParseKubeconfig(path, data, contextName)
	if err != nil {
		return nil, err
	}
	if input.HasShadowedParts(data) {
		return nil, input.Errorf("%s has a second document or repeats a key, and rewriting it would lose one", safetext.Line(path)).
			WithFix("merge the parts first; 'kubectl config view --flatten' merges the files in KUBECONFIG")
	}
	if strings.HasPrefix(config.Cluster.Server, "http://") {
		notify("warning: the server is http://, and without TLS client-go never runs the plugin")
	}
	text, _ := input.Text(path, data)
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			notify("the comments in " + path + " are not carried over")
			break
		}
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	// A pipe has no directory to be relative to.
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && (destination == "" || !input.SameFile(dir, filepath.Dir(destination))) {
		config.ResolvePaths(dir)
	}
	return config, nil
}
