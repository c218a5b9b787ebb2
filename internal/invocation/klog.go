package invocation

import (
	"slices"
	"strconv"
	"strings"
)

// withoutKlogLevels turns the log levels that other tools take (-v 4, -v4, -v=4, --v 4, --v=4)
// into --verbose. The number of arguments stays the same.
func (set *FlagSet) withoutKlogLevels(args []string) []string {
	args = slices.Clone(args)
	for i := 0; i < len(args); i++ {
		if set.takesValue(args[i]) {
			i++
			continue
		}
		rest, isV := strings.CutPrefix(args[i], "--v")
		if !isV {
			rest, isV = strings.CutPrefix(args[i], "-v")
		}
		level := strings.TrimPrefix(rest, "=")
		switch {
		case isV && isLevel(level):
			args[i] = verboseFlag(level)
		case isV && rest == "":
			args[i] = "--verbose"
			if i+1 < len(args) && isLevel(args[i+1]) {
				args[i+1] = verboseFlag(args[i+1])
			}
		}
	}
	return args
}

func isLevel(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// verboseFlag is on for every level but zero.
func verboseFlag(level string) string {
	return "--verbose=" + strconv.FormatBool(strings.Trim(level, "0") != "")
}
