package invocation

import (
	"runtime"
	"slices"
	"strings"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
)

// Env is the variables of an exec stanza or of a provider.
type Env []clientcmdv1.ExecEnvVar

// ParseEnv reads NAME=value entries.
func ParseEnv(entries []string) (e Env) {
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		if name != "" {
			e = append(e, clientcmdv1.ExecEnvVar{Name: name, Value: value})
		}
	}
	return e
}

// Get is os.Getenv for e. As in a process, the last entry wins.
func (e Env) Get(name string) (value string) {
	for _, entry := range e {
		if entry.Name == name || runtime.GOOS == "windows" && strings.EqualFold(entry.Name, name) {
			value = entry.Value
		}
	}
	return value
}

// With returns e and one more variable, unless its value is empty.
func (e Env) With(name, value string) Env {
	if value == "" {
		return e
	}
	return append(slices.Clip(e), clientcmdv1.ExecEnvVar{Name: name, Value: value})
}

// Without returns e without the named variables.
func (e Env) Without(names ...string) Env {
	return slices.DeleteFunc(slices.Clone(e), func(entry clientcmdv1.ExecEnvVar) bool {
		return slices.Contains(names, entry.Name)
	})
}
