//go:build !linux

package main

import "errors"

func run([]string) (int, error) {
	return 0, errors.New("no sandbox: it needs Linux namespaces; use a Linux VM or container, or 'arc-emulator serve'")
}
