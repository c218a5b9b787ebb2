//go:build unix

package node

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// keepOwner stops a run under sudo from locking a user out of their own file.
func keepOwner(file *os.File, old fs.FileInfo) {
	if owner, ok := old.Sys().(*syscall.Stat_t); ok {
		_ = file.Chown(int(owner.Uid), int(owner.Gid)) // only root may, and only root needs to
	}
}

// tryLock locks the directory itself, which leaves no file behind.
// Where that cannot be done at all, the write goes ahead without.
func tryLock(dir string) (lock *os.File, busy bool) {
	lock, err := os.Open(dir)
	if err == nil && errors.Is(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		lock.Close()
		return nil, true
	}
	return lock, false
}
