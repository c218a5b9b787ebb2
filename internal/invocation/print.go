package invocation

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/badinput"
)

// args prints the options as flags, leaving out defaults.
func (options Options) args() (args []string) {
	for _, o := range options {
		switch text := o.text(); {
		case o.name == "client-id" && o.origin.Name != "" && options.named("object-id").text()+options.named("identity-resource-id").text()+text == "":
			args = append(args, "--client-id=") // keeps out an AZURE_CLIENT_ID in kubelet's environment
		case text == "", text == o.fallback:
		case o.kind == toggle:
			args = append(args, "--"+o.name)
		case o.kind == list:
			for item := range strings.SplitSeq(text, ",") {
				args = append(args, "--"+o.name, item)
			}
		default:
			args = append(args, "--"+o.name, text)
		}
	}
	return args
}

// IdentityArgs returns the flags with which another command gets the same token.
func (t *Token) IdentityArgs() []string { return t.Options().args() }

// Args returns the arguments and the variables that give t. Secrets go in variables,
// where other users cannot list them, unless t ignores variables.
func (t *Token) Args() (args []string, env Env) {
	options := slices.DeleteFunc(t.allOptions(), func(o *option) bool {
		if o.kind == secret && !t.Login.IgnoreVariables.Value {
			env = env.With(o.variables[0], o.text())
			return true
		}
		return o.name == "server-id"
	})
	return append([]string{"get-token", "--server-id", t.ServerID.Value}, options.args()...), env
}

// Args returns the arguments that give p.
func (p *Pull) Args() []string {
	args := append([]string{"acr"}, p.Options().args()...)
	if p.AzureJSON != "" {
		args = append(args, p.AzureJSON)
	}
	return args
}

// ForFile readies t to be written into a file. It refuses what would fail at the next boot, and
// names each value that came from a variable: in an image build, it may well be the builder's.
func (t *Token) ForFile() (warnings []string, err error) { return t.forFile(t.allOptions()) }

// ForFile is as Token's.
func (p *Pull) ForFile() (warnings []string, err error) { return p.forFile(p.Options()) }

func (id *Identity) forFile(options Options) (warnings []string, err error) {
	if id.Verbose = (Setting[bool]{}); id.Source.Value == identity.Arc {
		id.VMEndpoint = Setting[string]{}
	}
	for _, o := range options {
		if o.scheme != "" && o.text() != "" {
			err = cmp.Or(err, CheckURL(o.origin.Name, o.text(), o.scheme))
		}
		if o.origin.Layer == Variable && o.text() != o.fallback {
			what := strings.NewReplacer("-id", " ID", "-", " ", "vm", "VM").Replace(o.name)
			warnings = append(warnings, fmt.Sprintf("the %s %s from %s goes into the file; give --%s= to leave it out", what, o.text(), o.origin.Name, o.name))
		}
	}
	return warnings, cmp.Or(err, id.Check())
}

// CheckURL refuses a URL that no connection could be made to. It does not repeat the URL, which may hold a password.
func CheckURL(name, text, scheme string) error {
	u, err := url.Parse(text)
	problem := ""
	switch {
	case strings.Count(text, "://") > 1, err == nil && (u.Hostname() == "https" || u.Hostname() == "http"):
		problem = "has two schemes"
	case err != nil || u.Scheme != scheme || u.Hostname() == "" || u.User != nil || strings.ContainsAny(text, " ?#"):
		problem = "is not an " + scheme + ":// URL"
	default:
		if port, err := strconv.ParseUint(cmp.Or(u.Port(), "1"), 10, 16); err == nil && port > 0 {
			return nil
		}
		problem = "has an impossible port"
	}
	return badinput.Errorf("%s %s", name, problem).WithFix("give it as " + scheme + "://HOST[:PORT]")
}
