package invocation

import (
	"slices"
	"strings"

	"github.com/arclogin/arclogin/internal/program"
)

// Command splits a command line into the command's name and its arguments, also where it is
// another tool's. The name is "" if the line starts with a flag.
func Command(path string, args []string) (name string, rest []string) {
	switch {
	case slices.Equal(args, []string{"--version"}):
		return "version", nil
	case isProviderName(path):
		return "acr", append([]string{"--" + mirrorsAsNodeFlag}, args...)
	case program.Name(path) == "docker-credential-arclogin":
		return "docker-credential", args
	case startsWithAzureJSON(args):
		return "acr", append([]string{"--" + mirrorsAsNodeFlag}, args...)
	case len(args) >= 2 && args[0] == "token" && args[1] == "kubelogin": // AKS Flex Node's helper
		return "get-token", args[2:]
	case len(args) > 0 && !strings.HasPrefix(args[0], "-"):
		return args[0], args[1:]
	}
	return "", args
}
