package invocation

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safetext"
)

// AKSServerID is the application that AKS API servers accept tokens for, in every cloud.
const AKSServerID = "6dae42f8-4368-4678-94ff-3960e28e3630"

// Identity says which managed identity to be.
type Identity struct {
	Source     Setting[identity.Kind]
	Selector   Setting[identity.Selector]
	VMEndpoint Setting[string]
	Timeout    Setting[time.Duration]
	Verbose    Setting[bool]
}

// Options returns the identity flags, which every command that gets a token takes.
func (id *Identity) Options() Options {
	selector := func(o option, field func(*identity.Selector) *string) *option {
		return bind(o, &id.Selector, func(s *identity.Selector, text string) error {
			*field(s) = trimID(text)
			return nil
		}, func(s identity.Selector) string { return *field(&s) })
	}
	return Options{
		sourceOption(&id.Source),
		// Only an empty --client-id chooses the system-assigned identity.
		selector(option{name: "client-id", variables: []string{"AZURE_CLIENT_ID"}, usage: "user-assigned identity, by client `ID`"},
			func(s *identity.Selector) *string { return &s.ClientID }),
		selector(option{name: "object-id", emptyIsUnset: true, usage: "user-assigned identity, by object `ID`"},
			func(s *identity.Selector) *string { return &s.ObjectID }),
		selector(option{name: "identity-resource-id", emptyIsUnset: true, usage: "user-assigned identity, by resource `ID`"},
			func(s *identity.Selector) *string { return &s.ResourceID }),
		textOption(option{name: "vm-endpoint", variables: []string{"ARCLOGIN_VM_ENDPOINT"}, scheme: "http", usage: "base `URL` of the VM metadata service"}, &id.VMEndpoint),
		// The default leaves room within the minute that kubelet gives a credential provider.
		bind(option{name: "timeout", fallback: "30s", usage: "deadline for the whole run, as a `duration`"}, &id.Timeout, setTimeout, time.Duration.String),
		toggleOption(option{name: "verbose", shorthand: "v", usage: "trace discovery and requests on stderr, without secrets"}, &id.Verbose),
	}
}

func sourceOption(s *Setting[identity.Kind]) *option {
	sources := []identity.Kind{identity.Auto, identity.Arc, identity.VM}
	o := option{
		name: "source", usage: "identity `source`", variables: []string{"ARCLOGIN_SOURCE"},
		choices: words(sources), fallback: string(identity.Auto),
	}
	update := func(source *identity.Kind, text string) (err error) {
		*source, err = choose(cmp.Or(strings.TrimSpace(text), o.fallback), sources)
		return err
	}
	return bind(o, s, update, asString)
}

func setTimeout(timeout *time.Duration, text string) (err error) {
	if *timeout, err = time.ParseDuration(text); err != nil || *timeout <= 0 {
		return errors.New("is not a duration of more than zero, such as 30s")
	}
	return nil
}

// Check refuses what no single flag shows to be wrong.
func (id Identity) Check() error {
	s := id.Selector.Value
	if all := s.ClientID + s.ObjectID + s.ResourceID; all != cmp.Or(s.ClientID, s.ObjectID, s.ResourceID) {
		return badinput.Errorf("the identity is named more than once").WithFix("give only one of --client-id, --object-id and --identity-resource-id")
	}
	return nil
}

// Discover chooses the source.
func (id Identity) Discover(ctx context.Context, client identity.Client) (identity.Source, error) {
	return client.Discover(ctx, identity.Preference{Kind: id.Source.Value, VMEndpoint: id.VMEndpoint.Value})
}

// GetFor gets the managed identity's token for audience.
func (id Identity) GetFor(ctx context.Context, client identity.Client, audience string) (identity.Token, error) {
	source, err := id.Discover(ctx, client)
	if err != nil {
		return identity.Token{}, err
	}
	return client.Token(ctx, source, id.Selector.Value, audience)
}

// The formats in which get-token prints.
const (
	OutputJSON       = "json"
	OutputToken      = "token"
	OutputClaims     = "claims"
	OutputClaimsJSON = "claims-json"
)

// Token is a run of get-token.
type Token struct {
	Identity
	ServerID Setting[string]
	Output   Setting[string]
	Login    Login
}

// NewToken returns the defaults.
func NewToken() *Token {
	t := new(Token)
	t.nativeOptions().withDefaults()
	return t
}

// Options returns the identity flags and --server-id.
func (t *Token) Options() Options {
	return append(Options{bind(option{name: "server-id", fallback: AKSServerID, usage: "audience `ID` of the cluster token"}, &t.ServerID,
		func(audience *string, text string) error {
			if *audience = strings.TrimRight(strings.TrimSuffix(trimID(text), "/.default"), "/"); !safetext.IsToken(*audience) {
				return errors.New("is empty or has spaces in it")
			}
			return nil
		}, func(audience string) string { return audience })}, t.Identity.Options()...)
}

func (t *Token) nativeOptions() Options {
	output := option{name: "output", shorthand: "o", fallback: OutputJSON, usage: "`format` to print (json is an ExecCredential)"}
	formats := []string{OutputJSON, OutputToken, OutputClaims, OutputClaimsJSON}
	return append(Options{choiceOption(output, &t.Output, formats...)}, t.Options()...)
}

// AddFlags declares the flags of get-token.
func (t *Token) AddFlags(set *FlagSet) {
	t.nativeOptions().AddTo(set)
	set.AddForeign = func() { t.Login.options().AddTo(set) }
}

// Resolve completes a Token whose flags have been parsed, and returns any warnings.
func (t *Token) Resolve(env Env) (warnings []string, err error) {
	if t.Login != (Login{}) || env.mayBeKubelogins() {
		return t.resolveAsKubelogin(env)
	}
	warnings, err = t.Options().ApplyVariables(env.Get)
	return warnings, cmp.Or(err, t.Check())
}

// Get gets the token.
func (t *Token) Get(ctx context.Context, client identity.Client) (identity.Token, error) {
	if !t.Login.IsApplication() {
		return t.GetFor(ctx, client, t.ServerID.Value)
	}
	app, err := t.application(ctx)
	if err != nil {
		return identity.Token{}, err
	}
	return client.ApplicationToken(ctx, app, t.ServerID.Value)
}

// IsForAKS reports whether the audience is that of every AKS cluster.
func (t *Token) IsForAKS() bool {
	return strings.Contains(strings.ToLower(t.ServerID.Value), AKSServerID)
}
