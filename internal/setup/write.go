package setup

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/arclogin/arclogin/internal/safefile"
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

func plan(path string, makeContent rewrite) (c Change, err error) {
	c = Change{Path: path, Status: Created, mode: 0o600}
	if _, err := os.Lstat(path); err == nil {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			return c, safefile.Unwritable(path, errors.New("it is not a regular file, or a link to one"))
		}
		if c.old, err = safefile.ReadRegular(path, safefile.MaxLargeSize); err != nil {
			return c, err
		}
		c.Status = Changed
	}
	var loses bool
	if c.content, loses, err = makeContent(c.old); err == nil && c.old != nil && bytes.Equal(c.old, c.content) {
		c.Status = Unchanged
	} else if loses && len(c.old) > 0 {
		c.Backup = safefile.BackupName(path, c.old)
	}
	return c, err
}

// applyIfCurrent is for a plan that was made without the lock.
func (c Change) applyIfCurrent(ctx context.Context) error {
	if c.Status == Unchanged || c.Status == Kept {
		return nil
	}
	lock, err := safefile.Lock(ctx, filepath.Dir(safefile.Resolve(c.Path)))
	if err != nil {
		return err
	}
	defer lock.Close()
	if now, _ := safefile.ReadRegular(c.Path, safefile.MaxLargeSize); !bytes.Equal(now, c.old) && !bytes.Equal(now, c.content) {
		return safefile.Unwritable(c.Path, errors.New("another program changed it just now")).WithFix("run it again")
	}
	if c.do == nil {
		return c.apply()
	}
	if err := c.do(); err != nil {
		return safefile.Unwritable(c.Path, err)
	}
	return nil
}

func (c Change) apply() error {
	if c.Status == Unchanged {
		return nil
	}
	old := safefile.OwnerOf(c.Path)
	if c.Backup != "" {
		if err := safefile.Replace(c.Backup, c.old, 0o600, old); err != nil {
			return safefile.Unwritable(c.Backup, err)
		}
	}
	if err := safefile.Replace(safefile.Resolve(c.Path), c.content, c.mode, old); err != nil {
		return safefile.Unwritable(c.Path, err)
	}
	return nil
}
