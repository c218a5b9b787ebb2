// Package processenv changes the process's environment for an instant, for libraries that read it directly.
package processenv

import (
	"os"
	"sync"
)

// environment is locked while Override has changed the process's variables.
var environment sync.RWMutex

// Override sets variables, or unsets those that are empty, until restore is first called.
// The caller must not wait for anything in between.
func Override(variables map[string]string) (restore func()) {
	// Setenv fails only for a name or value that could not have come from an environment.
	set := func(name, value string, present bool) {
		if present {
			_ = os.Setenv(name, value)
		} else {
			_ = os.Unsetenv(name)
		}
	}
	environment.Lock()
	var undo []func()
	for name, value := range variables {
		old, present := os.LookupEnv(name)
		if old != value {
			undo = append(undo, func() { set(name, old, present) })
			set(name, value, value != "")
		}
	}
	return sync.OnceFunc(func() {
		for _, step := range undo {
			step()
		}
		environment.Unlock()
	})
}

// WithoutOverrides returns a getenv that never sees what Override has set.
func WithoutOverrides(getenv func(string) string) func(string) string {
	return func(name string) string {
		environment.RLock()
		defer environment.RUnlock()
		return getenv(name)
	}
}
