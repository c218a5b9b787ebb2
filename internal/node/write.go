package node

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Status is what a write does to a file.
type Status string

// These words are a promise to users, in setup's JSON.
const (
	Created   Status = "created"
	Changed   Status = "changed"
	Unchanged Status = "unchanged"
	Removed   Status = "removed"
	Restored  Status = "restored"
	Kept      Status = "kept"
)

// Change is the planned content of one file.
type Change struct {
	Path   string `json:"path"`
	Status Status `json:"status"`
	// Backup is where the old content is kept first, if any of it would be lost.
	Backup string `json:"backup,omitempty"`

	old, content []byte
	mode         fs.FileMode
	// do, if set, takes the place of writing content.
	do func() error
}

// rewrite makes a file's content from what it holds now, which is nil if it is absent.
// loses says that the old content has something, not arclogin's own, that the new lacks.
type rewrite func(old []byte) (content []byte, loses bool, err error)

// IsStdout reports whether --out names standard output.
func IsStdout(out string) bool { return out == "" || out == "-" || out == "/dev/stdout" }

// update plans and writes one file, with other runs kept out in between. For stdout it only plans.
func update(ctx context.Context, path string, notify func(string), makeContent rewrite) (stdout []byte, err error) {
	if IsStdout(path) {
		stdout, _, err = makeContent(nil)
		return stdout, err
	}
	if os.IsPathSeparator(path[len(path)-1]) {
		return nil, unwritable(path, errors.New("that names a directory"))
	}
	lock, err := lockDirectory(ctx, path)
	if err != nil {
		return nil, err
	}
	defer lock.Close()

	change, err := plan(path, makeContent)
	if err == nil {
		err = change.apply()
	}
	switch {
	case err != nil:
	case change.Status == Unchanged:
		if info, err := os.Stat(path); err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 && os.Chmod(path, change.mode) == nil {
			path += " now has mode 0600; its content"
		}
		notify(path + " is unchanged")
	case change.Backup != "":
		notify("kept the old " + path + " as " + change.Backup + ", because the new one does not have all that it held")
	default:
		now := ourSettings(change.content)
		if gone := slices.DeleteFunc(ourSettings(change.old), func(name string) bool { return slices.Contains(now, name) }); len(gone) > 0 {
			notify(path + " no longer has " + strings.Join(gone, ", "))
		}
	}
	return nil, err
}

// ourSettings names the flags and the keys that decide who a node is, as arclogin writes them.
func ourSettings(file []byte) (names []string) {
	for line := range strings.Lines(string(file)) {
		line = strings.TrimSpace(line)
		if key, _, _ := strings.Cut(line, ":"); key == "as" || key == "tokenAttributes" {
			names = append(names, key)
		} else if strings.HasPrefix(line, "- --") {
			names = append(names, safetext.FirstWord(line[2:]))
		}
	}
	return names
}

func lockDirectory(ctx context.Context, path string) (*os.File, error) {
	dir := filepath.Dir(resolved(path))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, unwritable(path, err)
	}
	lock, busy := tryLock(dir)
	for ; busy; lock, busy = tryLock(dir) {
		if time.Sleep(10 * time.Millisecond); ctx.Err() != nil {
			return nil, unwritable(path, errors.New("another program holds a lock on its directory")).WithFix("run it again once that has ended; the file is as it was")
		}
	}
	return lock, nil
}

func plan(path string, makeContent rewrite) (c Change, err error) {
	c = Change{Path: path, Status: Created, mode: 0o600}
	if _, err := os.Lstat(path); err == nil {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			return c, unwritable(path, errors.New("it is not a regular file, or a link to one"))
		}
		if c.old, err = input.ReadRegular(path, input.MaxLargeSize); err != nil {
			return c, err
		}
		c.Status = Changed
	}
	var loses bool
	if c.content, loses, err = makeContent(c.old); err == nil && c.old != nil && bytes.Equal(c.old, c.content) {
		c.Status = Unchanged
	} else if loses && len(c.old) > 0 {
		c.Backup = backupName(path, c.old)
	}
	return c, err
}

// backupName returns FILE.bak, or FILE.bak.N if that holds something else.
func backupName(path string, content []byte) string {
	for number, name := 1, path+".bak"; ; number, name = number+1, fmt.Sprintf("%s.bak.%d", path, number) {
		info, err := os.Lstat(name)
		if err != nil {
			return name
		}
		if held, _ := input.ReadRegular(name, input.MaxLargeSize); info.Mode().IsRegular() && bytes.Equal(held, content) {
			return name
		}
	}
}

// applyIfCurrent is for a plan that was made without the lock.
func (c Change) applyIfCurrent(ctx context.Context) error {
	if c.Status == Unchanged || c.Status == Kept {
		return nil
	}
	lock, err := lockDirectory(ctx, c.Path)
	if err != nil {
		return err
	}
	defer lock.Close()
	if now, _ := input.ReadRegular(c.Path, input.MaxLargeSize); !bytes.Equal(now, c.old) && !bytes.Equal(now, c.content) {
		return unwritable(c.Path, errors.New("another program changed it just now")).WithFix("run it again")
	}
	if c.do == nil {
		return c.apply()
	}
	if err := c.do(); err != nil {
		return unwritable(c.Path, err)
	}
	return nil
}

func (c Change) apply() error {
	if c.Status == Unchanged {
		return nil
	}
	old, _ := os.Stat(c.Path)
	if c.Backup != "" {
		if err := replace(c.Backup, c.old, 0o600, old); err != nil {
			return unwritable(c.Backup, err)
		}
	}
	if err := replace(resolved(c.Path), c.content, c.mode, old); err != nil {
		return unwritable(c.Path, err)
	}
	return nil
}

// resolved follows links, so that a link stays a link.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	absolute, _ := filepath.Abs(path)
	return cmp.Or(absolute, path)
}

// replace writes a file so that a reader, or a crash, finds the old one or the new.
func replace(path string, data []byte, mode fs.FileMode, old fs.FileInfo) error {
	// A dot file, because kubelet reads every *.yaml in a configuration directory.
	temp, err := os.CreateTemp(filepath.Dir(path), fmt.Sprintf(".%s.*.tmp", filepath.Base(path)))
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }() // already gone after the rename
	if old != nil {
		keepOwner(temp, old)
	}
	_ = temp.Chmod(mode) // a file system without modes leaves it as it is
	_, err = temp.Write(data)
	if err := cmp.Or(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

func unwritable(path string, err error) *input.Error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // its path may be the temporary file's
	}
	return input.Errorf("cannot write %s: %w", safetext.Path(path), err).
		WithFix("check that this user may write its directory, and that there is space; the file is as it was")
}
