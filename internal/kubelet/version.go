package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Version is the N of Kubernetes 1.N.
type Version int

// The first versions that have, or lack, something.
const (
	oldest              Version = 24
	WithV1              Version = 26
	BuiltInACROff       Version = 29
	BuiltInACRGone      Version = 30
	AddsExe             Version = 30
	WithTokenAttributes Version = 33
	StrictConfig        Version = 32
	WithConfigDirectory Version = 34
	WithCacheType       Version = 34
)

func (v Version) String() string { return "1." + strconv.Itoa(int(v)) }

// ParseVersion reads "1.25", "v1.29.4+k3s1" or what kubelet, k3s or RKE2 prints for --version.
func ParseVersion(text string) (Version, error) {
	words := strings.Fields(strings.ToLower(text))
	word := append(slices.DeleteFunc(words, func(w string) bool { return slices.Contains([]string{"kubernetes", "k3s", "rke2", "version"}, w) }), "")[0]
	rest, isOne := strings.CutPrefix(strings.TrimPrefix(word, "v"), "1.")
	if end := strings.IndexAny(rest, ".-+"); end >= 0 {
		rest = rest[:end]
	}
	minor, err := strconv.ParseUint(rest, 10, 8)
	switch {
	case !isOne || err != nil:
		return 0, badinput.Errorf("%q is not a kubelet version", safetext.Excerpt(text)).WithFix("give --kubelet-version as 1.29 or v1.29.4")
	case Version(minor) < oldest:
		return 0, badinput.Errorf("kubelet %s is too old", Version(minor)).WithFix("image credential providers are on by default from " + oldest.String())
	}
	return Version(minor), nil
}

// ProviderAPIVersions returns the versions that v knows for the config and for requests, newest first.
func (v Version) ProviderAPIVersions() []string {
	if v < WithV1 {
		return []string{"v1beta1", "v1alpha1"}
	}
	return []string{"v1", "v1beta1", "v1alpha1"}
}

// SkewProblem returns a clause if Kubernetes' version skew policy does not allow the pair, or else "".
func SkewProblem(kubelet, apiServer Version) string {
	allowed := Version(3)
	if kubelet < 25 {
		allowed = 2
	}
	switch {
	case kubelet > apiServer:
		return fmt.Sprintf("kubelet %s is newer than its API server, %s", kubelet, apiServer)
	case apiServer-kubelet > allowed:
		return fmt.Sprintf("kubelet %s is more than %d minor versions older than its API server, %s", kubelet, allowed, apiServer)
	}
	return ""
}

// Version parses text, or if that is empty asks k's program, or the kubelet on PATH.
func (m Machine) Version(ctx context.Context, k Kubelet, text string) (Version, error) {
	if text != "" {
		return ParseVersion(text)
	}
	program := cmp.Or(k.Program, "kubelet")
	if filepath.IsAbs(program) {
		program = m.Root + program
	}
	output, err := run(ctx, program, "--version")
	if err != nil {
		return 0, badinput.Errorf("cannot ask kubelet for its version: %w", err).WithFix("give --kubelet-version, such as 1.29")
	}
	return ParseVersion(output)
}

// run allows for a small board under load, where kubelet takes seconds to print its version.
func run(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, safetext.Excerpt(string(exit.Stderr)))
	}
	return string(output), err
}
