package kubelet

import (
	"context"
	"strings"
)

// InstalledWith takes dropIn, unless that is nil, for the content of setup's own drop-in.
func (m Machine) InstalledWith(dropIn []byte) (Kubelet, error) {
	if dropIn == nil {
		return m.Installed(context.Background())
	}
	base, err := m.WithoutDropIn(context.Background())
	if _, unknown := base.DropIn(nil); unknown != "" || len(dropIn) == 0 {
		return base, err
	}
	variables, _, _ := strings.Cut(string(dropIn), "ExecStart=")
	return base.With(m.DropInFlags([]byte(variables + "ExecStart=kubelet" + ourFlags))...), err
}

const ourFlags = " $ARCLOGIN_JOIN_FLAGS $ARCLOGIN_PULL_FLAGS"

// ExecStart is the unit's line, as written.
func (k Kubelet) ExecStart() string { return k.service.ExecStart }

// HasOldCommandLine reports whether the other unit files have changed the line that setup's drop-in repeats.
func (m Machine) HasOldCommandLine(now Kubelet) bool {
	base, err := m.InstalledWith([]byte{})
	return err == nil && strings.HasSuffix(now.ExecStart(), ourFlags) && now.ExecStart() != base.ExecStart()+ourFlags
}

// IsStale reports whether a running kubelet lacks what its next start would give it.
func (k Kubelet) IsStale(next Kubelet) bool {
	return Machine{}.StaleReason(k, next) != ""
}
