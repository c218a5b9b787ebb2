package acr

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/login"
	"github.com/arclogin/arclogin/internal/safetext"
)

// defaultAudience holds in all public clouds. Hardened registries refuse the ARM audience.
const defaultAudience = "https://containerregistry.azure.net"

// Options describe the registries and their cloud.
type Options struct {
	Registries
	Audience string
	// Authority is where pods sign in. By default it follows from the registry's suffix.
	Authority string
}

// Flags are the registry flags of one command.
type Flags struct {
	suffixes, mirrors   []string
	audience, authority string
}

// AddFlags adds the registry flags to set.
func AddFlags(set *pflag.FlagSet) *Flags {
	f := &Flags{}
	set.StringSliceVar(&f.suffixes, "registry-suffix", nil, "a private cloud's registry `domain`; may be repeated")
	set.StringVar(&f.audience, "registry-audience", defaultAudience, "audience `URL` of the token that a registry is sent")
	return f
}

// WithProviderFlags adds those that only matter when kubelet is asking.
func (f *Flags) WithProviderFlags(set *pflag.FlagSet) *Flags {
	set.StringSliceVarP(&f.mirrors, "registry-mirror", "r", nil, "answer for images on SRC with the credentials of the registry DST: `SRC:DST,...`")
	set.StringVar(&f.authority, "authority-host", "", "a private cloud's sign-in `URL`, for per-pod pulls")
	login.Bind(set, "authority-host", "AZURE_AUTHORITY_HOST")
	return f
}

// Resolve checks the parsed flags, with any further suffixes.
func (f *Flags) Resolve(suffixes ...string) (Options, error) {
	o := Options{Audience: f.audience, Authority: f.authority}
	if !safetext.IsToken(o.Audience) {
		return o, input.Errorf("--registry-audience is empty or has spaces in it").WithFix("leave it out for " + defaultAudience)
	}
	for _, given := range slices.Concat(f.suffixes, suffixes) {
		suffix := strings.TrimLeft(strings.TrimSpace(given), "*.")
		// One label would send tokens to every name under a top-level domain.
		if !isHost(suffix) || !strings.Contains(suffix, ".") || strings.Contains(suffix, ":") {
			return o, input.Errorf("%q is not a registry suffix", given).WithFix("give a domain such as azurecr.example.com")
		}
		o.Suffixes = append(o.Suffixes, strings.ToLower(suffix))
	}

	// Kept out of o until the end, so that LoginServer cannot take one mirror for the target of another.
	mirrors := map[string]string{}
	for _, pair := range f.mirrors {
		if pair = strings.ToLower(strings.ReplaceAll(pair, " ", "")); pair == "" {
			continue
		}
		at := strings.LastIndex(pair, ":") // the source may have a port
		source, target := pair[:max(at, 0)], o.LoginServer(pair[at+1:])
		if !isHost(source) || target == "" {
			return o, input.Errorf("%q is not a registry mirror", pair).WithFix("give HOST:LOGIN-SERVER, such as --registry-mirror mcr.microsoft.com:myregistry.azurecr.io")
		}
		mirrors[source] = target
	}
	o.Mirrors = mirrors
	return o, nil
}

// Args returns the flags that give o, leaving out defaults.
func (o Options) Args() (args []string) {
	for _, suffix := range o.Suffixes {
		args = append(args, "--registry-suffix", suffix)
	}
	if o.Audience != defaultAudience {
		args = append(args, "--registry-audience", o.Audience)
	}
	if o.Authority != "" {
		args = append(args, "--authority-host", o.Authority)
	}
	for _, source := range slices.Sorted(maps.Keys(o.Mirrors)) {
		args = append(args, "--registry-mirror", source+":"+o.Mirrors[source])
	}
	return args
}
