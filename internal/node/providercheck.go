package node

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	configv1 "k8s.io/kubelet/config/v1"
	providerv1 "k8s.io/kubelet/pkg/apis/credentialprovider/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Installation is a provider config as one kubelet would meet it.
type Installation struct {
	// Config is a file, or a directory of them.
	Config, BinDir string
	// Version is zero if it is not known. Then the newest kubelet is assumed.
	Version Version
}

// Check returns the providers, or what would stop kubelet or make it skip
// the plugin. If image is not empty, a provider must match it.
func (in Installation) Check(image string) ([]configv1.CredentialProvider, error) {
	if in.Version == 0 {
		in.Version = withCacheType
	}
	providers, err := in.providers()
	if err != nil {
		return nil, err
	}
	for i, provider := range providers {
		if err := in.checkProvider(provider); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(providers[:i], func(p configv1.CredentialProvider) bool { return p.Name == provider.Name }) {
			return nil, in.problem("has two providers named %q", provider.Name)
		}
	}
	switch {
	case len(providers) == 0:
		return nil, in.problem("has no providers")
	case image != "" && !slices.ContainsFunc(providers, func(p configv1.CredentialProvider) bool { return Matches(p, image) }):
		return nil, in.problem("has no matchImages pattern for %s, so kubelet would skip the plugin (a * stands for one label)", image)
	}
	return providers, nil
}

// ConfigError is a fault in a provider config that writing it again would cure.
type ConfigError struct{ error }

// Unwrap gives the cause and its fix.
func (e ConfigError) Unwrap() error { return e.error }

// BadConfig returns a ConfigError.
func BadConfig(format string, args ...any) error {
	return ConfigError{input.Errorf(format, args...).WithFix("write the config again, adding any identity and mirror flags")}
}

func (in Installation) problem(format string, args ...any) error {
	return BadConfig("%s %s", safetext.Line(in.Config), fmt.Sprintf(format, args...))
}

func (in Installation) knows(group, apiVersion string) bool {
	version, ok := strings.CutPrefix(apiVersion, group+"/")
	return ok && slices.Contains(in.Version.apiVersions(), version)
}

func (in Installation) providers() (all []configv1.CredentialProvider, err error) {
	files := []string{in.Config}
	if entries, err := os.ReadDir(in.Config); err == nil && in.Version >= withConfigDirectory {
		files = nil
		for _, entry := range entries {
			if slices.Contains([]string{".json", ".yaml", ".yml"}, filepath.Ext(entry.Name())) {
				files = append(files, filepath.Join(in.Config, entry.Name()))
			}
		}
	}
	for _, file := range files {
		in.Config = file // so that a problem names it
		data, err := input.ReadRegularFile(in.Config)
		if err != nil {
			return nil, err
		}
		object, err := input.ToJSON(in.Config, data)
		if err != nil {
			return nil, err
		}
		var config configv1.CredentialProviderConfig
		unknown, err := strictjson.UnmarshalStrict(object, &config, strictjson.DisallowUnknownFields)
		switch {
		case !input.KubernetesReads(data):
			return nil, in.problem("is saved in a form that kubelet cannot read")
		case err != nil:
			return nil, in.problem("has a value of the wrong kind%s", input.MismatchedField(err))
		case config.Kind != configKind:
			return nil, in.problem("is not a %s", configKind)
		case !in.knows(configv1.GroupName, config.APIVersion):
			return nil, in.problem("has apiVersion %q, on which kubelet %s exits", safetext.Excerpt(config.APIVersion), in.Version)
		case len(unknown) > 0 && in.Version >= strictConfig:
			return nil, in.problem("has an %s, on which kubelet %s exits", safetext.Excerpt(unknown[0].Error()), in.Version)
		}
		all = append(all, config.Providers...)
	}
	return all, nil
}

func (in Installation) checkProvider(p configv1.CredentialProvider) error {
	switch {
	case p.Name == "" || strings.ContainsAny(p.Name, `/\ `):
		return in.problem("has a provider whose name %q is not a file name", p.Name)
	case !in.knows(providerv1.GroupName, p.APIVersion):
		return in.problem("gives %q the apiVersion %q, on which kubelet %s exits", p.Name, p.APIVersion, in.Version)
	case len(p.MatchImages) == 0 || p.DefaultCacheDuration == nil:
		return in.problem("lacks matchImages or defaultCacheDuration for %q, and kubelet requires both", p.Name)
	case p.TokenAttributes != nil && in.Version < withTokenAttributes:
		return in.problem("has tokenAttributes, which kubelet %s does not know", in.Version)
	case p.TokenAttributes != nil && (p.TokenAttributes.CacheType != "") != (in.Version >= withCacheType):
		return in.problem("has tokenAttributes for another kubelet: cacheType is required from %s, and refused before", withCacheType)
	}
	file, err := filepath.Abs(filepath.Join(in.BinDir, p.Name))
	if err == nil {
		_, err = exec.LookPath(file)
	}
	if err == nil && runtime.GOOS == "windows" && in.Version < addsExe {
		_, err = os.Stat(file)
	}
	if err != nil {
		return input.Errorf("the provider %q has no program at %s, so kubelet would not start", p.Name, safetext.Line(file)).
			WithFix("put the program, or a link to it, there: a provider's name is its file name")
	}
	return nil
}

// Matches reports whether kubelet would ask provider about image.
func Matches(provider configv1.CredentialProvider, image string) bool {
	return slices.ContainsFunc(provider.MatchImages, func(pattern string) bool { return matches(pattern, image) })
}

// matches follows kubelet: the same number of labels, each matching, the same port, and a prefix of the path.
func matches(pattern, image string) bool {
	patternHost, prefix, _ := strings.Cut(pattern, "/")
	host, repository, _ := strings.Cut(image, "/")
	patternName, patternPort, _ := strings.Cut(patternHost, ":")
	name, port, _ := strings.Cut(host, ":")
	ok, _ := path.Match(strings.ReplaceAll(patternName, ".", "/"), strings.ReplaceAll(name, ".", "/"))
	return ok && port == patternPort && (repository == "" || strings.HasPrefix(repository, prefix))
}
