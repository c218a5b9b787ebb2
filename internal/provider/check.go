package provider

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"k8s.io/apimachinery/pkg/util/validation"
	configv1 "k8s.io/kubelet/config/v1"
	providerv1 "k8s.io/kubelet/pkg/apis/credentialprovider/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/document"
	"github.com/arclogin/arclogin/internal/kubelet"
	"github.com/arclogin/arclogin/internal/program"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Installation is a provider config as one kubelet would meet it.
type Installation struct {
	// Config is a file, or a directory of them.
	Config, BinDir string
	// Version is zero if it is not known. Then the newest kubelet is assumed.
	Version kubelet.Version
	// Gates are kubelet's feature gates, or nil if they are not known.
	Gates map[string]bool

	// Planned has the files that setup is about to write, by path.
	Planned map[string][]byte
}

// Check returns the providers, or what would stop kubelet. These rules are a copy
// of kubelet's, and the end-to-end tests hold them against real ones.
func (in Installation) Check() (all []configv1.CredentialProvider, err error) {
	if in.Version == 0 {
		in.Version = kubelet.WithCacheType
	}
	files := []string{in.Config}
	if entries, err := os.ReadDir(in.Config); err == nil && in.Version >= kubelet.WithConfigDirectory {
		files = slices.Collect(maps.Keys(in.Planned))
		for _, entry := range entries {
			files = append(files, filepath.Join(in.Config, entry.Name()))
		}
		files = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(files))), func(path string) bool {
			return !slices.Contains([]string{".json", ".yaml", ".yml"}, filepath.Ext(path))
		})
	}
	for _, file := range files {
		in.Config = file // so that a problem names it
		providers, err := in.decode()
		if err != nil {
			return nil, err
		}
		for _, p := range providers {
			if slices.ContainsFunc(all, func(other configv1.CredentialProvider) bool { return other.Name == p.Name }) {
				return nil, in.problem("has two providers named %q", p.Name)
			}
			if err := cmp.Or(in.checkProvider(p), in.checkTokenAttributes(p), in.CheckProgram(p.Name)); err != nil {
				return nil, InEntry(p.Name, err)
			}
			all = append(all, p)
		}
	}
	if len(all) == 0 {
		return nil, in.problem("has no providers")
	}
	return all, nil
}

// ConfigError is a fault in a provider config that writing it again would cure.
type ConfigError struct{ error }

// Unwrap gives the cause and its fix.
func (e ConfigError) Unwrap() error { return e.error }

// BadConfig returns a ConfigError.
func BadConfig(format string, args ...any) error {
	return ConfigError{badinput.Errorf(format, args...).WithFix("write the config again, adding any identity and mirror flags")}
}

// InEntry blames err on one provider. Writing the config again cures only arclogin's entry, and only under that name.
func InEntry(name string, err error) error {
	if _, ok := errors.AsType[ConfigError](err); ok && !program.IsArclogin(name) {
		return badinput.Errorf("%v", err).WithFix("correct that entry by hand")
	}
	return err
}

func (in Installation) problem(format string, args ...any) error {
	return BadConfig("%s %s", safetext.Line(in.Config), fmt.Sprintf(format, args...))
}

func (in Installation) knows(group, apiVersion string) bool {
	version, ok := strings.CutPrefix(apiVersion, group+"/")
	return ok && slices.Contains(in.Version.ProviderAPIVersions(), version)
}

func (in Installation) decode() ([]configv1.CredentialProvider, error) {
	object, repeatsKey, err := kubelet.ReadAsKubelet(in.Config, in.Planned[in.Config])
	if _, unreadable := errors.AsType[syscall.Errno](err); unreadable && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	} else if err != nil {
		return nil, BadConfig("%v", err)
	}
	var config configv1.CredentialProviderConfig
	strict, err := strictjson.UnmarshalStrict(object, &config)
	if repeatsKey {
		strict = append(strict, errors.New("repeated key"))
	}
	isV1 := config.APIVersion == configv1.GroupName+"/v1"
	for i, p := range config.Providers {
		if p.TokenAttributes != nil && (!isV1 || in.Version < kubelet.WithTokenAttributes) {
			strict, config.Providers[i].TokenAttributes = append(strict, errors.New("tokenAttributes, which needs a v1 config and kubelet 1.33")), nil
		}
	}
	switch {
	case err != nil:
		return nil, in.problem("has a value of the wrong kind%s; a duration is written as 10m", document.MismatchedField(err))
	case config.Kind != configKind:
		return nil, in.problem("is not a %s", configKind)
	case !in.knows(configv1.GroupName, config.APIVersion):
		return nil, in.problem("has apiVersion %q, on which kubelet %s exits", safetext.Excerpt(config.APIVersion), in.Version)
	case len(strict) > 0 && in.Version >= kubelet.StrictConfig:
		return nil, in.problem("has what kubelet %s exits on: %s", in.Version, safetext.Excerpt(strict[0].Error()))
	}
	return config.Providers, nil
}

func (in Installation) checkProvider(p configv1.CredentialProvider) error {
	switch {
	case strings.Trim(p.Name, ".") == "" || strings.ContainsAny(p.Name, `/\ `):
		return in.problem("has a provider whose name %q is not a file name", p.Name)
	case !in.knows(providerv1.GroupName, p.APIVersion):
		return in.problem("gives %q the apiVersion %q, on which kubelet %s exits", p.Name, p.APIVersion, in.Version)
	case len(p.MatchImages) == 0 || p.DefaultCacheDuration == nil:
		return in.problem("lacks matchImages or defaultCacheDuration for %q, and kubelet requires both", p.Name)
	case p.DefaultCacheDuration.Duration < 0:
		return in.problem("gives %q a negative defaultCacheDuration", p.Name)
	}
	for _, pattern := range p.MatchImages {
		if _, err := url.Parse("https://" + pattern); err != nil {
			return in.problem("has the pattern %q, which kubelet cannot parse: only the host's name takes a *", pattern)
		}
	}
	return nil
}

func (in Installation) checkTokenAttributes(p configv1.CredentialProvider) error {
	const gate = "KubeletServiceAccountTokenForCredentialProviders"
	a := p.TokenAttributes
	if a == nil {
		return nil
	}
	keys := slices.Concat(a.RequiredServiceAccountAnnotationKeys, a.OptionalServiceAccountAnnotationKeys)
	on, stated := in.Gates[gate]
	var problem string
	switch {
	case !on && (stated || in.Gates != nil && in.Version < kubelet.WithCacheType):
		return badinput.Errorf("%s has tokenAttributes, and kubelet's feature gate %s is off", safetext.Line(in.Config), gate).WithFix("turn it on, or leave out --per-pod")
	case p.APIVersion != providerv1.GroupName+"/v1":
		problem = "need the provider's apiVersion to be v1"
	case a.ServiceAccountTokenAudience == "" || a.RequireServiceAccount == nil:
		problem = "lack serviceAccountTokenAudience or requireServiceAccount"
	case !*a.RequireServiceAccount && len(a.RequiredServiceAccountAnnotationKeys) > 0:
		problem = "require annotations, but not a service account"
	case len(slices.Compact(slices.Sorted(slices.Values(keys)))) < len(keys),
		slices.ContainsFunc(keys, func(key string) bool { return len(validation.IsQualifiedName(strings.ToLower(key))) > 0 }):
		problem = "have an annotation key that is repeated or not valid"
	case in.Version >= kubelet.WithCacheType && a.CacheType != configv1.TokenServiceAccountTokenCacheType && a.CacheType != configv1.ServiceAccountServiceAccountTokenCacheType,
		in.Version < kubelet.WithCacheType && a.CacheType != "":
		problem = "are for another kubelet: a cacheType of Token or ServiceAccount is required from 1.34, and refused before"
	default:
		return nil
	}
	return in.problem("has tokenAttributes for %q that %s", p.Name, problem)
}

func (in Installation) CheckProgram(name string) error {
	file, err := filepath.Abs(filepath.Join(in.BinDir, name))
	if _, planned := in.Planned[file]; planned {
		return nil
	}
	if err == nil {
		_, err = exec.LookPath(file)
	}
	if err == nil && runtime.GOOS == "windows" && in.Version < kubelet.AddsExe {
		_, err = os.Stat(file)
	}
	if err != nil {
		return badinput.Errorf("the provider %q has no program at %s, so kubelet would not start", name, safetext.Line(file)).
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
