package node

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/invocation"
)

// Group and NamePrefix make a user one whom the Node authorizer confines.
const (
	Group      = "system:nodes"
	NamePrefix = "system:node:"
)

// Stanza describes the exec stanza that makes a kubeconfig run arclogin.
type Stanza struct {
	// Command is the binary's path. The default is this program's.
	Command string
	// NodeName, if set, is the node to impersonate.
	NodeName string
	// Token is what the flags and variables ask for. What they leave open, the old stanza decides.
	Token *invocation.Token
	// Client discovers the source. Its Notify hears of each change that might surprise.
	Client identity.Client
}

// Apply replaces the credentials of config's user with the stanza.
func (s Stanza) Apply(ctx context.Context, config *credential.Kubeconfig) error {
	if s.NodeName != "" && len(validation.IsDNS1123Subdomain(s.NodeName)) > 0 {
		return input.Errorf("%q is not a node name", s.NodeName).WithFix("give the name that kubelet registers: its host name in lower case, or its --hostname-override")
	}
	command, err := s.command()
	if err != nil {
		return err
	}
	notify := s.Client.Notify
	env, err := s.Token.Inherit(config.User, notify)
	if err == nil && !s.Token.Login.IsApplication() {
		env, err = s.pin(ctx, env)
	}
	if err != nil {
		return err
	}
	warnings, err := s.Token.ForFile(s.Token.Options())
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		notify("warning: " + warning)
	}

	if removed := config.RemoveOtherCredentials(); len(removed) > 0 {
		notify("removed the user's " + strings.Join(removed, ", ") + ", which would have turned the plugin off")
	}
	args, secrets := s.Token.Args()
	config.User.Exec = &clientcmdv1.ExecConfig{
		APIVersion: string(credential.ExecV1), InteractiveMode: clientcmdv1.NeverExecInteractiveMode, Command: command, Args: args, Env: append(env, secrets...),
	}
	if s.NodeName != "" {
		config.User.Impersonate, config.User.ImpersonateGroups = NamePrefix+s.NodeName, []string{Group}
	}
	return nil
}

func (s Stanza) command() (string, error) {
	switch {
	case s.Command == "":
		return os.Executable()
	case input.IsAbs(s.Command), filepath.Base(s.Command) == s.Command:
		return s.Command, nil
	}
	return filepath.Abs(s.Command) // client-go would start from the kubeconfig's directory
}

// pin settles the source now, and returns env with the Arc variables in it,
// so that the stanza works at a cold boot, in a container and in a bare environment.
func (s Stanza) pin(ctx context.Context, env invocation.Env) (invocation.Env, error) {
	client, pinned := s.Client, env.Get
	client.Getenv = func(name string) string {
		if strings.HasSuffix(name, "_ENDPOINT") && pinned("IDENTITY_ENDPOINT")+pinned("IMDS_ENDPOINT") != "" {
			return pinned(name)
		}
		return cmp.Or(pinned(name), s.Client.Getenv(name))
	}
	source, err := s.Token.Discover(ctx, client)
	if err != nil {
		return nil, err
	}
	s.Token.Source.Value = source.Kind
	env = env.Without("IDENTITY_ENDPOINT", "IMDS_ENDPOINT", "IMDS_API_VERSION")
	if endpoint, err := url.Parse(source.Endpoint); err == nil && source.Kind == identity.Arc {
		env = env.With("IDENTITY_ENDPOINT", source.Endpoint).With("IMDS_ENDPOINT", "http://"+endpoint.Host).With("IMDS_API_VERSION", source.APIVersion)
	}
	return env, nil
}
