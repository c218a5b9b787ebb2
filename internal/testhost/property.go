package testhost

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// Property checks a property from a fixed seed, unless -rapid.seed gives another.
func Property(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		Check(t, flag.Set("rapid.seed", "1"))
		Check(t, flag.Set("rapid.checks", "500"))
	}
	Check(t, flag.Set("rapid.nofailfile", "true"))
	rapid.Check(t, property)
}
