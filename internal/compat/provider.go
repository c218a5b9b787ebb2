package compat

import (
	"cmp"
	"strings"

	"github.com/spf13/pflag"
	providerv1 "k8s.io/kubelet/pkg/apis/credentialprovider/v1"

	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/login"
	"github.com/arclogin/arclogin/internal/safetext"
)

// providerFlags are the flags of acr-credential-provider that we do not have by our own right.
var providerFlags = []foreignFlag{
	{name: "ib-"}, // stands for every --ib-* flag
	{name: "logtostderr", isSwitch: true},
	{name: "log-flush-frequency"},
	{name: "vmodule"},
}

// ProviderFlags are the flags of the acr command: ours, and acr-credential-provider's, hidden.
type ProviderFlags struct {
	set        *pflag.FlagSet
	identity   *login.Flags
	registries *acr.Flags
	// binding is an --ib-* flag that was given.
	binding string
}

// AddProviderFlags adds them to set.
func AddProviderFlags(set *pflag.FlagSet) *ProviderFlags {
	f := &ProviderFlags{set: set, registries: acr.AddFlags(set).WithProviderFlags(set), identity: login.AddFlags(set)}
	addHidden(set, providerFlags)
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if strings.HasPrefix(name, "ib-") && name != "ib-" {
			f.binding, name = name, "ib-"
		}
		return pflag.NormalizedName(name)
	})
	return f
}

// Resolve returns the provider that the flags, the variables and any azure.json describe.
func (f *ProviderFlags) Resolve(getenv func(string) string, warn func(string)) (p acr.Provider, err error) {
	if f.binding != "" {
		return p, input.Errorf("--%s is not supported: identity bindings exist only on AKS's own nodes", safetext.Excerpt(f.binding)).WithFix("remove the --ib-* flags, or keep acr-credential-provider")
	}
	var authority string
	var suffixes []string
	if path := f.set.Arg(0); path != "" {
		data, err := input.ReadRegularFile(path)
		if err != nil {
			return p, err
		}
		config, err := parseAzureConfig(path, data)
		if err != nil {
			return p, err
		}
		if authority, suffixes, err = config.endpoints(getenv); err != nil {
			return p, err
		}
		if !config.managedIdentity && f.identity.NamesIdentity() {
			return p, input.Errorf("%s turns the managed identity off, and a flag names one", safetext.Line(path)).WithFix("set useManagedIdentityExtension to true, or leave the file out")
		}
		if !config.managedIdentity {
			p.Password = func() (providerv1.AuthConfig, error) { return config.password(path) }
		} else if err := f.identity.Inherit(config.identity()); err != nil {
			return p, err
		}
	}
	if p.Node, err = f.identity.Resolve(getenv, warn); err != nil {
		return p, err
	}
	p.Options, err = f.registries.Resolve(suffixes...)
	p.Authority = cmp.Or(p.Authority, authority)
	return p, err
}

// password is the service principal, which ACR accepts as a user name and password.
func (c azureConfig) password(path string) (providerv1.AuthConfig, error) {
	// "msi" is the placeholder of a cluster that has no service principal.
	if c.clientID == "" || c.secret == "" || strings.EqualFold(c.clientID, "msi") {
		return providerv1.AuthConfig{}, input.Errorf("%s turns the managed identity off, and has no service principal", safetext.Line(path)).
			WithFix("set useManagedIdentityExtension to true, or set aadClientId and aadClientSecret")
	}
	return providerv1.AuthConfig{Username: c.clientID, Password: c.secret}, nil
}
