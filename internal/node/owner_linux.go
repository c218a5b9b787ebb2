package node

import (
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
