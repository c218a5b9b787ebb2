package safetext

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// secretShape is compiled on first use, so that start-up does not pay for it.
var secretShape = sync.OnceValue(func() *regexp.Regexp {
	const flag = `-?-(client-secret|client-certificate-password|password)`
	return regexp.MustCompile(strings.Join([]string{
		`-----BEGIN`,               // PEM
		`(^|[^\w.-])eyJ[\w.-]{18}`, // a JWT
		`\dQ~[\w.~-]{30}`,          // one of Entra's client secrets
		`[A-Za-z0-9+/=\r\n]{200}`,  // a long run of base64
		// The flags and variables that a secret follows.
		`(?i:(^|[^\w./-])` + flag + `)`,
		`(?i:` + flag + `=)`,
		`(?i:_(secret|password)=)`,
	}, "|"))
})

// LooksSecret reports whether text, given as a name, an ID or a path, seems to hold a secret instead.
func LooksSecret(text string) bool {
	// Every run has a few GUIDs and short words, for which the pattern is not worth compiling.
	lower := strings.ToLower(text)
	has := func(part string) bool { return strings.Contains(lower, part) }
	mayMatch := len(text) >= 200 || slices.ContainsFunc([]string{"begin", "eyj", "q~", "secret", "password"}, has)
	return mayMatch && secretShape().MatchString(text)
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
	mayBePartOfSecret := LooksSecret(typed) && !strings.HasPrefix(rest, " ")
	if len(word) > 40 || mayBePartOfSecret {
		return redacted
	}
	return word
}
