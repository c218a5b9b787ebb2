package invocation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Stanza is what an exec stanza asks of its plugin.
type Stanza struct {
	*Token
	// Opaque is set for a script or a wrapper, which may choose an audience or identity inside.
	Opaque bool
	// Unsupported is set if the login has an option that we lack.
	Unsupported error
	Warnings    []string
}

// ParseStanza reads an exec stanza as a run of get-token, skipping the arguments that it does not know.
func ParseStanza(exec *clientcmdv1.ExecConfig) (Stanza, error) {
	program := input.Program(exec.Command)
	name, args := Command("", exec.Args)
	s := Stanza{Token: NewToken(), Opaque: program != "arclogin" && program != "kubelogin" && name != "get-token"}
	set := NewFlagSet("get-token")
	set.ParseErrorsAllowlist.UnknownFlags = true
	options := s.AllOptions().AddTo(set)

	// A wrapper such as env or sudo is followed by a known command line.
	if at := slices.Index(exec.Args, "get-token"); s.Opaque && at < 0 {
		// In a script, a short flag or a common word could mean anything, and nothing is an error.
		_ = Parse(set, slices.DeleteFunc(slices.Clone(exec.Args), func(arg string) bool {
			name, _, _ := strings.Cut(arg, "=")
			return len(name) > 1 && name[0] == '-' && name[1] != '-' || slices.Contains([]string{"--source", "--timeout", "--environment"}, name)
		}), len(exec.Args))
	} else {
		if s.Opaque {
			args = exec.Args[at+1:]
		}
		if err := Parse(set, args, len(args)); err != nil {
			return s, input.Errorf("the arguments of the exec stanza cannot be read: %w", err).WithFix("correct them")
		}
	}

	getenv := s.Login.visible(Env(exec.Env).Get)
	// An empty client ID keeps out the one in kubelet's own environment.
	if slices.Contains(exec.Env, clientcmdv1.ExecEnvVar{Name: "AZURE_CLIENT_ID"}) && !s.Login.IgnoreVariables.Value && getenv("AZURE_CLIENT_ID") == "" {
		_, _ = options.named("client-id").offer("", Origin{Variable, "AZURE_CLIENT_ID"})
		if program == "kubelogin" {
			s.Selector.Value.ClientID, s.Selector.Origin.Name = "", "AZURE_CLIENT_ID"
		}
	}
	layer := Variable
	if program == "kubelogin" {
		layer = Flag // there, a variable beats its flag
	}
	var err error
	if s.Warnings, err = options.applyVariables(getenv, layer); err != nil {
		return s, input.Errorf("in the exec stanza, %w", err).WithFix("correct it, or remove it")
	}
	if program == "kubelogin" {
		s.Login.Method.Value = cmp.Or(s.Login.Method.Value, "devicecode")
		if s.Selector.Value.ClientID != "" {
			s.Selector.Value.ResourceID = "" // it prefers the client ID
		}
	}
	var more []string
	more, s.Unsupported = s.checkLogin()
	s.Warnings = append(s.Warnings, more...)
	return s, nil
}

// Inherit takes from user's old login whatever t's flags leave open, and returns the old
// variables that are not about the identity. notify hears of each change that might surprise.
func (t *Token) Inherit(user *clientcmdv1.AuthInfo, notify func(string)) (env Env, err error) {
	if provider := user.AuthProvider; provider != nil && provider.Config["apiserver-id"] != "" {
		_, err = t.Options().named("server-id").offer(provider.Config["apiserver-id"], Origin{File, "apiserver-id"})
	}
	if user.Exec == nil || err != nil {
		return nil, err
	}
	old, err := ParseStanza(user.Exec)
	if err != nil {
		return nil, err
	}

	carried := append(old.Options(), old.AllOptions().named("disable-environment-override"))
	switch {
	case old.Login.isPersonal():
		notify("replaced the " + safetext.FirstWord(old.Login.method()) + " login with this machine's managed identity")
		carried = Options{carried.named("server-id"), carried.named("disable-environment-override")}
	case !old.Login.IsApplication() && old.Unsupported == nil:
	case t.Source.Origin.Layer == Flag:
		notify("replaced the old login with this machine's managed identity, as --source asks")
		if old.Selector.Value.ClientID != "" {
			old.Selector = Setting[identity.Selector]{}
		}
	case old.Unsupported != nil:
		return nil, input.Errorf("the old stanza cannot be carried over: %v", old.Unsupported).WithFix("mend it, or add --source auto to switch to this machine's managed identity")
	case t.Selector.Origin.Layer == Flag:
		return nil, input.Errorf("the old stanza signs in as an application, and the flags name a managed identity").WithFix("add --source auto to switch to it")
	default:
		old.Source, old.VMEndpoint = Setting[identity.Kind]{Value: identity.Auto}, Setting[string]{}
		t.Source, t.VMEndpoint = old.Source, old.VMEndpoint
		old.Login.Method.Value = old.Login.method()
		carried = append(carried, old.Login.applicationOptions()...)
	}

	ours := t.AllOptions()
	for _, o := range carried {
		// To name no identity is to choose the system-assigned one, whatever is in the shell.
		if o.origin.Layer != Default && o.text() != "" || o.name == "client-id" {
			if _, err := ours.named(o.name).offer(o.text(), Origin{File, o.origin.Name}); err != nil {
				return nil, err
			}
		}
	}
	if old.Opaque && t.ServerID.Origin.Layer == Default {
		notify("the old stanza names no audience, so AKS's is used; if its command chose another, give --server-id")
	}
	if old.Opaque && t.Selector.Value == (identity.Selector{}) && t.Selector.Origin.Layer != Flag {
		notify("the old stanza names no identity, so the system-assigned one is used; if its command chose another, give --client-id")
	}
	env = user.Exec.Env
	for _, o := range ours {
		env = env.Without(o.variables...)
	}
	return env, nil
}

// ForFile readies id, and the other options, to be written into a file.
// It names each value that came from a variable: in an image build, it may well be the builder's.
func (id *Identity) ForFile(options Options) (warnings []string, err error) {
	if id.Verbose = (Setting[bool]{}); id.Source.Value == identity.Arc {
		id.VMEndpoint = Setting[string]{}
	}
	for _, o := range options {
		if o.origin.Layer == Variable && o.text() != o.fallback {
			what := strings.NewReplacer("-id", " ID", "-", " ", "vm", "VM").Replace(o.name)
			warnings = append(warnings, fmt.Sprintf("the %s %s from %s goes into the file; give --%s= to leave it out", what, o.text(), o.origin.Name, o.name))
		}
	}
	return warnings, id.Check()
}
