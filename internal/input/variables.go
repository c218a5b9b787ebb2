package input

import (
	"errors"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"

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

// ShellVariables reads NAME=value lines as in /etc/default. Nothing is executed.
// A command that seems to set one of the watched names in another way gives that name an error.
func ShellVariables(text string, watched ...string) Variables {
	found := Variables{}
	startsAssignment := func(line string) bool { _, _, ok := cutAssignment(line); return ok }
	for number, line := range logicalLines(text, "", startsAssignment) {
		// The shell allows several assignments and commands to a line.
		for line != "" && line[0] != '#' {
			name, rest, ok := cutAssignment(line)
			if !ok {
				rest = skipCommand(line)
				if name := setBy(line[:strings.LastIndex(line, rest)], watched); name != "" {
					found[name] = Variable{Line: number, Err: errors.New("is set in a form that is not read: write NAME=value")}
				}
				line = rest
				continue
			}
			if name == "Environment" || name == "DefaultEnvironment" {
				found.AddSystemd(rest+" -", number) // never empty, which would reset them all
				break
			}
			v := Variable{Line: number}
			if spaced := strings.TrimLeftFunc(rest, unicode.IsSpace); !strings.HasPrefix(spaced, "#") && !startsAssignment(spaced) {
				rest = spaced
			}
			v.Value, line, v.Err = shellWords.next(rest, found)
			v.Value, line = strings.TrimSpace(v.Value), strings.TrimLeftFunc(line, unicode.IsSpace)
			if v.Err == nil && line != "" && !strings.ContainsAny(line[:1], "#;") && !startsAssignment(line) {
				v.Err = errors.New("has more text after its value")
			}
			found[name] = v
		}
	}
	return found
}

// setBy finds forms such as "setenv NAME value", "NAME: value", "test && NAME=value" and "${NAME:=value}".
func setBy(command string, watched []string) string {
	command, _, _ = strings.Cut(command, " #")
	words, _ := SystemdWords(command)
	if len(words) == 0 || words[0] == "echo" || words[0] == "printf" {
		return ""
	}
	// A quoted sentence is a message.
	command = strings.Join(slices.DeleteFunc(words, func(word string) bool { return strings.Contains(word, " ") }), " ")
	for _, name := range watched {
		if strings.Contains(command, name) && regexp.MustCompile(`(^|[^\w${])`+name+`(\s*[+:]?=|:\s)|\{`+name+`:?=|^set\S* (-\S+ )*`+name+` `).MatchString(command) {
			return name
		}
	}
	return ""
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
