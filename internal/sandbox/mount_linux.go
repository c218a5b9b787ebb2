package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// hide makes path absent, and makes creating it touch nothing real.
// The directories in private are already copies.
func hide(path string, private map[string]bool) error {
	dir, name := filepath.Dir(path), filepath.Base(path)
	resolved, err := filepath.EvalSymlinks(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return hide(dir, private)
	}
	if err != nil {
		return err
	}
	if resolved == "/" {
		return fmt.Errorf("the directory /%s must exist", name)
	}
	if private[resolved] {
		return nil // no two traces share a directory, except by a link
	}
	private[resolved] = true
	return shadow(resolved, name)
}

// shadow covers dir with a tmpfs that shows all its entries but one.
// The rest must stay: Go, or the checkout itself, may live in /opt.
func shadow(dir, omit string) error {
	covered, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer covered.Close()
	entries, err := covered.ReadDir(-1)
	if err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755"); err != nil {
		return os.NewSyscallError("mount", err)
	}
	for _, entry := range entries {
		if entry.Name() == omit {
			continue
		}
		// The open directory still leads under the new mount.
		from, to := fmt.Sprintf("/proc/self/fd/%d/%s", covered.Fd(), entry.Name()), filepath.Join(dir, entry.Name())
		if err := mirror(from, to, entry.Type()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("keeping %s: %w", to, err)
		}
	}
	return nil
}

func mirror(from, to string, kind fs.FileMode) error {
	var err error
	switch kind {
	case fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	case fs.ModeDir:
		err = os.Mkdir(to, 0o755)
	default:
		err = os.WriteFile(to, nil, 0o644)
	}
	if err != nil {
		return err
	}
	return unix.Mount(from, to, "", unix.MS_BIND|unix.MS_REC, "")
}
