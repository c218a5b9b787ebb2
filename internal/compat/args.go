// Package compat holds all that arclogin knows of the tools that it replaces:
// kubelogin, the AKS Flex Node helper and acr-credential-provider.
package compat

import (
	"slices"
	"strconv"
	"strings"

	"github.com/arclogin/arclogin/internal/input"
)

// Args rewrites another tool's command line as ours.
func Args(program string, args []string) []string {
	args = verbosity(args)
	switch {
	case input.Program(program) == "acr-credential-provider":
		if slices.Equal(args, []string{"--version"}) {
			return args
		}
		return append([]string{"acr"}, args...)
	case len(args) >= 2 && args[0] == "token" && args[1] == "kubelogin":
		return append([]string{"get-token"}, args[2:]...)
	}
	return args
}

// verbosity turns klog's levels (-v 4, -v4, -v=4, --v 4, --v=4) into our switch.
func verbosity(args []string) (out []string) {
	for i := 0; i < len(args); i++ {
		level, isFlag := strings.CutPrefix(args[i], "--v")
		if !isFlag {
			level, isFlag = strings.CutPrefix(args[i], "-v")
		}
		if isFlag && level == "" {
			level = "1"
			if i+1 < len(args) && isLevel(args[i+1]) {
				i++
				level = args[i]
			}
		}
		if level = strings.TrimPrefix(level, "="); isFlag && isLevel(level) {
			out = append(out, "--verbose="+strconv.FormatBool(strings.Trim(level, "0") != ""))
		} else {
			out = append(out, args[i])
		}
	}
	return out
}

func isLevel(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
