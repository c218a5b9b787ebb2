//go:build !linux

package node

import (
	"io/fs"
	"os"
)

func keepOwner(*os.File, fs.FileInfo) {}
