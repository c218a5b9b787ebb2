package node

import (
	"bytes"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configv1 "k8s.io/kubelet/config/v1"
	providerv1 "k8s.io/kubelet/pkg/apis/credentialprovider/v1"
	"sigs.k8s.io/yaml"

	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/invocation"
)

const configKind = "CredentialProviderConfig"

// Provider describes the provider config for one kubelet.
type Provider struct {
	Version Version
	// OS is linux or windows.
	OS   string
	Pull *invocation.Pull
	// PerPod has kubelet send each pod's service account token.
	PerPod bool
}

// Marshal returns the file, with comments on how to install it.
// The older versions of the format are subsets of v1, so its types serve for all.
func (c Provider) Marshal() ([]byte, error) {
	if c.OS != "linux" && c.OS != "windows" {
		return nil, input.Errorf("unknown operating system %q", c.OS).WithFix("give --os linux or --os windows")
	}
	registries, err := c.Pull.Registries()
	if err != nil {
		return nil, err
	}
	version := c.Version.apiVersions()[0]
	provider := configv1.CredentialProvider{
		Name: "arclogin", APIVersion: providerv1.GroupName + "/" + version, Args: c.Pull.Args(), MatchImages: registries.Patterns(),
		// Required, though every answer states its own.
		DefaultCacheDuration: &metav1.Duration{Duration: 10 * time.Minute},
	}
	if c.OS == "windows" && c.Version < addsExe {
		provider.Name += ".exe"
	}
	if c.PerPod {
		if c.Version < withTokenAttributes {
			return nil, input.Errorf("kubelet %s cannot send service account tokens", c.Version).WithFix("--per-pod needs kubelet " + withTokenAttributes.String() + " or later")
		}
		provider.TokenAttributes = &configv1.ServiceAccountTokenAttributes{
			ServiceAccountTokenAudience: "api://AzureADTokenExchange", RequireServiceAccount: new(true),
			RequiredServiceAccountAnnotationKeys: []string{acr.ClientIDAnnotation, acr.TenantIDAnnotation},
		}
		if c.Version >= withCacheType {
			provider.TokenAttributes.CacheType = configv1.TokenServiceAccountTokenCacheType
		}
	}
	body, err := yaml.Marshal(configv1.CredentialProviderConfig{
		TypeMeta:  metav1.TypeMeta{APIVersion: configv1.GroupName + "/" + version, Kind: configKind},
		Providers: []configv1.CredentialProvider{provider},
	})
	// The type always writes this field, and a kubelet that lacks it refuses even an empty one.
	body = bytes.Replace(body, []byte("\n    cacheType: \"\"\n"), []byte("\n"), 1)
	return append([]byte(c.comments()), body...), err
}

func (c Provider) comments() string {
	file, dir, program := "/etc/kubernetes/credential-providers.yaml", "/usr/lib/arclogin/providers", "/arclogin"
	if c.OS == "windows" {
		file, dir, program = `C:\k\credential-providers.yaml`, `C:\k\credential-providers`, `\arclogin.exe`
	}
	text := fmt.Sprintf(`# Pulls from Azure Container Registry for kubelet %s on %s. Start kubelet with:
#   --image-credential-provider-config=%s
#   --image-credential-provider-bin-dir=%s
# kubelet does not start unless both this file and %s exist.
`, c.Version, c.OS, file, dir, dir+program)
	switch {
	case c.Version < withV1:
		text += "# This kubelet has no v1 config: it would exit on one. Leave the KubeletCredentialProviders gate on.\n"
	case c.Version == builtInACROff:
		text += "# From this version the DisableKubeletCloudCredentialProviders gate is on, which turns off\n" +
			"# kubelet's built-in ACR support. Leave it on: this provider takes over.\n"
	case c.Version >= builtInACRGone:
		text += "# This kubelet has no built-in ACR support: without a provider, private pulls get 401.\n"
	}
	if c.PerPod {
		text += "# Only pods whose service account has both annotations get credentials; none gets the node's.\n" +
			"# Nodes need the verb request-serviceaccounts-token-audience on api://AzureADTokenExchange.\n"
		if c.Version < withCacheType {
			text += "# This kubelet needs --feature-gates=KubeletServiceAccountTokenForCredentialProviders=true.\n"
		}
	}
	return text
}
