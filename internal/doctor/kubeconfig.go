package doctor

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/kubeconfig"
	"github.com/arclogin/arclogin/internal/program"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
)

// kubeconfigFile is a file as client-go sees it. It has a stanza, a certificate or neither.
type kubeconfigFile struct {
	path string
	// verdict is on the file itself. api is set if it passed.
	verdict     Check
	config      *credential.Kubeconfig
	api         *apiServer
	plugin      plugin
	certificate *x509.Certificate
	// otherCredentials names what the user has besides a stanza.
	otherCredentials []string
}

// isIssued reports whether the user is one such as kubelet writes after a TLS bootstrap.
func (k *kubeconfigFile) isIssued() bool {
	return k.config != nil && k.config.User.Exec == nil && (k.config.User.ClientCertificate != "" || len(k.config.User.ClientCertificateData) > 0)
}

func (k *kubeconfigFile) hasStanza() bool {
	return k != nil && k.config != nil && k.config.User.Exec != nil
}

func (d Doctor) open(path string) *kubeconfigFile {
	k := &kubeconfigFile{path: path}
	k.verdict = k.load(d)
	return k
}

func (k *kubeconfigFile) load(d Doctor) Check {
	// Ours reads it first: within limits, and with errors that give a line.
	data, err := safefile.ReadRegular(k.path, safefile.MaxLargeSize)
	if err == nil {
		k.config, err = credential.ParseKubeconfig(k.path, data, "")
	}
	if err != nil {
		k.config = nil
		return explained(err)
	}
	dir, _ := filepath.Abs(filepath.Dir(k.path))
	k.config.ResolvePaths(dir)

	name, exec, issued := safetext.Line(k.path), k.config.User.Exec, k.isIssued()
	convert := func(problem, remedy string, flags ...string) Check {
		return failed(advice.BadInput, name+" "+problem, remedy, command(append([]string{"arclogin", "kubeconfig", "--from=" + k.path, "--out=" + k.path}, flags...)...))
	}
	if !issued {
		// Only our copy of the file is changed.
		switch k.otherCredentials = k.config.RemoveOtherCredentials(); {
		case exec == nil:
			return convert("has no exec stanza for its user", "to use this machine's identity instead, convert it")
		case len(k.otherCredentials) > 0:
			return convert("gives its user "+strings.Join(k.otherCredentials, ", ")+", which silently turns the exec stanza off", "remove the other credential")
		case exec.InteractiveMode == clientcmdv1.AlwaysExecInteractiveMode:
			return convert("has an exec stanza that needs a terminal, which kubelet lacks", "write the stanza again")
		}
	}

	var connection *rest.Config
	loaded, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: k.path}).Load()
	if err == nil {
		connection, err = clientcmd.NewNonInteractiveClientConfig(*loaded, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	}
	if err == nil {
		k.api, err = newAPIServer(connection, d)
	}
	switch {
	case err != nil && !issued && k.conversionMends():
		return convert("is refused by client-go: "+kubeconfig.ClientGoMessage(err), "write it again")
	case err != nil:
		return failed(advice.BadInput, name+" is refused by client-go: "+kubeconfig.ClientGoMessage(err), "correct that in the file; kubectl refuses it too")
	case !strings.HasPrefix(connection.Host, "https://"):
		return failed(advice.BadInput, "the server in "+name+" is not an https:// URL", "correct it: without TLS, client-go sends no credential")
	case issued:
		pair, err := tls.X509KeyPair(connection.CertData, connection.KeyData)
		if k.certificate = pair.Leaf; err != nil {
			return failed(advice.BadInput, name+" has a certificate that cannot be used: "+err.Error(), "correct it")
		}
		return passed(name + " has a client certificate for " + k.api.url)
	}
	if k.plugin, err = d.findPlugin(k.config); err != nil {
		self, _ := program.Self()
		return convert(err.Error(), "install it there, or point the stanza at this program", "--command="+self)
	}
	return passed("runs " + k.plugin.path + " for " + k.api.url)
}

// conversionMends reports whether the fault is in the file's form or in the stanza, which a conversion writes afresh.
func (k *kubeconfigFile) conversionMends() bool {
	_, errForm := clientcmd.LoadFromFile(k.path)
	again, _ := k.config.Marshal()
	_, errAgain := clientcmd.Load(again)
	exec := k.config.User.Exec
	return errForm != nil && errAgain == nil || exec.APIVersion != string(credential.ExecV1beta1) && (exec.APIVersion != string(credential.ExecV1) || exec.InteractiveMode == "")
}

// stanza returns what the stanza asks for, in kubelet's environment, if it is a known tool's and can be read.
func (k *kubeconfigFile) stanza() (stanza invocation.Stanza, ok bool) {
	if !k.hasStanza() {
		return stanza, false
	}
	exec := *k.config.User.Exec
	if exec.Env = k.plugin.env; program.IsArclogin(k.plugin.path) {
		exec.Command = "arclogin"
	}
	stanza, err := invocation.ParseStanza(&exec)
	return stanza, cmp.Or(err, stanza.Unsupported) == nil && !stanza.Opaque
}

// asStanza lets the first checks see what kubelet sees. If the stanza is bad, running it will say so.
func (k *kubeconfigFile) asStanza(d Doctor) Doctor {
	if stanza, ok := k.stanza(); ok && k.verdict.Status == OK {
		if d.Token.Timeout.Origin.Layer == invocation.Flag {
			stanza.Timeout = d.Token.Timeout
		}
		d.Token, d.Overruled, d.Env = stanza.Token, stanza.Warnings, k.plugin.env
	}
	return d
}
