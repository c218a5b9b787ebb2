package settings

import (
	"cmp"
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/arclogin/arclogin/internal/safetext"
)

// maxValue keeps lines like A=$A$A from doubling a value without end.
const maxValue = 512

var errCommand = errors.New("holds a command, which is never run")

// wordSyntax is how a settings file quotes. Both kinds have single quotes, double quotes and backslashes.
type wordSyntax struct{ shell bool }

var (
	shellWords   = wordSyntax{shell: true}
	systemdWords = wordSyntax{}
)

// next unquotes the word at the start of s. Shell words may refer to earlier variables.
// It reads to the word's end even after an error, because an Arc variable may follow on the same line.
func (syntax wordSyntax) next(s string, earlier Variables) (word, rest string, err error) {
	var out strings.Builder
	var quote rune
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		endsWord := unicode.IsSpace(r) || syntax.shell && r == ';'
		if quote == 0 && endsWord {
			break
		}
		s = s[size:]
		var problem error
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
		case syntax.shell && r == '`':
			_, s, _ = strings.Cut(s, "`")
			problem = errCommand
		case syntax.shell && r == '$' && strings.HasPrefix(s, "("):
			_, s, _ = strings.Cut(s, ")")
			problem = errCommand
		case syntax.shell && r == '$':
			var value string
			value, s, problem = expand(s, earlier)
			if out.Len()+len(value) > maxValue {
				value, problem = "", errors.New("is too long")
			}
			out.WriteString(value)
		default:
			out.WriteRune(r)
		}
		err = cmp.Or(err, problem)
	}
	if quote != 0 {
		err = cmp.Or(err, errors.New("has a quote that is not closed"))
	}
	return out.String(), s, err
}

// expand resolves the NAME or {NAME} at the start of s.
func expand(s string, earlier Variables) (value, rest string, err error) {
	var name string
	if inner, braced := strings.CutPrefix(s, "{"); braced {
		var closed bool
		name, rest, closed = strings.Cut(inner, "}")
		if !closed || !safetext.ContainsOnly(name, "_") {
			return "", rest, errors.New("uses a ${...} form other than ${NAME}")
		}
	} else {
		rest = strings.TrimLeftFunc(s, func(r rune) bool { return safetext.ContainsOnly(string(r), "_") })
		name = s[:len(s)-len(rest)]
	}
	v, ok := earlier[name]
	if !ok || v.Err != nil {
		return "", rest, errors.New("refers to a variable that no earlier line gives a value")
	}
	return v.Value, rest, nil
}
