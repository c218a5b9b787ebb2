package testhost

import (
	"flag"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// Property checks a property 500 times from a fixed seed, unless -rapid.seed gives another.
func Property(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	PropertyN(t, 500, property)
}

// PropertyN is Property with another number of checks, for a property that takes a while.
func PropertyN(t *testing.T, checks int, property func(*rapid.T)) {
	t.Helper()
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		Check(t, flag.Set("rapid.seed", "1"))
		Check(t, flag.Set("rapid.checks", strconv.Itoa(checks)))
	}
	Check(t, flag.Set("rapid.nofailfile", "true"))
	rapid.Check(t, property)
}
