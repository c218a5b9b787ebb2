// Package kubeconfig builds and converts the kubeconfigs that run arclogin.
package kubeconfig

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/document"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/outfile"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Request describes a kubeconfig to write: a new one for Server, or else From converted.
type Request struct {
	Server, CAFile string
	From, Context  string
	Stanza
}

// Write writes the kubeconfig to out, or if that is stdout returns it.
func (k Request) Write(ctx context.Context, out string) (stdout []byte, err error) {
	build := sync.OnceValues(func() ([]byte, error) {
		config, err := k.open(ctx, out)
		if err != nil {
			return nil, err
		}
		return k.Marshal(ctx, config)
	})
	// A file that is converted in place is read under the lock. Other input is checked before anything is touched.
	if !safefile.Exists(k.From) || safefile.Resolve(k.From) != safefile.Resolve(out) {
		if _, err := build(); err != nil {
			return nil, err
		}
	}
	return outfile.Update(ctx, out, k.Client.Notify, func(old []byte) ([]byte, bool, error) {
		content, err := build()
		return content, err == nil && kubeconfigLoses(old, content, k.Context), err
	})
}

func (k Request) open(ctx context.Context, out string) (*credential.Kubeconfig, error) {
	if k.From == "" {
		cluster, err := newCluster(ctx, k.Server, k.CAFile)
		return credential.NewKubeconfig(cluster), err
	}
	data, err := safefile.ReadFile(ctx, k.From, safefile.MaxLargeSize)
	if err != nil {
		return nil, err
	}
	if err := document.CheckUnambiguous(k.From, data); err != nil {
		return nil, err
	}
	config, err := credential.ParseKubeconfig(k.From, data, k.Context)
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(strings.ToLower(config.Cluster.Server), "https://") {
		k.Client.Notify("warning: the server is not https://, and without TLS client-go never runs the plugin")
	}
	if ca := config.Cluster.CertificateAuthorityData; len(ca) > 0 && !x509.NewCertPool().AppendCertsFromPEM(ca) {
		k.Client.Notify("warning: the cluster's certificate-authority-data holds no PEM certificate, so no connection can be made")
	}
	if same, _ := config.Marshal(); document.LosesComments(data, same) {
		k.Client.Notify("the comments in " + k.From + " are not carried over")
	}
	if dir := directoryOf(k.From); dir != "" && (outfile.IsStdout(out) || !safefile.SameFile(dir, filepath.Dir(out))) {
		config.ResolvePaths(dir)
	}
	return config, nil
}

// directoryOf returns what a file's relative paths start from, or "" for stdin or a pipe.
func directoryOf(path string) string {
	dir, _ := filepath.Abs(filepath.Dir(path))
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || dir == "/dev" || filepath.Base(dir) == "fd" && (dir == "/dev/fd" || strings.HasPrefix(dir, "/proc/")) {
		return ""
	}
	return dir
}

// Marshal gives config's user the stanza, and returns a file that client-go accepts.
func (k Request) Marshal(ctx context.Context, config *credential.Kubeconfig) ([]byte, error) {
	if err := k.Apply(ctx, config); err != nil {
		return nil, err
	}
	content, err := config.Marshal()
	if err != nil {
		return nil, err
	}
	loaded, err := clientcmd.Load(content)
	if err == nil {
		name := cmp.Or(k.Context, loaded.CurrentContext)
		// The files that it names need not exist yet, in an image build.
		cluster := loaded.Clusters[loaded.Contexts[name].Cluster]
		if cluster.CertificateAuthority != "" {
			cluster.CertificateAuthority = os.DevNull
		}
		var connection *rest.Config
		if connection, err = clientcmd.NewNonInteractiveClientConfig(*loaded, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig(); err == nil && connection.Insecure {
			_, err = rest.TLSConfigFor(connection)
		}
	}
	if err != nil {
		return nil, badinput.Errorf("client-go would reject the result: %s", ClientGoMessage(err)).WithFix("correct that in " + safetext.Path(k.From))
	}
	if len(content) > safefile.MaxLargeSize {
		return nil, badinput.Errorf("the result would be larger than 8 MiB").WithFix("split " + safetext.Path(k.From))
	}
	// client-go also takes a server with no scheme, or with a user.
	address := regexp.MustCompile(`(?i)^(https?://)?([^/]*@)?`).ReplaceAllString(config.Cluster.Server, "https://")
	return content, invocation.CheckURL("the server in "+safetext.Path(k.From), address, "https")
}

// ClientGoMessage makes an error of client-go's safe to show: some quote whole entries, or a proxy's password.
func ClientGoMessage(err error) string {
	message := err.Error()
	for _, quotesFrom := range []string{" in list", "'proxy-url'", " in '"} {
		if at := strings.Index(message, quotesFrom); at >= 0 {
			message = message[:at+len(quotesFrom)]
		}
	}
	return safetext.Excerpt(strings.TrimSuffix(message, " in '"))
}

// kubeconfigLoses reports whether old has anything that content lacks, besides what arclogin writes.
func kubeconfigLoses(old, content []byte, contextName string) bool {
	if len(old) == 0 || bytes.Equal(old, content) {
		return false
	}
	config, err := credential.ParseKubeconfig("", old, contextName)
	if err != nil || document.CheckUnambiguous("", old) != nil || document.LosesComments(old, content) {
		return true
	}
	if exec := config.User.Exec; RunsArclogin(exec) {
		// A file that is all ours is what NewKubeconfig would write again.
		again := credential.NewKubeconfig(clientcmdv1.Cluster{Server: config.Cluster.Server, CertificateAuthorityData: config.Cluster.CertificateAuthorityData})
		*again.User = clientcmdv1.AuthInfo{Exec: exec, Impersonate: config.User.Impersonate, ImpersonateGroups: config.User.ImpersonateGroups}
		if written, _ := again.Marshal(); bytes.Equal(written, old) {
			*config.Cluster, config.User.Impersonate, config.User.ImpersonateGroups = clientcmdv1.Cluster{}, "", nil
		}
		exec.Command, exec.Env = "", invocation.Env(exec.Env).Without(arcVariables...)
		if stanza, err := invocation.ParseStanza(&clientcmdv1.ExecConfig{Command: "arclogin", Args: exec.Args}); err == nil && stanza.IsPlain() {
			exec.Args = nil
		}
	}
	foreign, err := config.Marshal()
	return err != nil || !document.Contains(content, foreign)
}
