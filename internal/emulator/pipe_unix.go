//go:build unix

package emulator

import "syscall"

func makePipe(path string) error { return syscall.Mkfifo(path, 0o640) }
