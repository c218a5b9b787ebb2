// Package acr turns an Azure identity into credentials for Azure Container Registry.
package acr

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safetext"
)

// DefaultAudience holds in all public clouds. Hardened registries refuse the ARM audience.
const DefaultAudience = "https://containerregistry.azure.net"

// Cloud is one of Azure's clouds.
type Cloud struct {
	// Names are as kubelogin and azure.json spell them, the usual one first.
	Names []string
	// Suffix ends its registries' names, and Authority is its sign-in URL.
	Suffix, Authority string
}

var clouds = []Cloud{
	{[]string{"AzurePublicCloud", "AzurePublic", "AzureCloud", ""}, "azurecr.io", "https://login.microsoftonline.com/"},
	{[]string{"AzureChinaCloud"}, "azurecr.cn", "https://login.chinacloudapi.cn/"},
	{[]string{"AzureUSGovernmentCloud", "AzureUSGovernment"}, "azurecr.us", "https://login.microsoftonline.us/"},
	{nil, "azurecr.de", "https://login.microsoftonline.com/"},
}

// CloudNamed finds a cloud by a name in any letter case.
func CloudNamed(name string) (Cloud, bool) {
	for _, cloud := range clouds {
		if slices.ContainsFunc(cloud.Names, func(known string) bool { return strings.EqualFold(known, name) }) {
			return cloud, true
		}
	}
	return Cloud{}, false
}

// CloudNames lists the clouds for a hint.
func CloudNames() string {
	var names []string
	for _, cloud := range clouds {
		names = append(names, cloud.Names[:min(1, len(cloud.Names))]...)
	}
	return "one of " + strings.Join(names, ", ")
}

// cloudOf returns the cloud of a login server, and for a private one the public cloud.
func cloudOf(server string) Cloud {
	return clouds[max(0, slices.IndexFunc(clouds, func(c Cloud) bool { return strings.HasSuffix(server, "."+c.Suffix) }))]
}

// Registries says which hosts may be sent a token.
type Registries struct {
	// Suffixes are those of private clouds, in lower case.
	Suffixes []string
	// Mirrors maps a host to the login server that holds its images.
	Mirrors map[string]string
}

// NewRegistries checks a private cloud's suffixes, and mirrors written as SOURCE:TARGET[/PATH].
func NewRegistries(suffixes, mirrors []string) (r Registries, err error) {
	for _, given := range suffixes {
		suffix := strings.TrimLeft(given, "*.")
		// One label would send tokens to every name under a top-level domain.
		if !isHost(suffix) || !strings.Contains(suffix, ".") || strings.Contains(suffix, ":") {
			return r, badinput.Errorf("%q is not a registry suffix", given).WithFix("give a domain such as azurecr.example.com")
		}
		r.Suffixes = slices.Compact(append(r.Suffixes, strings.ToLower(suffix)))
	}
	// Without the mirrors, so that one is never taken for the target of another.
	direct := r
	r.Mirrors = map[string]string{}
	for _, pair := range mirrors {
		at := strings.LastIndex(pair, ":") // the source may have a port
		// A login is for the whole registry, so the path plays no part.
		host, path, _ := strings.Cut(strings.TrimSuffix(pair[at+1:], "/"), "/")
		source, target := pair[:max(at, 0)], direct.LoginServer(host)
		if !isHost(source) || target == "" || path != "" && !IsRepository(path) {
			return r, badinput.Errorf("%q is not a registry mirror", pair).WithFix("give HOST:LOGIN-SERVER[/PATH], such as --registry-mirror mcr.microsoft.com:myregistry.azurecr.io")
		}
		r.Mirrors[source] = target
	}
	return r, nil
}

// ImageHost returns the registry of an image reference, by Docker's rule: the first
// component, if it could not be a repository's name.
//
// The reference library says the same, as a fuzz test checks, but compiles a
// millisecond of regular expressions at the start of every run.
func ImageHost(image string) string {
	first, _, hasPath := strings.Cut(image, "/")
	if !hasPath || first == "index.docker.io" || !strings.ContainsAny(first, ".:") && first != "localhost" && first == strings.ToLower(first) {
		return "docker.io"
	}
	return first
}

// LoginServer returns the login server for images on host, or "" if it is not ACR.
func (r Registries) LoginServer(host string) string {
	if !isHost(host) {
		return ""
	}
	host = strings.ToLower(host)
	if mirror, ok := r.Mirrors[host]; ok {
		return mirror
	}
	host = strings.TrimSuffix(host, ":443")
	for _, suffix := range r.allSuffixes() {
		name, ok := strings.CutSuffix(host, "."+suffix)
		// NAME, or NAME.REGION.geo. NAME.REGION.data serves blobs and has no login.
		if labels := strings.Split(name, "."); ok && (len(labels) == 1 || len(labels) == 3 && labels[2] == "geo") {
			return host
		}
	}
	return ""
}

// Patterns returns kubelet's matchImages for these registries. A * matches one label only.
func (r Registries) Patterns() (patterns []string) {
	for _, suffix := range r.allSuffixes() {
		patterns = append(patterns, "*."+suffix, "*.*.geo."+suffix)
	}
	return append(patterns, slices.Sorted(maps.Keys(r.Mirrors))...)
}

func (r Registries) allSuffixes() (all []string) {
	for _, cloud := range clouds {
		all = append(all, cloud.Suffix)
	}
	return append(all, slices.DeleteFunc(slices.Clone(r.Suffixes), func(s string) bool { return slices.Contains(all, s) })...)
}

// isHost reports whether s is a DNS name, with or without a port.
func isHost(s string) bool {
	name, port, hasPort := strings.Cut(s, ":")
	if _, err := strconv.ParseUint(port, 10, 16); hasPort && err != nil {
		return false
	}
	return !slices.ContainsFunc(strings.Split(name, "."), func(label string) bool {
		return label == "" || !safetext.ContainsOnly(label, "-") || strings.Trim(label, "-") != label
	})
}

// IsRepository reports whether s is safe as a repository's name in a URL and a scope.
func IsRepository(s string) bool {
	return s == strings.ToLower(s) && !slices.ContainsFunc(strings.Split(s, "/"), func(part string) bool {
		return part == "" || !safetext.ContainsOnly(part, "._-") || strings.Trim(part, "._-") != part
	})
}
