package invocation

import (
	"slices"
	"strconv"
	"strings"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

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
	case len(args) >= 2 && args[0] == "token" && args[1] == "kubelogin": // AKS Flex Node's helper
		return "get-token", args[2:]
	case len(args) > 0 && !strings.HasPrefix(args[0], "-"):
		return args[0], args[1:]
	}
	return "", args
}

// klogLevels turns the levels that other tools take (-v 4, -v4, -v=4, --v 4, --v=4) into our switch.
// The number of arguments stays the same.
func (set *FlagSet) klogLevels(args []string) []string {
	args = slices.Clone(args)
	isLevel := func(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
	asSwitch := func(level string) string { return "--verbose=" + strconv.FormatBool(strings.Trim(level, "0") != "") }
	for i := 0; i < len(args); i++ {
		level, isFlag := strings.CutPrefix(strings.Replace(args[i], "--v", "-v", 1), "-v")
		switch flag := set.Lookup(strings.TrimPrefix(args[i], "--")); {
		case flag != nil && flag.NoOptDefVal == "" && strings.HasPrefix(args[i], "--"):
			i++ // its value
		case isFlag && level == "" && i+1 < len(args) && isLevel(args[i+1]):
			args[i], args[i+1] = "--verbose", asSwitch(args[i+1])
		case isFlag && level == "":
			args[i] = "--verbose"
		case isFlag && isLevel(strings.TrimPrefix(level, "=")):
			args[i] = asSwitch(strings.TrimPrefix(level, "="))
		}
	}
	return args
}

// mayBeKubelogins reports whether e has a variable that is named as kubelogin's are, and is not also ours.
func (e Env) mayBeKubelogins() bool {
	return slices.ContainsFunc(e, func(entry clientcmdv1.ExecEnvVar) bool {
		name := strings.ToUpper(entry.Name)
		return strings.HasPrefix(name, "AAD_") || strings.HasPrefix(name, "AZURE_") && name != "AZURE_CLIENT_ID"
	})
}
