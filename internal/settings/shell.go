package settings

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/arclogin/arclogin/internal/safetext"
)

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

// expand resolves the NAME or {NAME} at the start of s.
func expand(s string, earlier Variables) (value, rest string, err error) {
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
	if !ok || v.Err != nil {
		return "", rest, errors.New("refers to a variable that no earlier line gives a value")
	}
	return v.Value, rest, nil
}
