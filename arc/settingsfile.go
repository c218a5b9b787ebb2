package arc

import (
	"cmp"
	"errors"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/arclogin/arclogin/internal/safetext"
)

// These parsers are ours because the dotenv libraries give up at the first line that is
// not an assignment, expand an unknown name to nothing, and report no line numbers.

// parseShell reads NAME=value lines as in /etc/default. Nothing is executed.
func parseShell(text string, where func(line int) string) variables {
	found := variables{}
	startsAssignment := func(line string) bool { _, _, ok := cutAssignment(line); return ok }
	for number, line := range logicalLines(text, "", startsAssignment) {
		// The shell allows several assignments and commands to a line.
		for line != "" && line[0] != '#' {
			name, rest, ok := cutAssignment(line)
			if !ok {
				line = skipCommand(line)
				continue
			}
			v := variable{name: name, where: where(number)}
			if spaced := strings.TrimLeftFunc(rest, unicode.IsSpace); !strings.HasPrefix(spaced, "#") && !startsAssignment(spaced) {
				rest = spaced
			}
			v.value, line, v.err = shellWords.next(rest, found)
			line = strings.TrimLeftFunc(line, unicode.IsSpace)
			if v.err == nil && line != "" && !strings.ContainsAny(line[:1], "#;") && !startsAssignment(line) {
				v.err = errors.New("has more text after its value")
			}
			found.set(v)
		}
	}
	return found
}

// skipCommand returns what follows the next semicolon that is not quoted or in a comment.
func skipCommand(line string) string {
	for line = strings.TrimSpace(line); line != "" && line[0] != '#'; line = strings.TrimSpace(line) {
		if line[0] == ';' {
			return strings.TrimSpace(line[1:])
		}
		_, line, _ = shellWords.next(line, nil)
	}
	return ""
}

// parseSystemd reads the DefaultEnvironment= lines of a system.conf drop-in.
func parseSystemd(text string, where func(line int) string) variables {
	found := variables{}
	for number, line := range logicalLines(text, " ", func(string) bool { return false }) {
		key, rest, ok := cutAssignment(line)
		if !ok || key != "DefaultEnvironment" {
			continue
		}
		if rest = strings.TrimSpace(rest); rest == "" {
			clear(found) // systemd's way to reset the list
		}
		for rest != "" && rest[0] != '#' {
			word, after, err := systemdWords.next(rest, nil)
			if name, value, ok := strings.Cut(word, "="); ok {
				found.set(variable{name: strings.TrimSpace(name), value: value, where: where(number), err: err})
			}
			rest = strings.TrimSpace(after)
		}
	}
	return found
}

// logicalLines yields each line that is not a comment, with the number at which it starts.
// A line that ends in a backslash goes on, after glue, unless the next one standsAlone.
func logicalLines(text, glue string, standsAlone func(string) bool) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var pending strings.Builder
		number, start := 0, 0
		flush := func() bool {
			line, first := pending.String(), start
			pending.Reset()
			start = 0
			return first == 0 || yield(first, line)
		}
		for line := range strings.SplitSeq(text, "\n") {
			number++
			// Files that were joined together keep their byte-order marks.
			line = strings.TrimLeft(strings.TrimRightFunc(line, unicode.IsSpace), "\ufeff")
			if bare := strings.TrimSpace(line); bare != "" && strings.ContainsAny(bare[:1], "#;") {
				continue
			}
			if standsAlone(line) && !flush() {
				return
			}
			if start == 0 {
				start = number
			}
			line, continued := strings.CutSuffix(line, `\`)
			pending.WriteString(line)
			if continued {
				pending.WriteString(glue)
			} else if !flush() {
				return
			}
		}
		flush()
	}
}

// cutAssignment splits "[export] NAME = rest".
func cutAssignment(line string) (name, rest string, ok bool) {
	end := strings.IndexAny(line, "=;")
	if end < 0 || line[end] != '=' {
		return "", "", false
	}
	name, rest = strings.TrimSpace(line[:end]), line[end+1:]
	if after, exported := strings.CutPrefix(name, "export"); exported && after != strings.TrimSpace(after) {
		name = strings.TrimSpace(after)
	}
	return name, rest, name != "" && safetext.ContainsOnly(name, "_")
}

// maxValue keeps lines like A=$A$A from doubling a value without end.
const maxValue = 512

// wordSyntax is how a settings file quotes. Both kinds have either quote and backslash.
type wordSyntax struct{ shell bool }

var (
	shellWords   = wordSyntax{shell: true}
	systemdWords = wordSyntax{}
)

// next unquotes the word at the start of s. Shell words may refer to earlier variables.
// It reads to the word's end even after an error: ours may be the next on the line.
func (syntax wordSyntax) next(s string, earlier variables) (word, rest string, err error) {
	var out strings.Builder
	var quote rune
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if quote == 0 && (unicode.IsSpace(r) || syntax.shell && r == ';') {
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
		case syntax.shell && (r == '`' || r == '$' && strings.HasPrefix(s, "(")):
			_, s, _ = strings.Cut(s, map[rune]string{'`': "`", '$': ")"}[r])
			problem = errors.New("holds a command, which is never run")
		case syntax.shell && r == '$':
			var value string
			if value, s, problem = expand(s, earlier); out.Len()+len(value) > maxValue {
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
func expand(s string, earlier variables) (value, rest string, err error) {
	var name string
	if inner, braced := strings.CutPrefix(s, "{"); braced {
		var closed bool
		if name, rest, closed = strings.Cut(inner, "}"); !closed || !safetext.ContainsOnly(name, "_") {
			return "", rest, errors.New("uses a ${...} form other than ${NAME}")
		}
	} else {
		rest = strings.TrimLeftFunc(s, func(r rune) bool { return safetext.ContainsOnly(string(r), "_") })
		name = s[:len(s)-len(rest)]
	}
	v, ok := earlier[name]
	if !ok || v.err != nil {
		return "", rest, errors.New("refers to a variable that no earlier line gives a value")
	}
	return v.value, rest, nil
}
