package node

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

func keepOwner(*os.File, fs.FileInfo) {}

// tryLock opens a file that no one else can, and that vanishes when it is closed.
// Where that cannot be done at all, the write goes ahead without.
func tryLock(dir string) (lock *os.File, busy bool) {
	path := filepath.Join(dir, ".arclogin.lock")
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, false
	}
	handle, err := windows.CreateFile(name, windows.GENERIC_WRITE, 0, nil, windows.OPEN_ALWAYS, windows.FILE_FLAG_DELETE_ON_CLOSE, 0)
	if err != nil {
		return nil, errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_DELETE_PENDING)
	}
	return os.NewFile(uintptr(handle), path), false
}
