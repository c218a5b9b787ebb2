package compat

import (
	"io"
	"slices"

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

// ParseStanza parses an exec stanza's arguments as get-token's, skipping those that it does not
// know. The stanza may be a script's, so the flags are as far as they got even with an error.
func ParseStanza(exec *clientcmdv1.ExecConfig) (*TokenFlags, error) {
	set := pflag.NewFlagSet("stanza", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.ParseErrorsAllowlist.UnknownFlags = true
	f := AddTokenFlags(set)
	args := Args("", exec.Args)
	speaksOurFlags := input.Program(exec.Command) == "arclogin" || slices.Contains(args, "get-token")
	err := set.ParseAll(args, func(flag *pflag.Flag, value string) error {
		if !speaksOurFlags && (flag.Name == "source" || flag.Name == "timeout") {
			return nil // in a script, these could mean anything
		}
		return set.Set(flag.Name, value)
	})
	if err != nil && speaksOurFlags {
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
	s.IgnoresVariables = f.on("disable-environment-override")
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
		case flag.role != setting && flag.role != secret, value == "", flag.isSwitch && value == "false":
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
