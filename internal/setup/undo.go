package setup

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/arclogin/arclogin/internal/kubelet"
	"github.com/arclogin/arclogin/internal/safefile"
)

// Undo plans to take back what setup wrote, but for what has been edited and what kubelet will still need.
// The drop-in goes first, so that kubelet never names a file that is gone.
func (m Machine) Undo() (*Plan, error) {
	now, err := m.Installed(context.Background())
	if err != nil {
		return nil, err
	}
	p := m.newPlan()
	dropInStays := m.undoFile(p, kubelet.DropInPath, false)
	if p.kubelet = now; !dropInStays {
		if p.kubelet, err = m.InstalledWith([]byte{}); err != nil {
			return nil, err
		}
	}
	after := p.kubelet
	// The stock unit names a config and a bootstrap kubeconfig whether or not there are any. A node that
	// has its certificate goes on with the first, and needs no second.
	issued, _ := safefile.ReadRegular(m.Root+after.File(kubelet.KubeconfigFlag), safefile.MaxLargeSize)
	hasJoined := bytes.Contains(issued, []byte("client-certificate"))
	needed := []string{after.File(kubelet.KubeconfigFlag)}
	if dropInStays || !hasJoined && after.File(kubelet.BootstrapFlag) != at.bootstrap {
		needed = append(needed, after.File(kubelet.BootstrapFlag))
	}
	if !after.Embedded && after.File(kubelet.ProviderConfigFlag) != "" {
		needed = append(needed, m.providerFile(after))
	}
	if dropInStays || hasJoined {
		needed = append(needed, after.File(kubelet.ConfigFlag))
	}
	stays := map[string]bool{}
	for _, path := range []string{now.File(kubelet.BootstrapFlag), at.bootstrap, at.kubeconfig, now.File(kubelet.ConfigFlag), at.config, at.otherConfig, m.providerFile(now), m.providerFile(after), at.providerConfig} {
		if _, done := stays[path]; !done {
			stays[path] = m.undoFile(p, path, slices.Contains(needed, path))
		}
	}
	mentions := func(path, text string) bool {
		content, _ := safefile.ReadRegular(m.Root+path, safefile.MaxSize)
		return stays[path] && bytes.Contains(content, []byte(text))
	}
	m.undoFile(p, at.ca, mentions(now.File(kubelet.ConfigFlag), at.ca))

	link := filepath.Join(m.Root+now.File(kubelet.ProviderDirFlag), "arclogin")
	if mentions(m.providerFile(after), "arclogin") && after.File(kubelet.ProviderConfigFlag) != "" {
		p.Then("kubelet still has arclogin as a provider: take that out before removing the program, or kubelet will not start")
	} else if isMarkedLink(link) {
		p.add(Change{Path: link, Status: Removed, do: func() error {
			if now.Embedded {
				defer removeEmpty(link, 2) // both are setup's
			}
			return os.Remove(link)
		}})
	}
	if len(p.Files) == 0 {
		p.Then("There is nothing of setup's to take back")
	} else if after.Program == "" {
		p.Then("Take out the flags that were added to kubelet by hand: it does not start if they name a file that is gone")
	}
	return p, nil
}

// undoFile plans to remove or restore one file, and reports whether it stays as it is instead.
func (m Machine) undoFile(p *Plan, path string, isNeeded bool) (stays bool) {
	full := m.Root + path
	file, _ := safefile.ReadRegular(full, safefile.MaxSize)
	mark, _, unedited := unstamp(file)
	if mark == (marker{}) {
		return file != nil
	}
	backup, errBackup := safefile.ReadRegular(full+mark.backup, safefile.MaxLargeSize)
	// A backup with a marker is the operator's edit, over which setup was run again.
	earlier, _, _ := unstamp(backup)
	var why string
	switch {
	case !unedited || earlier != marker{}:
		why = "it has been edited since setup wrote it"
	case mark.backup == noBackup && isNeeded:
		why = "kubelet still names it, and would not start without it"
	case mark.backup == noBackup:
		p.add(Change{Path: full, Status: Removed, old: file, do: func() error {
			defer removeEmpty(full, mark.dirs)
			return os.Remove(full)
		}})
		return false
	case errBackup != nil:
		why = "its backup " + path + mark.backup + " cannot be read"
	default:
		p.add(Change{Path: full, Status: Restored, old: file, do: func() error {
			if err := (Change{Path: full, content: backup, mode: mark.mode}).apply(); err != nil {
				return err
			}
			return os.Remove(full + mark.backup)
		}})
		return false
	}
	p.add(Change{Path: full, Status: Kept})
	p.Then(path + " is left alone: " + why)
	return true
}

// removeEmpty removes up to count directories above path. One that is not empty stays.
func removeEmpty(path string, count int) {
	for range count {
		path = filepath.Dir(path)
		_ = os.Remove(path)
	}
}
