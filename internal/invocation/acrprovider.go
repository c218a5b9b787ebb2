package invocation

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	providerv1 "k8s.io/kubelet/pkg/apis/credentialprovider/v1"

	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/document"
	"github.com/arclogin/arclogin/internal/program"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
)

// mirrorsAsNodeFlag is implied by acr-credential-provider's file names, because that is what it does.
const mirrorsAsNodeFlag = "mirrors-as-node"

// isProviderName reports whether path has a file name of acr-credential-provider, as it is built or released.
func isProviderName(path string) bool {
	platform, ok := strings.CutPrefix(strings.TrimPrefix(program.Name(path), "azure-"), "acr-credential-provider")
	return ok && (platform == "" || strings.HasPrefix(platform, "-linux-") || strings.HasPrefix(platform, "-windows-"))
}

// addProviderFlags declares acr-credential-provider's flags.
func (p *Pull) addProviderFlags(set *FlagSet) {
	Options{
		toggleOption(option{name: mirrorsAsNodeFlag}, &p.mirrorsAsNode),
		ignored(option{name: "ib-"}), // stands for every --ib-* flag
		ignored(option{name: "logtostderr", kind: toggle}),
		ignored(option{name: "log-flush-frequency"}),
		ignored(option{name: "vmodule"}),
	}.AddTo(set)
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if strings.HasPrefix(name, "ib-") && name != "ib-" {
			p.binding, name = name, "ib-"
		}
		return pflag.NormalizedName(name)
	})
}

// applyAzureJSON takes the identity and the cloud from the file, and returns a custom cloud's registry
// suffix. If the managed identity is off, it gives provider the way to the service principal.
func (p *Pull) applyAzureJSON(ctx context.Context, getenv func(string) string, provider *acr.Provider) (suffixes []string, err error) {
	data, err := readRegular(ctx, p.AzureJSON)
	if err != nil {
		return nil, err
	}
	config, err := parseAzureConfig(p.AzureJSON, data)
	if err != nil {
		return nil, err
	}
	var authority string
	authority, suffixes, provider.NoAuthority = config.endpoints(ctx, getenv)
	if config.isCustomCloud() && p.Suffixes.Value == "" {
		provider.NoSuffix = provider.NoAuthority
	}
	p.Authority.Value = cmp.Or(p.Authority.Value, authority)

	name := safetext.Line(p.AzureJSON)
	switch {
	case config.managedIdentity:
		option := "client-id"
		if strings.Contains(strings.ToLower(config.userAssigned), "/subscriptions/") {
			option = "identity-resource-id"
		}
		_, err = p.Options().named(option).offer(config.userAssigned, Origin{File, "userAssignedIdentityID in " + name})
		return suffixes, err
	case p.Selector.Origin.Layer == Flag:
		return nil, badinput.Errorf("%s turns the managed identity off, and a flag names one", name).WithFix("set useManagedIdentityExtension to true, or leave the file out")
	}
	// ACR accepts a service principal as a user name and password.
	provider.Password = func() (providerv1.AuthConfig, error) {
		// "msi" is the placeholder of a cluster that has no service principal.
		if config.clientID == "" || config.secret == "" || strings.EqualFold(config.clientID, "msi") {
			return providerv1.AuthConfig{}, badinput.Errorf("%s turns the managed identity off, and has no service principal", name).
				WithFix("set useManagedIdentityExtension to true, or set aadClientId and aadClientSecret")
		}
		return providerv1.AuthConfig{Username: config.clientID, Password: config.secret}, nil
	}
	return suffixes, nil
}

func readRegular(ctx context.Context, path string) ([]byte, error) {
	return safefile.Await(ctx, path, func() ([]byte, error) { return safefile.ReadRegular(path, safefile.MaxSize) })
}

// azureConfig is what we use of the cloud provider's azure.json.
type azureConfig struct {
	managedIdentity                       bool
	userAssigned, clientID, secret, cloud string
	// unknownCloud is not fatal, because most pulls do not depend on the cloud.
	unknownCloud error
}

func parseAzureConfig(name string, data []byte) (c azureConfig, err error) {
	file, err := parseLoose(name, data)
	if err != nil {
		return c, err
	}
	c = azureConfig{
		managedIdentity: file.boolean("useManagedIdentityExtension"),
		userAssigned:    strings.TrimSpace(file.text("userAssignedIdentityID")),
		clientID:        strings.TrimSpace(file.text("aadClientId")),
		secret:          file.text("aadClientSecret"),
		cloud:           strings.TrimSpace(file.text("cloud")),
	}
	if _, known := acr.CloudNamed(c.cloud); !known && !c.isCustomCloud() {
		c.unknownCloud = file.badValue("cloud", acr.CloudNames()+" or AzureStackCloud; for another cloud, give --authority-host")
	}
	return c, file.err
}

func (c azureConfig) isCustomCloud() bool { return strings.EqualFold(c.cloud, "AzureStackCloud") }

// endpoints returns the sign-in URL of the cloud, if it names one, and a custom cloud's registry suffix.
func (c azureConfig) endpoints(ctx context.Context, getenv func(string) string) (authority string, suffixes []string, err error) {
	if c.cloud == "" || c.unknownCloud != nil {
		return "", nil, c.unknownCloud
	}
	if !c.isCustomCloud() {
		cloud, _ := acr.CloudNamed(c.cloud)
		return cloud.Authority, nil, nil
	}
	path := getenv("AZURE_ENVIRONMENT_FILEPATH")
	if path == "" {
		return "", nil, badinput.Errorf("the cloud is AzureStackCloud, and AZURE_ENVIRONMENT_FILEPATH is not set").WithFix("set it in the provider's env to the file that describes the cloud")
	}
	data, err := readRegular(ctx, path)
	if err != nil {
		return "", nil, err
	}
	file, err := parseLoose(path, data)
	if err != nil {
		return "", nil, err
	}
	return file.text("activeDirectoryEndpoint"), strings.Fields(file.text("containerRegistryDNSSuffix")), file.err
}

// looseFile is a flat object whose keys may be in any case. err is its first bad value.
type looseFile struct {
	name, source string
	values       map[string]json.RawMessage
	err          error
}

func parseLoose(name string, data []byte) (*looseFile, error) {
	object, err := document.ToJSON(name, data)
	if err != nil {
		return nil, err
	}
	source, _ := safefile.Text(name, data) // ToJSON has seen to the error
	file := &looseFile{name: safetext.Line(name), source: source}
	return file, json.Unmarshal(object, &file.values)
}

func (f *looseFile) value(key string) (found json.RawMessage) {
	for name, value := range f.values {
		if !strings.EqualFold(name, key) {
			continue
		}
		if found != nil && string(found) != string(value) {
			f.reject(key, "given once")
		}
		found = value
	}
	return found
}

func (f *looseFile) text(key string) (text string) {
	// A bare number is refused: YAML would already have changed one such as 0123.
	if value := f.value(key); value != nil && json.Unmarshal(value, &text) != nil {
		f.reject(key, "text in quotes")
	}
	return text
}

func (f *looseFile) boolean(key string) bool {
	word := strings.ToLower(strings.Trim(string(f.value(key)), `" `))
	on, err := strconv.ParseBool(word)
	if err != nil && word != "" && word != "null" {
		f.reject(key, "true or false")
	}
	return on
}

func (f *looseFile) reject(key, want string) { f.err = cmp.Or(f.err, f.badValue(key, want)) }

func (f *looseFile) badValue(key, want string) error {
	where := f.name
	spaced := strings.NewReplacer(`"`, " ", "'", " ", "{", " ", ",", " ", ":", " : ").Replace(strings.ToLower(f.source))
	for number, line := range strings.Split(spaced, "\n") {
		if strings.Contains(" "+strings.Join(strings.Fields(line), " "), " "+strings.ToLower(key)+" :") {
			where = fmt.Sprintf("%s:%d", f.name, number+1)
		}
	}
	return badinput.Errorf("%s has a bad value for %s", where, key).WithFix("it must be " + want)
}
