package invocation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/program"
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
	// given names the flags, and any other arguments by their place. It never holds a value.
	given []string
}

// ParseStanza reads an exec stanza as a run of get-token. A script's arguments may be anything,
// but a mistake in a known tool's would silently change the identity, and is an error.
func ParseStanza(exec *clientcmdv1.ExecConfig) (Stanza, error) {
	tool := program.Name(exec.Command)
	name, args := Command("", exec.Args)
	isKnown := func(name string) bool { return program.IsArclogin(name) || name == "kubelogin" }
	// There is another kubelogin, for OpenID Connect.
	isOIDC := slices.ContainsFunc(exec.Args, func(arg string) bool { return strings.HasPrefix(arg, "--oidc-") })
	s := Stanza{Token: NewToken(), Opaque: !isKnown(tool) && name != "get-token" || isOIDC}
	set, options := NewFlagSet("get-token"), s.allOptions()
	options.named("server-id").aliases = []string{"aad-resource"} // AKS's secure TLS bootstrap client
	options.AddTo(set)

	// A known command line may follow flags, or a wrapper such as env or sudo.
	at := slices.Index(exec.Args, "get-token")
	switch {
	case s.Opaque && (at < 1 || isOIDC || !isKnown(program.Name(exec.Args[at-1]))):
		args = s.knownToScript(set, exec.Args)
	case s.Opaque:
		args, s.given = exec.Args[at+1:], []string{"the arguments before get-token"}
	case name != "get-token" && at >= 0:
		args = slices.Delete(slices.Clone(exec.Args), at, at+1)
	case name != "get-token":
		args = exec.Args
	}
	if err := set.Parse(args, 0); err != nil {
		return s, badinput.Errorf("the exec stanza cannot be read: %w", err).
			WithFix("correct its args, with each flag and each value as an item of its own; or replace it whole, by giving --source and --server-id")
	}
	set.Visit(func(flag *pflag.Flag) {
		if o, ok := flag.Value.(*option); ok {
			s.given = append(s.given, "--"+o.name)
		}
	})

	getenv := s.Login.visible(Env(exec.Env).Get)
	// An empty client ID keeps out the one in kubelet's own environment.
	if slices.Contains(exec.Env, clientcmdv1.ExecEnvVar{Name: "AZURE_CLIENT_ID"}) && !s.Login.IgnoreVariables.Value && getenv("AZURE_CLIENT_ID") == "" {
		_, _ = options.named("client-id").offer("", Origin{Variable, "AZURE_CLIENT_ID"})
		if tool == "kubelogin" {
			s.Selector.Value.ClientID, s.Selector.Origin.Name = "", "AZURE_CLIENT_ID"
		}
	}
	layer := Variable
	if tool == "kubelogin" {
		layer = Flag // there, a variable beats its flag
	}
	var err error
	if s.Warnings, err = options.applyVariables(getenv, layer); err != nil {
		return s, badinput.Errorf("in the exec stanza, %w", err).WithFix("correct it, or remove it")
	}
	if tool == "kubelogin" {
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

// knownToScript keeps the long flags that could hardly mean anything else, with their values.
func (s *Stanza) knownToScript(set *FlagSet, args []string) (known []string) {
	for i := 0; i < len(args); i++ {
		name, _, joined := strings.Cut(args[i], "=")
		flag, end := set.Lookup(strings.TrimPrefix(name, "--")), i+1
		if !joined && strings.HasPrefix(name, "--") && end < len(args) && !strings.HasPrefix(args[end], "--") && (flag == nil || flag.NoOptDefVal == "") {
			end++
		}
		switch {
		case !strings.HasPrefix(name, "--"):
			s.given = append(s.given, fmt.Sprint("argument ", i+1))
		case flag == nil && set.Lookup(safetext.FirstWord(name[2:])) == nil, slices.Contains([]string{"--source", "--timeout", "--environment", "--output", "--verbose"}, name),
			flag != nil && flag.NoOptDefVal == "" && !joined && end == i+1:
			s.given = append(s.given, "--"+safetext.FirstWord(name[2:]))
		default:
			known = append(known, args[i:end]...)
		}
		i = end - 1
	}
	return known
}

// IsPlain reports whether the stanza has only the flags that arclogin writes for a managed identity.
func (s Stanza) IsPlain() bool {
	return !slices.ContainsFunc(s.given, func(flag string) bool {
		return !slices.ContainsFunc(s.Options(), func(o *option) bool { return "--"+o.name == flag })
	})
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
	if err != nil && t.Source.Origin.Layer == Flag && t.ServerID.Origin.Layer == Flag {
		notify("took nothing from the old stanza, which cannot be read")
		return nil, nil
	} else if err != nil {
		return nil, err
	}

	carried := append(slices.DeleteFunc(old.Options(), func(o *option) bool { return o.name == "verbose" }), old.allOptions().named("disable-environment-override"))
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
		return nil, badinput.Errorf("the old stanza cannot be carried over: %v", old.Unsupported).WithFix("mend it, or add --source auto to switch to this machine's managed identity")
	case t.Selector.Origin.Layer == Flag:
		return nil, badinput.Errorf("the old stanza signs in as an application, and the flags name a managed identity").WithFix("add --source auto to switch to it")
	default:
		old.Source, old.VMEndpoint = Setting[identity.Kind]{Value: identity.Auto}, Setting[string]{}
		t.Source, t.VMEndpoint = old.Source, old.VMEndpoint
		if old.Login.Method.Value = old.Login.method(); !old.Login.usesCertificate() {
			old.Login.Certificate = Setting[string]{} // it would win once the secret is in a variable
		}
		carried = append(carried, old.Login.applicationOptions()...)
	}

	ours, dropped := t.allOptions(), old.given
	if user.Exec.InstallHint != "" {
		dropped = append(dropped, "installHint")
	}
	env = user.Exec.Env
	for _, o := range ours {
		dropped = append(dropped, slices.DeleteFunc(slices.Clone(o.variables), func(name string) bool { return env.Get(name) == "" })...)
		env = env.Without(o.variables...)
	}
	if old.Login.method() == managed { // the default needs no flag
		dropped = slices.DeleteFunc(dropped, func(name string) bool { return name == old.Login.Method.Origin.Name })
	}
	for _, o := range carried {
		// To name no identity is to choose the system-assigned one, whatever is in the shell.
		if o.origin.Layer != Default && o.text() != "" || o.name == "client-id" {
			if _, err := ours.named(o.name).offer(o.text(), Origin{File, o.origin.Name}); err != nil {
				return nil, err
			}
			dropped = slices.DeleteFunc(dropped, func(name string) bool {
				return name == o.origin.Name && o.text() != "" || name == "--"+o.name && (o.origin.Layer != Flag || !slices.Contains(o.variables, o.origin.Name))
			})
		}
	}
	if len(dropped) > 0 {
		notify("dropped from the old stanza: " + strings.Join(dropped, ", "))
	}
	mayChoose := old.Opaque || program.IsScript(user.Exec.Command)
	if mayChoose && t.ServerID.Origin.Layer == Default {
		notify("the old stanza names no audience, so AKS's is used; if its command chose another, give --server-id")
	}
	if mayChoose && t.Selector.Value == (identity.Selector{}) && t.Selector.Origin.Layer != Flag {
		notify("the old stanza names no identity, so the system-assigned one is used; if its command chose another, give --client-id")
	}
	return env, nil
}
