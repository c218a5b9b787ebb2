package invocation

import (
	"strings"
)

// args prints the options as flags, leaving out defaults.
func (options Options) args() (args []string) {
	for _, o := range options {
		text := o.text()
		switch {
		case o.name == "client-id" && options.choseSystemAssigned():
			args = append(args, "--client-id=") // keeps out an AZURE_CLIENT_ID in kubelet's environment
		case text == "", text == o.fallback:
		case o.kind == toggle:
			args = append(args, o.flag())
		case o.kind == list:
			for item := range strings.SplitSeq(text, ",") {
				args = append(args, o.flag(), item)
			}
		default:
			args = append(args, o.flag(), text)
		}
	}
	return args
}

// choseSystemAssigned reports whether the identity was named as none, as against not named.
func (options Options) choseSystemAssigned() bool {
	clientID := options.named("client-id")
	ids := clientID.text() + options.named("object-id").text() + options.named("identity-resource-id").text()
	return ids == "" && clientID.origin.Name != ""
}

// IdentityArgs returns the flags with which another command gets the same token.
func (t *Token) IdentityArgs() []string { return t.Options().args() }

// Args returns the arguments and the variables that give t. Secrets go in variables,
// where other users cannot list them, unless t ignores variables.
func (t *Token) Args() (args []string, env Env) {
	var flags Options
	for _, o := range t.allOptions().without("server-id") {
		if o.kind == secret && !t.Login.IgnoreVariables.Value {
			env = env.With(o.variables[0], o.text())
		} else {
			flags = append(flags, o)
		}
	}
	// The audience is written even if it is the default.
	return append([]string{"get-token", "--server-id", t.ServerID.Value}, flags.args()...), env
}

// Args returns the arguments that give p.
func (p *Pull) Args() []string {
	args := append([]string{"acr"}, p.allOptions().args()...)
	if p.AzureJSON != "" {
		args = append(args, p.AzureJSON)
	}
	return args
}
