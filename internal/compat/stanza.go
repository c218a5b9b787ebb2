package compat

import (
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/login"
)

// Stanza is what a kubeconfig's user asked of the plugin that it had.
type Stanza struct {
	// Identity holds values for our identity flags, by name. An empty one is still a choice.
	Identity map[string]string
	// Env is the part of its environment that is not about the identity.
	Env []clientcmdv1.ExecEnvVar
	// PersonalLogin names a login such as devicecode, of which only the audience means anything.
	PersonalLogin string
	// ApplicationArgs and ApplicationEnv repeat an spn or workloadidentity login.
	ApplicationArgs []string
	ApplicationEnv  []clientcmdv1.ExecEnvVar
	// SystemOnly is set if it insisted on the system-assigned identity, whatever the environment.
	SystemOnly bool
	// Opaque is set for a script or a wrapper, which may choose an audience or identity inside.
	Opaque bool
	// Unsupported is set if the login has an option that we lack.
	Unsupported error
	// IgnoresVariables is kubelogin's --disable-environment-override.
	IgnoresVariables bool
}

// Getenv returns the environment that env describes. As in a process, the last entry wins.
func Getenv(env []clientcmdv1.ExecEnvVar) func(string) string {
	return func(name string) string {
		for _, entry := range slices.Backward(env) {
			if entry.Name == name {
				return entry.Value
			}
		}
		return ""
	}
}

// IsKnownTool reports whether exec's arguments are get-token's, and not a script's.
func IsKnownTool(exec *clientcmdv1.ExecConfig) bool {
	program := input.Program(exec.Command)
	return program == "arclogin" || program == "kubelogin" || slices.Index(Args("", exec.Args), "get-token") == 0
}

// ParseStanza parses an exec stanza's arguments as get-token's, skipping those that it does not know.
func ParseStanza(exec *clientcmdv1.ExecConfig) (*TokenFlags, error) {
	set := pflag.NewFlagSet("stanza", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.ParseErrorsAllowlist.UnknownFlags = true
	f := AddTokenFlags(set)
	args, known := Args("", exec.Args), IsKnownTool(exec)
	if at := slices.Index(args, "get-token"); at > 0 && !known {
		args = args[at:] // behind a wrapper such as env or sudo
	} else if !known {
		// In a script, a short flag or a common word could mean anything, and nothing is an error.
		args = slices.DeleteFunc(args, func(arg string) bool {
			name, _, _ := strings.Cut(arg, "=")
			return len(name) > 1 && name[0] == '-' && name[1] != '-' || slices.Contains([]string{"--source", "--timeout", "--environment"}, name)
		})
		_ = set.Parse(args)
		return f, nil
	}
	if set.Parse(args) != nil {
		return f, input.Errorf("the arguments of the exec stanza cannot be read").WithFix("look for a flag that lacks its value or has a bad one")
	}
	return f, nil
}

// ReadStanza works out what user's exec stanza or Azure auth provider asked for.
func ReadStanza(user *clientcmdv1.AuthInfo) (Stanza, error) {
	s := Stanza{Identity: map[string]string{}}
	if provider := user.AuthProvider; provider != nil && provider.Config["apiserver-id"] != "" {
		s.Identity["server-id"] = provider.Config["apiserver-id"]
	}
	if user.Exec == nil {
		return s, nil
	}
	f, err := ParseStanza(user.Exec)
	if err != nil {
		return s, err
	}
	s.IgnoresVariables, s.Opaque = f.on("disable-environment-override"), !IsKnownTool(user.Exec)
	program := input.Program(user.Exec.Command)
	if s.Env, err = f.absorb(user.Exec.Env, program == "kubelogin"); err != nil {
		return s, err
	}

	carried := []string{"server-id", "source", "vm-endpoint", "timeout", "client-id", "object-id", "identity-resource-id"}
	switch {
	case f.isPersonal():
		s.PersonalLogin, carried = f.method(), carried[:1]
	case f.method() == "" && program == "kubelogin":
		s.PersonalLogin, carried = "devicecode", carried[:1] // its default
	default:
		s.Unsupported, s.Identity["client-id"] = f.check(func(string) {}), ""
		s.SystemOnly = f.set.Changed("client-id") && f.value("client-id") == ""
	}
	for _, name := range carried {
		if f.set.Changed(name) {
			s.Identity[name] = f.value(name)
		}
	}
	if program == "kubelogin" && s.Identity["client-id"] != "" {
		delete(s.Identity, "identity-resource-id") // it prefers the client ID
	}
	if f.isApplication() {
		s.ApplicationArgs, s.ApplicationEnv = f.applicationStanza()
	}
	return s, nil
}

// absorb moves the variables that stand for flags into those flags, and returns the others.
// Under kubelogin a variable beats a flag, so there it is the variable that was in force.
func (f *TokenFlags) absorb(env []clientcmdv1.ExecEnvVar, variablesWin bool) (others []clientcmdv1.ExecEnvVar, err error) {
	others = slices.Clone(env)
	getenv := f.variables(Getenv(env))
	f.set.VisitAll(func(flag *pflag.Flag) {
		name, value := login.FirstSet(flag, getenv)
		beaten := flag.Changed || flag.Name == "client-id" && f.value("object-id")+f.value("identity-resource-id") != ""
		// An empty client ID keeps the one in kubelet's own environment out.
		empty := clientcmdv1.ExecEnvVar{Name: "AZURE_CLIENT_ID"}
		if flag.Name == "client-id" && name == "" && slices.Contains(env, empty) && !f.on("disable-environment-override") {
			name = empty.Name
		}
		if name != "" && (variablesWin || !beaten) && f.set.Set(flag.Name, value) != nil {
			err = input.Errorf("%s in the exec stanza is not a valid %s", name, flag.Value.Type()).WithFix("correct it, or remove it")
		}
		others = slices.DeleteFunc(others, func(v clientcmdv1.ExecEnvVar) bool { return slices.Contains(login.Variables(flag), v.Name) })
	})
	return others, err
}

// applicationStanza puts secrets in the environment, where other users cannot list them.
func (f *TokenFlags) applicationStanza() (args []string, env []clientcmdv1.ExecEnvVar) {
	args = []string{"--login", f.method()}
	for _, flag := range kubeloginFlags {
		value := f.value(flag.name)
		switch {
		case flag.role == 0, value == "", flag.isSwitch && value == "false":
		case flag.isSwitch:
			args = append(args, "--"+flag.name)
		// A stanza that ignores variables had its secret in the arguments, and must keep it there.
		case flag.role == secret && !f.on("disable-environment-override"):
			env = append(env, clientcmdv1.ExecEnvVar{Name: flag.variables[0], Value: value})
		default:
			args = append(args, "--"+flag.name, value)
		}
	}
	return args, env
}

// Args returns the arguments that s needs besides our identity flags.
func (s Stanza) Args() []string {
	if s.IgnoresVariables {
		return append(slices.Clone(s.ApplicationArgs), "--disable-environment-override")
	}
	return s.ApplicationArgs
}
