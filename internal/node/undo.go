package node

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/arclogin/arclogin/internal/input"
)

// Undo plans to take back what setup wrote. The drop-in goes first, so that kubelet never names a file that is gone.
func (m Machine) Undo() (*Plan, error) {
	k, err := m.Installed()
	if err != nil {
		return nil, err
	}
	p := m.newPlan()
	paths := []string{dropInPath, k.Flag(BootstrapFlag), at.bootstrap, at.kubeconfig, k.Flag(ConfigFlag), at.config, at.ca, m.providerFile(k), at.providerConfig}
	var kept []byte
	link := filepath.Join(m.Root+k.Flag(ProviderDirFlag), "arclogin")
	target, _ := os.Readlink(link)
	removeLink := target != "" && target == markedLink(target)
	for i, path := range paths {
		file, _ := input.ReadRegularFile(m.Root + path)
		mark, _, unedited := unstamp(file)
		if mark == (marker{}) || slices.Contains(paths[:i], path) {
			removeLink = removeLink && (path != m.providerFile(k) || !bytes.Contains(file, []byte("arclogin")))
			continue
		}
		change, why := undoFile(m.Root+path, file, mark), ""
		switch {
		case !unedited:
			why = "it has been edited since setup wrote it"
		case bytes.Contains(kept, []byte(path)), kept != nil && p.Files[0].Status == Kept && p.Files[0].Path == m.Root+dropInPath:
			why = "kubelet needs it while an edited file stays"
		case mark.backup != "-" && !m.exists(path+mark.backup):
			why = "its backup " + path + mark.backup + " is gone"
		}
		if why != "" {
			change, kept = Change{Path: change.Path, Status: Kept}, append(kept, file...)
			removeLink = removeLink && path != m.providerFile(k)
			p.Then(path + " is left alone: " + why)
		}
		_ = p.add(change, nil)
	}
	if removeLink {
		_ = p.add(Change{Path: link, Status: Removed, do: func() error {
			defer removeEmpty(link, map[bool]int{true: 2}[k.Embedded])
			return os.Remove(link)
		}}, nil)
	}

	if p.kubelet = k; len(p.Files) > 0 && p.Files[0].Path == m.Root+dropInPath && p.Files[0].Status == Removed {
		p.kubelet, err = m.installedWith([]byte{})
	}
	if dir := p.kubelet.Flag(ProviderDirFlag); strings.HasSuffix(dir, "/arclogin/providers") {
		p.Then("kubelet's flags still name " + dir + ": take them out before removing arclogin, or kubelet will not start")
	}
	if len(p.Files) == 0 {
		p.Then("There is nothing of setup's to take back")
	}
	return p, err
}

func undoFile(path string, file []byte, mark marker) Change {
	if mark.backup == "-" {
		return Change{Path: path, Status: Removed, old: file, do: func() error {
			defer removeEmpty(path, mark.dirs)
			return os.Remove(path)
		}}
	}
	backup := path + mark.backup
	content, err := input.ReadLarge(backup)
	return Change{Path: path, Status: Restored, old: file, do: func() error {
		if err == nil {
			err = Change{Path: path, content: content, mode: mark.mode}.apply()
		}
		if err != nil {
			return err
		}
		return os.Remove(backup)
	}}
}

// removeEmpty removes up to count directories above path. One that is not empty stays.
func removeEmpty(path string, count int) {
	for range count {
		path = filepath.Dir(path)
		_ = os.Remove(path)
	}
}
