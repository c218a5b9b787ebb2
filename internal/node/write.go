package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Write replaces path with data, readable only by its owner. A link stays a link.
func Write(path string, data []byte) error {
	if err := replace(path, data); err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err // its path is the temporary file's
		}
		return input.Errorf("cannot write %s: %w", safetext.Line(path), err).
			WithFix("check that its directory exists, is writable and has space; nothing was changed")
	}
	return nil
}

func replace(path string, data []byte) error {
	var old fs.FileInfo
	if _, err := os.Lstat(path); err == nil {
		if old, err = os.Stat(path); err != nil || !old.Mode().IsRegular() {
			return errors.New("it is not a regular file, or a link to one")
		}
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	// A dot file, because kubelet reads every *.yaml in a configuration directory.
	temp, err := os.CreateTemp(filepath.Dir(path), fmt.Sprintf(".%s.*.tmp", filepath.Base(path)))
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }() // already gone after the rename
	defer temp.Close()
	if old != nil {
		keepOwner(temp, old)
	}
	if _, err := temp.Write(data); err != nil {
		return err
	}
	if err := temp.Sync(); err != nil {
		return err
	}
	if err := temp.Close(); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
