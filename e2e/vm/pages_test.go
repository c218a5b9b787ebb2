//go:build e2e && linux

package vm

import (
	"path/filepath"
	"regexp"
	"strings"
)

var codeBlock = regexp.MustCompile("(?ms)^```\\w+\n(.*?)^```$")

// block returns a page's first code block that contains text, as it stands.
func (n *node) block(page, text string) string {
	n.Helper()
	for _, match := range codeBlock.FindAllStringSubmatch(n.Read(filepath.Join(checkout, page)), -1) {
		if strings.Contains(match[1], text) {
			return match[1]
		}
	}
	n.Fatalf("%s has no code block with %q", page, text)
	return ""
}
