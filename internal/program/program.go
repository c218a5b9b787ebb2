// Package program identifies a program by its path.
package program

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/arclogin/arclogin/internal/safefile"
)

// Name returns the name in a Linux or Windows command path, in lower case and without ".exe".
func Name(path string) string {
	base := path[strings.LastIndexAny(path, `/\`)+1:]
	return strings.TrimSuffix(strings.ToLower(base), ".exe")
}

// IsScript goes by the name alone, because the file may be another machine's.
func IsScript(path string) bool {
	return slices.Contains([]string{".sh", ".bash", ".py", ".ps1", ".cmd", ".bat"}, filepath.Ext(Name(path)))
}

// Self returns this program's path. The packages keep it in the provider directory, with a link in bin.
func Self() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	link := filepath.Join(self, "../../../../bin/arclogin")
	if safefile.SameFile(self, link) {
		return link, nil
	}
	return self, nil
}

// IsArclogin reports whether path is named arclogin. A path with a directory may also be
// a link to arclogin under another tool's name, or this very program.
func IsArclogin(path string) bool {
	const name = "arclogin"
	if Name(path) == name {
		return true
	}
	if filepath.Base(path) == path {
		return false
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return false
	}
	self, err := os.Executable()
	return Name(target) == name || err == nil && safefile.SameFile(target, self)
}
