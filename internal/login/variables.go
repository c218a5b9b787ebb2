package login

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/input"
)

const variablesKey = "variables"

// Bind makes variables stand in for the named flag, after any that already do.
func Bind(set *pflag.FlagSet, name string, variables ...string) {
	flag := set.Lookup(name)
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[variablesKey] = append(flag.Annotations[variablesKey], variables...)
}

// Variables returns the variables that stand in for flag, in order of precedence.
func Variables(flag *pflag.Flag) []string { return flag.Annotations[variablesKey] }

// FirstSet returns the first of flag's variables that is not empty, and its value.
func FirstSet(flag *pflag.Flag, getenv func(string) string) (name, value string) {
	for _, name := range Variables(flag) {
		if value := getenv(name); strings.TrimSpace(value) != "" {
			return name, value
		}
	}
	return "", ""
}

// applyVariables fills in the flags that were not given. Values may be secret, so none is shown.
func applyVariables(set *pflag.FlagSet, getenv func(string) string) (overridden []string, err error) {
	set.VisitAll(func(flag *pflag.Flag) {
		name, value := FirstSet(flag, getenv)
		switch {
		case name == "":
		case flag.Changed:
			if !strings.EqualFold(strings.TrimSpace(value), flag.Value.String()) {
				overridden = append(overridden, fmt.Sprintf("--%s and %s disagree: the flag wins", flag.Name, name))
			}
		case flag.Value.Set(value) != nil:
			err = input.Errorf("%s is not a valid %s", name, flag.Value.Type()).WithFix("correct it, or unset it")
		}
	})
	return overridden, err
}
