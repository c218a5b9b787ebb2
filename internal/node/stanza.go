package node

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/compat"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/login"
)

// NodeGroup and NodePrefix make a user one whom the Node authorizer confines.
const (
	NodeGroup  = "system:nodes"
	NodePrefix = "system:node:"
)

// Writer points a kubeconfig's user at arclogin.
type Writer struct {
	// Command is the binary's path. The default is this program's.
	Command string
	// NodeName, if set, is the node to impersonate.
	NodeName string
	// Flags are the identity flags that were given. What they leave open, the old stanza decides.
	Flags  *login.Flags
	Getenv func(string) string
	// Client returns the client with which to discover the source.
	Client func(verbose bool) identity.Client
	// Notify is told of each change that the operator might not expect.
	Notify func(string)
}

// Write replaces the user's credentials with the stanza.
func (w Writer) Write(ctx context.Context, config *credential.Kubeconfig) error {
	if w.NodeName != "" && len(validation.IsDNS1123Subdomain(w.NodeName)) > 0 {
		return input.Errorf("%q is not a node name", w.NodeName).WithFix("give the name that kubelet registers: its host name in lower case, or its --hostname-override")
	}
	command, err := w.command()
	if err != nil {
		return err
	}
	old, err := w.inherit(config.User)
	if err != nil {
		return err
	}
	options, err := w.Flags.ResolveForFile(w.Getenv, func(line string) { w.Notify("warning: " + line) })
	if err != nil {
		return err
	}
	options.SystemOnly = options.SystemOnly || old.SystemOnly && options.Selector == identity.Selector{}
	env := slices.Concat(old.Env, old.ApplicationEnv)
	if old.ApplicationArgs == nil {
		if options.Kind, env, err = w.pin(ctx, options, old.Env); err != nil {
			return err
		}
	}

	if removed := config.RemoveOtherCredentials(); len(removed) > 0 {
		w.Notify("removed the user's " + strings.Join(removed, ", ") + ", which would have turned the plugin off")
	}
	config.User.Exec = &clientcmdv1.ExecConfig{
		APIVersion: string(credential.ExecV1), InteractiveMode: clientcmdv1.NeverExecInteractiveMode, Command: command, Env: env,
		Args: slices.Concat([]string{"get-token", "--server-id", options.Audience}, options.Args(), old.Args()),
	}
	if w.NodeName != "" {
		config.User.Impersonate, config.User.ImpersonateGroups = NodePrefix+w.NodeName, []string{NodeGroup}
	}
	return nil
}

func (w Writer) command() (string, error) {
	switch {
	case w.Command == "":
		return os.Executable()
	case input.IsAbs(w.Command), filepath.Base(w.Command) == w.Command:
		return w.Command, nil
	}
	return filepath.Abs(w.Command) // client-go would start from the kubeconfig's directory
}

// inherit hands the old stanza's audience and identity to the flags.
func (w Writer) inherit(user *clientcmdv1.AuthInfo) (compat.Stanza, error) {
	old, err := compat.ReadStanza(user)
	if err != nil {
		return old, err
	}
	switch {
	case old.PersonalLogin != "":
		w.Notify("replaced the " + old.PersonalLogin + " login with this machine's managed identity")
	case old.ApplicationArgs == nil && old.Unsupported == nil:
	case w.Flags.Given("source"):
		w.Notify("replaced the old login with this machine's managed identity, as --source asks")
		old.ApplicationArgs, old.ApplicationEnv, old.Identity["client-id"] = nil, nil, ""
	case old.Unsupported != nil:
		return old, input.Errorf("the old stanza cannot be carried over: %v", old.Unsupported).WithFix("mend it, or add --source auto to switch to this machine's managed identity")
	case w.Flags.NamesIdentity():
		return old, input.Errorf("the old stanza signs in as an application, and the flags name a managed identity").WithFix("add --source auto to switch to it")
	default:
		old.Identity["source"], old.Identity["vm-endpoint"] = "", ""
	}
	if old.Opaque && old.Identity["server-id"] == "" && !w.Flags.Given("server-id") {
		w.Notify("the old stanza names no audience, so AKS's is used; if its command chose another, give --server-id")
	}
	if old.Opaque && old.Identity["client-id"]+old.Identity["object-id"]+old.Identity["identity-resource-id"] == "" && !w.Flags.NamesIdentity() {
		w.Notify("the old stanza names no identity, so the system-assigned one is used; if its command chose another, give --client-id")
	}
	return old, w.Flags.Inherit(old.Identity)
}

// pin settles the source now, and returns env with the Arc variables in it,
// so that the stanza works at a cold boot, in a container and in a bare environment.
func (w Writer) pin(ctx context.Context, options login.Options, env []clientcmdv1.ExecEnvVar) (identity.Kind, []clientcmdv1.ExecEnvVar, error) {
	client, pinned := w.Client(options.Verbose), compat.Getenv(env)
	client.Getenv = func(name string) string {
		if strings.HasSuffix(name, "_ENDPOINT") && pinned("IDENTITY_ENDPOINT")+pinned("IMDS_ENDPOINT") != "" {
			return pinned(name)
		}
		return cmp.Or(pinned(name), w.Getenv(name))
	}
	ctx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	source, err := client.Discover(ctx, options.Preference)
	if err != nil {
		return "", nil, err
	}

	env = slices.DeleteFunc(env, func(v clientcmdv1.ExecEnvVar) bool {
		return slices.Contains([]string{"IDENTITY_ENDPOINT", "IMDS_ENDPOINT", "IMDS_API_VERSION"}, v.Name)
	})
	if source.Kind != identity.Arc {
		return source.Kind, env, nil
	}
	endpoint, err := url.Parse(source.Endpoint)
	if err != nil {
		return "", nil, err
	}
	env = append(env,
		clientcmdv1.ExecEnvVar{Name: "IDENTITY_ENDPOINT", Value: source.Endpoint},
		clientcmdv1.ExecEnvVar{Name: "IMDS_ENDPOINT", Value: "http://" + endpoint.Host})
	if source.APIVersion != "" {
		env = append(env, clientcmdv1.ExecEnvVar{Name: "IMDS_API_VERSION", Value: source.APIVersion})
	}
	return source.Kind, env, nil
}
