// Package settings reads the variables in the Arc agent's settings files, as people write them.
package settings

import (
	"cmp"
	"errors"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/arclogin/arclogin/internal/safetext"
)

// These parsers are ours because the dotenv libraries give up at the first line that is
// not an assignment, expand an unknown name to nothing, and report no line numbers.

// Variable is one assignment. If its value could not be worked out, Err says why.
type Variable struct {
	Value string
	Line  int
	Err   error
}

// Variables holds the assignments in force, by name.
type Variables map[string]Variable

// SystemdSettings calls each with every KEY=value line of a unit, a drop-in or an environment file.
func SystemdSettings(text string, each func(key, value string, line int)) {
	for number, line := range logicalLines(text, " ", func(string) bool { return false }) {
		if key, value, ok := cutAssignment(line); ok {
			each(key, strings.TrimSpace(value), number)
		}
	}
}

// AddSystemd adds the assignments of an Environment= setting. An empty one resets the list.
func (vs Variables) AddSystemd(list string, line int) {
	if list = strings.TrimSpace(list); list == "" {
		clear(vs)
	}
	for list != "" && list[0] != '#' {
		word, rest, err := systemdWords.next(list, nil)
		if name, value, ok := strings.Cut(word, "="); ok {
			vs[strings.TrimSpace(name)] = Variable{strings.TrimSpace(value), line, err}
		}
		list = strings.TrimSpace(rest)
	}
}

// AddEnvironmentFile adds what systemd would read from an EnvironmentFile=, which is not a shell's:
// a value runs to the end of its line or its quote, nothing is expanded, and "export" spoils a line.
func (vs Variables) AddEnvironmentFile(text string) {
	text = regexp.MustCompile(`(?m)^[ \t]*(export .*|\w+=("[^"]*"|'[^']*'))`).ReplaceAllStringFunc(text, func(setting string) string {
		if strings.HasPrefix(strings.TrimSpace(setting), "export ") {
			return ""
		}
		return strings.NewReplacer("\\\n", "", "\n", " ").Replace(setting)
	})
	SystemdSettings(text, func(name, value string, line int) {
		if words, err := SystemdWords(value); err == nil && strings.IndexAny(value, `"'`) == 0 {
			value = strings.Join(words, " ")
		}
		vs[name] = Variable{Value: value, Line: line}
	})
}

// SystemdWords splits and unquotes a command line.
func SystemdWords(text string) (words []string, err error) {
	for text = strings.TrimSpace(text); text != "" && err == nil; text = strings.TrimSpace(text) {
		var word string
		word, text, err = systemdWords.next(text, nil)
		words = append(words, word)
	}
	return words, err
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

// cutAssignment splits "NAME = rest", after any word such as export and its options.
func cutAssignment(line string) (name, rest string, ok bool) {
	end := strings.IndexAny(line, "=;")
	if end < 0 || line[end] != '=' {
		return "", "", false
	}
	words := strings.Fields(line[:end])
	if len(words) > 1 && slices.Contains([]string{"export", "readonly", "declare", "typeset"}, words[0]) {
		words = slices.DeleteFunc(words[1:], func(word string) bool { return word[0] == '-' })
	}
	name = strings.Join(words, " ")
	return name, line[end+1:], name != "" && safetext.ContainsOnly(name, "_")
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
func (syntax wordSyntax) next(s string, earlier Variables) (word, rest string, err error) {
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
