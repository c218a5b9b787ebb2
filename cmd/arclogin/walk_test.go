package main

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/arclogin/arclogin/internal/testhost"
)

// kubelet runs this path as root every day, so it may not grow unseen.
func TestContributingListsATokensWay(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	program, profile := filepath.Join(dir, "arclogin"), filepath.Join(dir, "profile")
	run := func(line ...string) {
		cmd := exec.Command(line[0], line[1:]...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := cmd.CombinedOutput(); testhost.LacksSandbox(string(output)) {
			testhost.Unable(t, string(output))
		} else if err != nil {
			t.Fatalf("%q: %v\n%s", line, err, output)
		}
	}
	run("go", "build", "-cover", "-tags=nethttpomithttp2", "-buildvcs=false", "-trimpath", "-o", program, ".")
	bare := []string{testhost.Binary("arc-emulator"), "run", "--", "env", "-i", "GOCOVERDIR=" + dir}
	run(append(bare, program)...)
	// As kubelet runs the stanza that arclogin writes.
	run(append(bare, "IDENTITY_ENDPOINT=http://localhost:40342/metadata/identity/oauth2/token", "IMDS_ENDPOINT=http://localhost:40342",
		`KUBERNETES_EXEC_INFO={"apiVersion":"client.authentication.k8s.io/v1"}`, program, "get-token", "--server-id", "api://edge", "--source", "arc")...)
	run("go", "tool", "covdata", "textfmt", "-i", dir, "-o", profile)

	statements := map[string]int{}
	for _, block := range regexp.MustCompile(`(?m)^`+module+`(\S+):\S+ (\d+) [1-9]`).FindAllStringSubmatch(string(testhost.Must(os.ReadFile(profile))(t)), -1) {
		statements[block[1]] += testhost.Must(strconv.Atoi(block[2]))(t)
	}
	maps.DeleteFunc(statements, func(_ string, count int) bool { return count < 10 })

	walk, _, _ := strings.Cut(string(testhost.Must(os.ReadFile("../../CONTRIBUTING.md"))(t)), "## The map")
	listed := regexp.MustCompile(`[\w/]+\.go`).FindAllString(walk, -1)
	if slices.Sort(listed); !slices.Equal(listed, slices.Sorted(maps.Keys(statements))) {
		t.Errorf("CONTRIBUTING.md lists\n%v\nbut these statements ran:\n%v", listed, statements)
	}
}
