package safefile

import (
	"os"
	"strings"
)

// IsAbs reports whether path is absolute on Linux or on Windows.
// A file for one is often written on the other, in an image build.
func IsAbs(path string) bool {
	hasDrive := len(path) > 2 && (path[1:3] == `:\` || path[1:3] == ":/")
	return hasDrive || strings.HasPrefix(path, "/") || strings.HasPrefix(path, `\`)
}

// Exists reports whether path leads to anything.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// SameFile reports whether both paths lead to one file.
func SameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}
