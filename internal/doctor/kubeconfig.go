package doctor

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/compat"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/login"
	"github.com/arclogin/arclogin/internal/safetext"
)

// clusterChecks follow one kubeconfig from the file to the right to join.
type clusterChecks struct {
	round
	// file is the verdict on the file itself. The fields below are set if it passed.
	file   Check
	config *credential.Kubeconfig
	plugin plugin
	api    *apiServer
}

func (r round) openKubeconfig() *clusterChecks {
	k := &clusterChecks{round: r}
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
	if k.api, err = newAPIServer(config.Cluster, k.Client, k.limit); err != nil {
		return explained(err)
	}
	k.config = config
	return passed("runs " + k.plugin.path + " for " + k.api.url)
}

// stanzaLogin returns the identity and the environment of the stanza, if we can read it,
// so that the first checks also see what kubelet sees. Otherwise it returns its arguments.
func (k *clusterChecks) stanzaLogin(who login.Options, client identity.Client) (login.Options, identity.Client) {
	if k.config == nil || !isArclogin(k.plugin.path) && !compat.IsKnownTool(k.config.User.Exec) {
		return who, client
	}
	getenv := compat.Getenv(k.config.User.Exec.Env)
	flags, errParse := compat.ParseStanza(k.config.User.Exec)
	options, errResolve := flags.Resolve(getenv, func(string) {})
	if errors.Join(errParse, errResolve) != nil {
		return who, client // running the stanza will report it
	}
	client.Getenv = getenv
	return options, client
}

func (k *clusterChecks) check(ctx context.Context, c *chain, afterToken chain) {
	c.check("kubeconfig", func() Check { return k.file })
	if c.brokenAt == "" {
		*c = afterToken
	}
	var who caller
	c.check("stanza", func() (check Check) {
		who.token, check = k.plugin.run(ctx, k.limit)
		return check
	})
	c.check("api-server", func() Check { return k.api.checkReachable(ctx) })
	c.check("clock", func() Check { return k.api.checkClock(k.Now()) })
	c.check("authentication", func() (check Check) {
		who.name, check = k.api.whoIs(ctx, who.token)
		return check
	})
	c.check("authorization", func() Check { return k.api.mayJoin(ctx, who, k.config.User) })
	if k.api != nil {
		k.api.transport.CloseIdleConnections()
	}
}
