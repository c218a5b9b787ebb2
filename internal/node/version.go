// Package node is kubelet as it is installed: it reads kubelet's files, plans new ones and writes them.
package node

import (
	"context"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Version is the N of Kubernetes 1.N.
type Version int

// The first versions that have, or lack, something.
const (
	oldest              Version = 24
	withV1              Version = 26
	builtInACROff       Version = 29
	builtInACRGone      Version = 30
	addsExe             Version = 30
	withTokenAttributes Version = 33
	strictConfig        Version = 32
	withConfigDirectory Version = 34
	withCacheType       Version = 34
)

func (v Version) String() string { return "1." + strconv.Itoa(int(v)) }

// ParseVersion reads "1.25", "v1.29.4+k3s1" or the output of "kubelet --version".
func ParseVersion(text string) (Version, error) {
	word := strings.TrimSpace(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "kubernetes"))
	rest, isOne := strings.CutPrefix(strings.TrimPrefix(word, "v"), "1.")
	if end := strings.IndexAny(rest, ".-+"); end >= 0 {
		rest = rest[:end]
	}
	minor, err := strconv.ParseUint(rest, 10, 8)
	switch {
	case !isOne || err != nil:
		return 0, input.Errorf("%q is not a kubelet version", safetext.Excerpt(text)).WithFix("give --kubelet-version as 1.29 or v1.29.4")
	case Version(minor) < oldest:
		return 0, input.Errorf("kubelet %s is too old", Version(minor)).WithFix("image credential providers are on by default from " + oldest.String())
	}
	return Version(minor), nil
}

// FindVersion parses text, or if it is empty asks the kubelet on PATH.
func FindVersion(ctx context.Context, text string) (Version, error) {
	if text != "" {
		return ParseVersion(text)
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, "kubelet", "--version")
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if err != nil {
		return 0, input.Errorf("cannot ask kubelet for its version: %w", err).WithFix("give --kubelet-version, such as 1.29")
	}
	return ParseVersion(string(output))
}

// apiVersions returns the versions that v knows for the config and for requests, newest first.
func (v Version) apiVersions() []string {
	if v < withV1 {
		return []string{"v1beta1", "v1alpha1"}
	}
	return []string{"v1", "v1beta1", "v1alpha1"}
}
