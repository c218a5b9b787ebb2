package invocation

import (
	"cmp"
	"context"
	"strings"

	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Pull is a run of acr.
type Pull struct {
	Identity
	Suffixes, Audience, Authority, Mirrors Setting[string]
	// AzureJSON is the path of acr-credential-provider's config, or "".
	AzureJSON string
	// binding is an --ib-* flag that was given.
	binding       string
	mirrorsAsNode Setting[bool]
}

// NewPull returns the defaults.
func NewPull() *Pull {
	p := new(Pull)
	p.Options().withDefaults()
	return p
}

// RegistryOptions returns the flags that say which registries are Azure's.
func (p *Pull) RegistryOptions() Options {
	return Options{
		textOption(option{name: "registry-suffix", kind: list, usage: "a private cloud's registry `domain`; may be repeated"}, &p.Suffixes),
		textOption(option{name: "registry-audience", fallback: acr.DefaultAudience, usage: "audience `URL` of the token that a registry is sent"}, &p.Audience),
	}
}

// ProviderOptions adds those that only matter when kubelet is asking.
func (p *Pull) ProviderOptions() Options {
	return append(p.RegistryOptions(),
		textOption(option{name: "authority-host", variables: []string{"AZURE_AUTHORITY_HOST"}, scheme: "https", usage: "a private cloud's sign-in `URL`, for per-pod pulls"}, &p.Authority),
		textOption(option{name: "registry-mirror", shorthand: "r", kind: list, usage: "answer for images on SRC with the credentials of the registry DST: `SRC:DST,...`"}, &p.Mirrors))
}

// Options returns the identity flags and the provider's.
func (p *Pull) Options() Options { return append(p.Identity.Options(), p.ProviderOptions()...) }

// AddFlags declares the flags of acr.
func (p *Pull) AddFlags(set *FlagSet) {
	p.Options().AddTo(set)
	p.addProviderFlags(set)
}

// ParsePull reads a provider's entry in kubelet's config, whose name is the program's.
func ParsePull(program string, args []string, getenv func(string) string) (*Pull, error) {
	p, set := NewPull(), NewFlagSet("acr")
	p.AddFlags(set)
	name, args := Command(program, args)
	if name != "acr" {
		return nil, badinput.Errorf("its args do not start with the word acr")
	}
	if err := set.Parse(args, 1); err != nil {
		return nil, err
	}
	p.AzureJSON = set.Arg(0)
	_, err := p.Resolve(getenv)
	return p, err
}

// Resolve completes a Pull whose flags have been parsed, and returns any warnings.
func (p *Pull) Resolve(getenv func(string) string) (warnings []string, err error) {
	if p.binding != "" {
		return nil, badinput.Errorf("--%s is not supported: arclogin does not use AKS identity bindings", safetext.FirstWord(p.binding)).WithFix("remove the --ib-* flags, or keep acr-credential-provider")
	}
	if !safetext.IsToken(p.Audience.Value) {
		return nil, badinput.Errorf("--registry-audience is empty or has spaces in it").WithFix("leave it out for " + acr.DefaultAudience)
	}
	warnings, err = p.Options().ApplyVariables(getenv)
	return warnings, cmp.Or(err, p.Check())
}

// Registries returns the hosts that may be sent a token, with any further suffixes.
func (p *Pull) Registries(suffixes ...string) (acr.Registries, error) {
	items := func(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }
	return acr.NewRegistries(append(items(p.Suffixes.Value), suffixes...), items(p.Mirrors.Value))
}

// Provider returns what answers kubelet. It reads any azure.json.
func (p *Pull) Provider(ctx context.Context, getenv func(string) string) (provider acr.Provider, err error) {
	var suffixes []string
	if p.AzureJSON != "" {
		if suffixes, err = p.applyAzureJSON(ctx, getenv, &provider); err != nil {
			return provider, err
		}
	}
	provider.Audience, provider.Authority, provider.NodeToken = p.Audience.Value, p.Authority.Value, p.GetFor
	provider.MirrorsAsNode = p.mirrorsAsNode.Value
	provider.Registries, err = p.Registries(suffixes...)
	return provider, err
}

// Inherit takes from old whatever p's flags leave open.
func (p *Pull) Inherit(old *Pull) {
	ours := p.Options()
	for i, o := range old.Options() {
		if o.origin.Layer != Default && (o.text() != "" || o.origin.Name == "--"+o.name) {
			_, _ = ours[i].offer(o.text(), Origin{File, o.origin.Name}) // old has been parsed, so it is valid
		}
	}
	p.AzureJSON = old.AzureJSON
}
