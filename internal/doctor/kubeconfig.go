package doctor

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/wire"
)

// clusterChecks follow one kubeconfig from the file to the right to join.
type clusterChecks struct {
	Doctor
	// file is the verdict on the file itself. The fields below are set if it passed.
	file   Check
	config *credential.Kubeconfig
	plugin plugin
	api    *apiServer
}

func (d Doctor) openKubeconfig() *clusterChecks {
	k := &clusterChecks{Doctor: d}
	k.file = k.open()
	return k
}

func (k *clusterChecks) open() Check {
	data, err := input.ReadRegularFile(k.Kubeconfig)
	if err != nil {
		return explained(err)
	}
	config, err := credential.ParseKubeconfig(k.Kubeconfig, data, "")
	if err != nil {
		return explained(err)
	}
	if dir, err := filepath.Abs(filepath.Dir(k.Kubeconfig)); err == nil {
		config.ResolvePaths(dir)
	}

	convert := func(problem, remedy string) Check {
		return failed(advice.BadInput, safetext.Line(k.Kubeconfig)+" "+problem, remedy+":", command("arclogin", "kubeconfig", "--from="+k.Kubeconfig, "--out="+k.Kubeconfig))
	}
	const rewrite = "write the stanza again"
	// Only our copy of the file is changed.
	exec, others := config.User.Exec, config.RemoveOtherCredentials()
	switch {
	case !input.KubernetesReads(data):
		return convert("is saved in a form that kubelet cannot read", rewrite)
	case exec == nil:
		return convert("has no exec stanza for its user", "if kubelet wrote this file after a TLS bootstrap, check the bootstrap kubeconfig instead; otherwise convert it")
	case len(others) > 0:
		return convert("gives its user "+strings.Join(others, ", ")+", which silently turns the exec stanza off", "remove the other credential")
	case exec.APIVersion != string(credential.ExecV1) && exec.APIVersion != string(credential.ExecV1beta1):
		return convert(fmt.Sprintf("has an exec stanza in the unsupported version %q", exec.APIVersion), rewrite)
	case exec.InteractiveMode == clientcmdv1.AlwaysExecInteractiveMode, exec.InteractiveMode == "" && exec.APIVersion == string(credential.ExecV1):
		return convert("lacks interactiveMode: Never in its exec stanza", rewrite)
	}
	if k.plugin, err = findPlugin(config); err != nil {
		return convert(err.Error(), "install it there, or point the stanza at this program")
	}
	if k.api, err = newAPIServer(config.Cluster, wire.Proxied(k.Dial, k.Getenv), k.Log.Trace, k.Token.Timeout.Value); err != nil {
		return explained(err)
	}
	k.config = config
	return passed("runs " + k.plugin.path + " for " + k.api.url)
}

// asStanza returns the doctor with the stanza's identity and environment, if we can read them,
// so that the first checks also see what kubelet sees.
func (k *clusterChecks) asStanza() Doctor {
	d := k.Doctor
	if k.config == nil {
		return d
	}
	exec := *k.config.User.Exec
	if isArclogin(k.plugin.path) {
		exec.Command = "arclogin"
	}
	// Running the stanza will report any error.
	if stanza, err := invocation.ParseStanza(&exec); cmp.Or(err, stanza.Unsupported) == nil && !stanza.Opaque {
		d.Token, d.Overruled, d.Getenv = stanza.Token, stanza.Warnings, invocation.Env(exec.Env).Get
	}
	return d
}

func (k *clusterChecks) check(ctx context.Context, c *chain, afterToken chain) {
	c.check("kubeconfig", func() Check { return k.file })
	if c.brokenAt == "" {
		*c = afterToken
	}
	var who caller
	c.check("stanza", func() (check Check) {
		who.token, check = k.plugin.run(ctx, k.Token.Timeout.Value)
		return check
	})
	c.check("api-server", func() Check { return k.api.checkReachable(ctx) })
	c.check("clock", func() Check { return k.api.checkClock(time.Now()) })
	c.check("authentication", func() (check Check) {
		who.name, check = k.api.whoIs(ctx, who.token)
		return check
	})
	c.check("authorization", func() Check { return k.api.mayJoin(ctx, who, k.config.User) })
	if k.api != nil {
		k.api.transport.CloseIdleConnections()
	}
}
