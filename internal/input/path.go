package input

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// IsAbs reports whether path is absolute on Linux or on Windows.
// A file for one is often written on the other, in an image build.
func IsAbs(path string) bool {
	return strings.HasPrefix(path, "/") || strings.HasPrefix(path, `\`) || len(path) > 2 && (path[1:3] == `:\` || path[1:3] == ":/")
}

// Program returns the name in a Linux or Windows command path, in lower case and without ".exe".
func Program(path string) string {
	return strings.TrimSuffix(strings.ToLower(path[strings.LastIndexAny(path, `/\`)+1:]), ".exe")
}

// IsScript goes by the name alone, because the file may be another machine's.
func IsScript(path string) bool {
	return slices.Contains([]string{".sh", ".bash", ".py", ".ps1", ".cmd", ".bat"}, filepath.Ext(Program(path)))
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
