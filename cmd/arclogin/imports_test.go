package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/arclogin/arclogin/internal/testhost"
)

const module = "github.com/arclogin/arclogin/"

// layers go from the bottom up. A package may import from its own layer and those below.
var layers = [][]string{
	{"internal/safetext", "internal/input", "internal/wire"},
	{"arc"},
	{"identity"},
	{"internal/"},
	{"cmd/", "e2e"},
}

func layerOf(name string) int {
	return slices.IndexFunc(layers, func(layer []string) bool {
		return slices.ContainsFunc(layer, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	})
}

func goList(t *testing.T, goos string, args ...string) []string {
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Env = append(cmd.Environ(), "GOOS="+goos, "CGO_ENABLED=0")
	return strings.Split(strings.TrimSpace(string(testhost.Must(cmd.Output())(t))), "\n")
}

// objection returns why the package from may not import the package to, or "".
func objection(from, to string) string {
	to, ours := strings.CutPrefix(to, module)
	switch {
	case strings.Contains(to, "azure-sdk-for-go") && !strings.HasSuffix(to, "/log") && from != "identity" && from != "e2e/bench/imports":
		return "only identity may use the Azure SDK, because only there is it guarded"
	case !ours:
		return ""
	case from == "internal/emulator", from == "internal/sandbox":
		return "the emulator shares nothing with the client, so that a typo cannot agree with itself"
	case from == "credential" && layerOf(to) != 0:
		return "credential knows nothing of Azure"
	case to == "credential" && layerOf(from) < layerOf("internal/"), from != "credential" && layerOf(to) > layerOf(from):
		return "imports run one way: cmd, internal, identity, arc, helpers"
	}
	return ""
}

func TestImportRules(t *testing.T) {
	for _, goos := range []string{"linux", "windows"} {
		for _, line := range goList(t, goos, "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...") {
			names := strings.Fields(strings.TrimPrefix(line, module))
			for _, imported := range names[1:] {
				if why := objection(names[0], imported); why != "" {
					t.Errorf("%s imports %s: %s", names[0], imported, why)
				}
			}
		}
	}
}

func TestWhatTheBinaryLeavesOut(t *testing.T) {
	linked := goList(t, "linux", "-deps", ".")
	for banned, why := range map[string]string{
		module + "internal/emulator":        "it is not for nodes",
		"testing":                           "it is not for nodes",
		"k8s.io/client-go/rest":             "with clientcmd's loader it adds over a millisecond to every run",
		"k8s.io/api/core/v1":                "typed clients would break the size budget",
		"github.com/distribution/reference": "its regular expressions add a millisecond to every run",
	} {
		if slices.Contains(linked, banned) {
			t.Errorf("%s is linked in: %s", banned, why)
		}
	}
}
