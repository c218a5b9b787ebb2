package main

import (
	"strings"
	"testing"
)

func TestHelpFitsAndBreaksNoWord(t *testing.T) {
	for _, c := range commands() {
		help := c.flagHelp()
		for line := range strings.SplitSeq(help, "\n") {
			if len(line) > helpWidth {
				t.Errorf("%s: too long: %s", c.name, line)
			}
		}
		unwrapped := strings.Join(strings.Fields(help), " ")
		for _, flag := range visibleFlags(c) {
			name, text := describeFlag(flag)
			if want := name + " " + text; !strings.Contains(unwrapped, want) {
				t.Errorf("%s lacks %q:\n%s", c.name, want, help)
			}
		}
	}
}
