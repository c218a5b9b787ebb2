package safetext

import (
	"slices"
	"strings"
)

// secretNames come just before a secret in a command line or a list of variables.
var secretNames = []string{"--client-secret", "--client-certificate-password", "--password", "_secret=", "_password="}

// LooksSecret reports whether text, given as a name, an ID or a path, seems to hold a secret instead:
// PEM, a JWT, a long run of base64, or the flag or variable that a secret follows.
func LooksSecret(text string) bool {
	lower := strings.ToLower(text)
	notBase64 := func(r rune) bool { return !ContainsOnly(string(r), "+/=\r\n") }
	return slices.ContainsFunc(secretNames, func(name string) bool {
		return strings.Contains(lower, name) || name[0] == '-' && strings.Contains(" "+lower, " "+name[1:])
	}) ||
		strings.Contains(text, "-----BEGIN") ||
		slices.ContainsFunc(strings.FieldsFunc(text, func(r rune) bool { return !ContainsOnly(string(r), "-_.") }), func(word string) bool {
			return strings.HasPrefix(word, "eyJ") && len(word) > 20
		}) ||
		slices.ContainsFunc(strings.FieldsFunc(text, notBase64), func(run string) bool { return len(run) > 200 })
}

// Path returns a path as one line, unless something secret was given in its place.
func Path(path string) string {
	if LooksSecret(path) || strings.Contains(path, "\n") {
		return "a file whose name looks like a secret, not a path"
	}
	return Line(path)
}

// FirstWord returns the name of a flag or a command, without a value that was typed onto it.
func FirstWord(typed string) string {
	rest := strings.TrimLeftFunc(typed, func(r rune) bool { return ContainsOnly(string(r), "-_") })
	word := strings.TrimSuffix(typed, rest)
	for _, name := range []string{"secret", "password"} {
		if at := strings.Index(strings.ToLower(word), name); at >= 0 {
			return word[:at+len(name)]
		}
	}
	if len(word) > 40 || LooksSecret(typed) && !strings.HasPrefix(rest, " ") {
		return redacted
	}
	return word
}
