package safetext

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// secretShape matches PEM, a JWT, one of Entra's client secrets, a long run of base64,
// and the flags and variables that a secret follows.
var secretShape = sync.OnceValue(func() *regexp.Regexp {
	const flag = `-?-(client-secret|client-certificate-password|password)`
	return regexp.MustCompile(`-----BEGIN|(^|[^\w.-])eyJ[\w.-]{18}|\dQ~[\w.~-]{30}|[A-Za-z0-9+/=\r\n]{200}|(?i:(^|[^\w./-])` + flag + `|` + flag + `=|_(secret|password)=)`)
})

// LooksSecret reports whether text, given as a name, an ID or a path, seems to hold a secret instead.
func LooksSecret(text string) bool {
	// Every run has a few GUIDs and short words, for which the pattern is not worth compiling.
	lower := strings.ToLower(text)
	isPlain := len(text) < 200 && !slices.ContainsFunc([]string{"begin", "eyj", "q~", "secret", "password"}, func(part string) bool { return strings.Contains(lower, part) })
	return !isPlain && secretShape().MatchString(text)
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
