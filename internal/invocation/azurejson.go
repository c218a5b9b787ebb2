package invocation

import (
	"context"
	"strings"

	providerv1 "k8s.io/kubelet/pkg/apis/credentialprovider/v1"

	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
)

// azureConfig is what we use of the cloud provider's azure.json.
type azureConfig struct {
	managedIdentity                       bool
	userAssigned, clientID, secret, cloud string
	// unknownCloud is not fatal, because most pulls do not depend on the cloud.
	unknownCloud error
}

func readRegular(ctx context.Context, path string) ([]byte, error) {
	return safefile.Await(ctx, path, func() ([]byte, error) { return safefile.ReadRegular(path, safefile.MaxSize) })
}

func parseAzureConfig(name string, data []byte) (azureConfig, error) {
	file, err := parseLoose(name, data)
	if err != nil {
		return azureConfig{}, err
	}
	c := azureConfig{
		managedIdentity: file.boolean("useManagedIdentityExtension"),
		userAssigned:    strings.TrimSpace(file.text("userAssignedIdentityID")),
		clientID:        strings.TrimSpace(file.text("aadClientId")),
		secret:          file.text("aadClientSecret"),
		cloud:           strings.TrimSpace(file.text("cloud")),
	}
	_, isKnown := acr.CloudNamed(c.cloud)
	if !isKnown && !c.isCustomCloud() {
		want := acr.CloudNames() + " or AzureStackCloud; for another cloud, give --authority-host"
		c.unknownCloud = file.badValue("cloud", want)
	}
	return c, file.err
}

func (c azureConfig) isCustomCloud() bool { return strings.EqualFold(c.cloud, "AzureStackCloud") }

// identityFlag returns the name of the flag that userAssignedIdentityID stands for.
func (c azureConfig) identityFlag() string {
	if strings.Contains(strings.ToLower(c.userAssigned), "/subscriptions/") {
		return "identity-resource-id"
	}
	return "client-id"
}

// servicePrincipal returns the file's, which ACR accepts as a user name and password.
func (c azureConfig) servicePrincipal(path string) (providerv1.AuthConfig, error) {
	// "msi" is the placeholder of a cluster that has no service principal.
	if c.clientID == "" || c.secret == "" || strings.EqualFold(c.clientID, "msi") {
		const cause = "%s turns the managed identity off, and has no service principal"
		return providerv1.AuthConfig{}, badinput.Errorf(cause, safetext.Line(path)).
			WithFix("set useManagedIdentityExtension to true, or set aadClientId and aadClientSecret")
	}
	return providerv1.AuthConfig{Username: c.clientID, Password: c.secret}, nil
}

// endpoints returns the sign-in URL of the cloud, if it names one, and a custom cloud's registry suffix.
func (c azureConfig) endpoints(
	ctx context.Context, getenv func(string) string,
) (authority string, suffixes []string, err error) {
	if c.cloud == "" {
		return "", nil, nil
	}
	if cloud, isKnown := acr.CloudNamed(c.cloud); isKnown {
		return cloud.Authority, nil, nil
	}
	if !c.isCustomCloud() {
		return "", nil, c.unknownCloud
	}
	path := getenv("AZURE_ENVIRONMENT_FILEPATH")
	if path == "" {
		return "", nil, badinput.Errorf("the cloud is AzureStackCloud, and AZURE_ENVIRONMENT_FILEPATH is not set").
			WithFix("set it in the provider's env to the file that describes the cloud")
	}
	data, err := readRegular(ctx, path)
	if err != nil {
		return "", nil, err
	}
	file, err := parseLoose(path, data)
	if err != nil {
		return "", nil, err
	}
	authority = file.text("activeDirectoryEndpoint")
	suffixes = strings.Fields(file.text("containerRegistryDNSSuffix"))
	return authority, suffixes, file.err
}
