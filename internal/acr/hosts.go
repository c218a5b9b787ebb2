// Package acr turns an Azure identity into credentials for Azure Container Registry.
package acr

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/arclogin/arclogin/internal/safetext"
)

var publicSuffixes = []string{"azurecr.io", "azurecr.cn", "azurecr.us", "azurecr.de"}

// Registries says which hosts may be sent a token.
type Registries struct {
	// Suffixes are those of private clouds, in lower case.
	Suffixes []string
	// Mirrors maps a host to the login server that holds its images.
	Mirrors map[string]string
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

func (r Registries) allSuffixes() []string {
	all := slices.Clone(publicSuffixes)
	for _, suffix := range r.Suffixes {
		if !slices.Contains(all, suffix) {
			all = append(all, suffix)
		}
	}
	return all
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
