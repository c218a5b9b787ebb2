package kubelet

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"time"
)

// IsStale reports whether a running kubelet lacks what its next start would give it. It reads its configs only as it starts.
func (k Kubelet) IsStale(next Kubelet) bool {
	// A specifier such as %H is systemd's to expand.
	if next.Program != "" && !next.Embedded && !strings.Contains(strings.Join(next.Args, ""), "%") && !slices.Equal(k.Args, next.Args) {
		return true
	}
	return slices.ContainsFunc([]string{ConfigFlag, ProviderConfigFlag}, func(flag string) bool {
		info, err := os.Stat(cmp.Or(k.File(flag), next.File(flag)))
		return err == nil && time.Since(info.ModTime()) >= 0 && time.Since(info.ModTime()) < k.Age
	})
}
