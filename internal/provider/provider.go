// Package provider is arclogin's entry in kubelet's CredentialProviderConfig, and kubelet's rules for that file.
package provider

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8sjson "k8s.io/apimachinery/pkg/util/json"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	configv1 "k8s.io/kubelet/config/v1"
	providerv1 "k8s.io/kubelet/pkg/apis/credentialprovider/v1"

	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/document"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/kubelet"
	"github.com/arclogin/arclogin/internal/outfile"
	"github.com/arclogin/arclogin/internal/program"
	"github.com/arclogin/arclogin/internal/safefile"
)

const (
	configKind = "CredentialProviderConfig"
	// DefaultPath is where the config goes, unless kubelet names another place.
	DefaultPath = "/etc/kubernetes/credential-providers.yaml"
)

// Config describes the provider config for one kubelet.
type Config struct {
	Version kubelet.Version
	// OS is linux or windows.
	OS   string
	Pull *invocation.Pull
	// PerPod has kubelet send each pod's service account token.
	PerPod bool
	// Proxy and NoProxy go into the provider's environment.
	Proxy, NoProxy string
	// Notify hears of what might surprise.
	Notify func(string)

	// env is carried over from an earlier entry.
	env invocation.Env
}

// Write puts arclogin's entry into the config at out, or if that is stdout returns a config.
func (c Config) Write(ctx context.Context, out string) (stdout []byte, err error) {
	entry, err := c.Entry()
	if err != nil {
		return nil, err
	}
	return outfile.Update(ctx, out, c.Notify, func(old []byte) ([]byte, bool, error) { return c.Merge(entry, old, c.comments()) })
}

// Entry uses v1's types for every version: the older ones are subsets of it.
func (c Config) Entry() (entry configv1.CredentialProvider, err error) {
	warnings, errPull := c.Pull.ForFile()
	registries, errRegistries := c.Pull.Registries()
	if err := cmp.Or(errPull, errRegistries); err != nil {
		return entry, err
	}
	if c.Pull.Timeout.Value >= time.Minute {
		warnings = append(warnings, "kubelet kills a provider after 60s, whatever its --timeout")
	}
	for _, warning := range warnings {
		c.Notify("warning: " + warning)
	}
	entry = configv1.CredentialProvider{
		Name: "arclogin", APIVersion: providerv1.GroupName + "/" + c.Version.ProviderAPIVersions()[0], Args: c.Pull.Args(), MatchImages: registries.Patterns(),
		// Required, though every answer states its own.
		DefaultCacheDuration: &metav1.Duration{Duration: 10 * time.Minute},
	}
	if c.OS == "windows" && c.Version < kubelet.AddsExe {
		entry.Name += ".exe"
	}
	if c.Proxy != "" {
		proxy, err := url.Parse(c.Proxy)
		if err != nil || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme) || invocation.CheckURL("", "http://"+proxy.Host+proxy.Path, "http") != nil {
			return entry, badinput.Errorf("--https-proxy is not a proxy's URL").WithFix("give it as http://HOST:PORT")
		}
	}
	for _, variable := range c.env.With("HTTPS_PROXY", c.Proxy).With("NO_PROXY", c.NoProxy) {
		entry.Env = append(entry.Env, configv1.ExecEnvVar(variable))
	}
	if c.PerPod {
		if c.Version < kubelet.WithTokenAttributes {
			return entry, badinput.Errorf("kubelet %s cannot send service account tokens", c.Version).WithFix("--per-pod needs kubelet " + kubelet.WithTokenAttributes.String() + " or later")
		}
		entry.TokenAttributes = perPodAttributes(c.Version)
	}
	return entry, nil
}

func perPodAttributes(version kubelet.Version) *configv1.ServiceAccountTokenAttributes {
	attributes := &configv1.ServiceAccountTokenAttributes{
		ServiceAccountTokenAudience: "api://AzureADTokenExchange", RequireServiceAccount: new(true),
		RequiredServiceAccountAnnotationKeys: []string{acr.ClientIDAnnotation, acr.TenantIDAnnotation},
	}
	if version >= kubelet.WithCacheType {
		attributes.CacheType = configv1.TokenServiceAccountTokenCacheType
	}
	return attributes
}

// providerFile keeps each entry as it was written, unknown fields and all.
type providerFile struct {
	metav1.TypeMeta
	Providers []json.RawMessage `json:"providers"`
}

// Merge returns old with entry in the place of arclogin's, or after the others.
func (c Config) Merge(entry configv1.CredentialProvider, old []byte, comments string) (content []byte, loses bool, err error) {
	ours, err := json.Marshal(entry)
	if err != nil {
		return nil, false, err
	}
	// The type always writes this field, and a kubelet that lacks it refuses even an empty one.
	ours = bytes.Replace(ours, []byte(`"cacheType":"",`), nil, 1)

	var file providerFile
	var fields map[string]json.RawMessage
	object, err := document.ToJSON("the old config", old)
	if err = cmp.Or(err, document.CheckUnambiguous("the old config", old), k8sjson.Unmarshal(object, &file), json.Unmarshal(object, &fields)); err != nil || cmp.Or(file.Kind, configKind) != configKind {
		if text, _ := safefile.Text("", old); err != nil && strings.Count(text, "matchImages") > len(regexp.MustCompile(`name"?:\s*"?arclogin`).FindAllString(text, -1)) {
			return nil, false, badinput.Errorf("%v, and it has other providers, which would be lost", err).WithFix("correct it, or move it away")
		}
		file, loses = providerFile{}, true
	}
	delete(fields, "apiVersion")
	delete(fields, "kind")
	loses = loses || len(fields) > 1 || file.Providers == nil
	var entries []json.RawMessage
	for _, raw := range file.Providers {
		var other configv1.CredentialProvider
		_ = json.Unmarshal(raw, &other) // a bad entry is kept as it is
		if program.IsArclogin(other.Name) {
			loses, raw, ours = loses || isEdited(other, raw, entry), ours, nil
		} else if overlaps(other, entry) {
			c.Notify(fmt.Sprintf("warning: the provider %q matches some of the same images, so kubelet will run both", other.Name))
		}
		entries = append(entries, raw)
	}
	file = providerFile{
		metav1.TypeMeta{APIVersion: configv1.GroupName + "/" + c.Version.ProviderAPIVersions()[0], Kind: configKind},
		slices.DeleteFunc(append(entries, ours), func(raw json.RawMessage) bool { return raw == nil }),
	}
	body, err := document.ToYAML(file)
	content = append([]byte(comments), body...)
	return content, loses || document.LosesComments(withoutOurComments(old), content), err
}

// Inherit takes from arclogin's entry in old whatever the flags leave open.
func (c *Config) Inherit(old []byte, given func(flag string) bool) {
	var config configv1.CredentialProviderConfig
	object, _ := document.ToJSON("", old)
	_ = k8sjson.Unmarshal(object, &config) // what can be read will do
	for _, entry := range config.Providers {
		if !program.IsArclogin(entry.Name) {
			continue
		}
		if pull, err := invocation.ParsePull(entry.Name, entry.Args, invocation.Env{}.Get); err == nil {
			c.Pull.Inherit(pull)
		}
		c.PerPod = c.PerPod || !given("per-pod") && entry.TokenAttributes != nil
		for _, v := range entry.Env {
			if !given(strings.ReplaceAll(strings.ToLower(v.Name), "_", "-")) {
				c.env = append(c.env, clientcmdv1.ExecEnvVar(v))
			}
		}
	}
}

// isEdited reports whether arclogin's old entry has something that acr-config did not write, and entry lacks.
func isEdited(old configv1.CredentialProvider, raw json.RawMessage, entry configv1.CredentialProvider) bool {
	entry.Name, entry.APIVersion, entry.TokenAttributes = old.Name, old.APIVersion, perPodAttributes(kubelet.WithCacheType)
	if pull, err := invocation.ParsePull(old.Name, old.Args, invocation.Env{}.Get); err == nil && pull.AzureJSON == "" {
		registries, _ := pull.Registries()
		entry.Args, entry.MatchImages = pull.Args(), append(registries.Patterns(), entry.MatchImages...)
	}
	covered, err := json.Marshal(entry)
	return err != nil || !document.Contains(covered, raw)
}

func overlaps(a, b configv1.CredentialProvider) bool {
	return slices.ContainsFunc(a.MatchImages, func(image string) bool { return Matches(b, image) }) ||
		slices.ContainsFunc(b.MatchImages, func(image string) bool { return Matches(a, image) })
}

func withoutOurComments(file []byte) []byte {
	var c Config
	_, _ = fmt.Sscanf(string(file), "# Pulls from Azure Container Registry for kubelet 1.%d on %s", &c.Version, &c.OS)
	c.OS, c.PerPod = strings.TrimSuffix(c.OS, "."), bytes.Contains(file, []byte("tokenAttributes"))
	return bytes.TrimPrefix(file, []byte(c.comments()))
}

// comments say how to install the config.
func (c Config) comments() string {
	file, dir, program := DefaultPath, "/usr/lib/arclogin/providers", "/arclogin"
	if c.OS == "windows" {
		file, dir, program = `C:\k\credential-providers.yaml`, `C:\k\credential-providers`, `\arclogin.exe`
	}
	text := fmt.Sprintf(`# Pulls from Azure Container Registry for kubelet %s on %s. Start kubelet with:
#   --image-credential-provider-config=%s
#   --image-credential-provider-bin-dir=%s
# kubelet does not start unless both this file and %s exist.
`, c.Version, c.OS, file, dir, dir+program)
	switch {
	case c.Version < kubelet.WithV1:
		text += "# This kubelet has no v1 config: it would exit on one. Leave the KubeletCredentialProviders gate on.\n"
	case c.Version == kubelet.BuiltInACROff:
		text += "# From this version the DisableKubeletCloudCredentialProviders gate is on, which turns off\n" +
			"# kubelet's built-in ACR support. Leave it on: this provider takes over.\n"
	case c.Version >= kubelet.BuiltInACRGone:
		text += "# This kubelet has no built-in ACR support: without a provider, private pulls get 401.\n"
	}
	if c.PerPod {
		text += "# Only pods whose service account has both annotations get credentials; none gets the node's.\n" +
			"# Nodes need the verb request-serviceaccounts-token-audience on api://AzureADTokenExchange.\n"
		if c.Version < kubelet.WithCacheType {
			text += "# This kubelet needs --feature-gates=KubeletServiceAccountTokenForCredentialProviders=true.\n"
		}
	}
	return text
}
