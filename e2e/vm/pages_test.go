//go:build e2e && linux

package vm

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

// The pages whose commands the scenarios run.
const (
	readme         = "README.md"
	installPage    = "docs/install.md"
	firstNodePage  = "docs/first-node.md"
	joinModesPage  = "docs/join-modes.md"
	containersPage = "docs/containers.md"
	setupPage      = "docs/setup.md"
	kubeconfigPage = "docs/kubeconfig.md"
	dayTwoPage     = "docs/day-two.md"
	aksPage        = "docs/aks.md"
)

var codeBlock = regexp.MustCompile("(?ms)^```\\w+\n(.*?)^```$")

func codeBlocks(text string) []string {
	var blocks []string
	for _, match := range codeBlock.FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// block returns a page's first code block that contains text, as it stands.
func (n *node) block(page, text string) string {
	n.Helper()
	for _, block := range codeBlocks(n.Read(filepath.Join(checkout, page))) {
		if strings.Contains(block, text) {
			return block
		}
	}
	n.Fatalf("%s has no code block with %q", page, text)
	return ""
}

// section returns the code blocks under a heading. There must be count of them, so that none goes unrun.
func (n *node) section(page, heading string, count int) []string {
	n.Helper()
	_, text, _ := strings.Cut(n.Read(filepath.Join(checkout, page)), "\n## "+heading+"\n")
	text, _, _ = strings.Cut(text, "\n## ")
	blocks := codeBlocks(text)
	if len(blocks) != count {
		n.Fatalf("%s has %d code blocks under %q, not %d", page, len(blocks), heading, count)
	}
	return blocks
}

// adminSh runs a script outside the guest, where there is no agent, as an admin of the cluster in use.
func (n *node) adminSh(script string) string {
	n.Helper()
	return n.Exec("env", "KUBECONFIG="+n.site.inUse.AdminFile(), "OBJECT_ID="+objectID,
		"timeout", fmt.Sprint(n.Patience.Seconds()), "bash", "-e", "-o", "pipefail", "-c", script)
}

// runBlocks runs each in turn.
func (n *node) runBlocks(blocks []string) {
	n.Helper()
	for _, block := range blocks {
		n.runBlock(block)
	}
}

// runBlock runs a code block on the machine that its first line names.
func (n *node) runBlock(block string) string {
	n.Helper()
	where, _, _ := strings.Cut(block, "\n")
	switch {
	case where == "# On the node":
		return n.sh(block)
	case strings.HasPrefix(where, "# As ") && strings.Contains(where, "admin"):
		return n.adminSh(block)
	}
	n.Fatalf("this block does not say where it runs:\n%s", block)
	return ""
}
