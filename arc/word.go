package arc

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/arclogin/arclogin/internal/plain"
)

// maxValue keeps lines like A=$A$A from doubling a value without end.
const maxValue = 512

// wordSyntax is how a settings file quotes. Both kinds have either quote and backslash.
type wordSyntax struct{ shell bool }

var (
	shellWords   = wordSyntax{shell: true}
	systemdWords = wordSyntax{}
)

// next unquotes the word at the start of s. Shell words may refer to earlier variables.
// With an error, word is what could be read and nothing is left of the line.
func (syntax wordSyntax) next(s string, earlier variables) (word, rest string, err error) {
	var out strings.Builder
	var quote rune
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if quote == 0 && (unicode.IsSpace(r) || syntax.shell && r == ';') {
			break
		}
		s = s[size:]
		switch {
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		case syntax.shell && quote == '\'':
			out.WriteRune(r)
		case r == '\\' && s != "":
			out.WriteByte(s[0])
			s = s[1:]
		case syntax.shell && (r == '`' || r == '$' && strings.HasPrefix(s, "(")):
			return out.String(), "", errors.New("holds a command, which is never run")
		case syntax.shell && r == '$':
			var value string
			if value, s, err = expand(s, earlier); err != nil {
				return out.String(), "", err
			}
			if out.WriteString(value); out.Len() > maxValue {
				return "", "", errors.New("is too long")
			}
		default:
			out.WriteRune(r)
		}
	}
	if quote != 0 {
		return out.String(), "", errors.New("has a quote that is not closed")
	}
	return out.String(), s, nil
}

// expand resolves the NAME or {NAME} at the start of s.
func expand(s string, earlier variables) (value, rest string, err error) {
	var name string
	if inner, braced := strings.CutPrefix(s, "{"); braced {
		var closed bool
		if name, rest, closed = strings.Cut(inner, "}"); !closed || !plain.Only(name, "_") {
			return "", "", errors.New("uses a ${...} form other than ${NAME}")
		}
	} else {
		rest = strings.TrimLeftFunc(s, func(r rune) bool { return plain.Only(string(r), "_") })
		name = s[:len(s)-len(rest)]
	}
	v, ok := earlier[name]
	if !ok || v.err != nil {
		return "", "", errors.New("refers to a variable that no earlier line gives a value")
	}
	return v.value, rest, nil
}
