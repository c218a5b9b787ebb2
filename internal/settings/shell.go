package settings

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var errUnreadForm = errors.New("is set in a form that is not read: write NAME=value")

// ShellVariables reads NAME=value lines as in /etc/default. Nothing is executed.
// A command that seems to set one of the watched names in another way gives that name an error.
func ShellVariables(text string, watched ...string) Variables {
	found := Variables{}
	for line := range logicalLines(text, "", startsAssignment) {
		// The shell allows several assignments and commands to a line.
		rest := line.text
		for rest != "" && rest[0] != '#' {
			name, value, isAssignment := cutAssignment(rest)
			switch {
			case !isAssignment:
				var command string
				command, rest = cutCommand(rest)
				if name := watchedNameSetBy(command, watched); name != "" {
					found[name] = Variable{Line: line.number, Err: errUnreadForm}
				}
			case name == "Environment" || name == "DefaultEnvironment":
				found.addSystemdList(value, line.number)
				rest = ""
			default:
				v := Variable{Line: line.number}
				v.Value, rest, v.Err = cutValue(value, found)
				found[name] = v
			}
		}
	}
	return found
}

// cutValue reads the value at the start of text, which follows an equals sign.
func cutValue(text string, earlier Variables) (value, rest string, err error) {
	// People write "NAME = value", but in "NAME= OTHER=value" and "NAME= # note" the value is empty.
	afterSpaces := strings.TrimLeftFunc(text, unicode.IsSpace)
	if !strings.HasPrefix(afterSpaces, "#") && !startsAssignment(afterSpaces) {
		text = afterSpaces
	}
	value, rest, err = shellWords.next(text, earlier)
	rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
	endsHere := rest == "" || rest[0] == '#' || rest[0] == ';' || startsAssignment(rest)
	if err == nil && !endsHere {
		err = errors.New("has more text after its value")
	}
	return strings.TrimSpace(value), rest, err
}

// cutCommand splits line after the next semicolon that is not quoted or in a comment.
func cutCommand(line string) (command, rest string) {
	line = strings.TrimSpace(line)
	rest = line
	for rest != "" && rest[0] != '#' {
		if rest[0] == ';' {
			rest = strings.TrimSpace(rest[1:])
			return strings.TrimSuffix(line, rest), rest
		}
		_, rest, _ = shellWords.next(rest, nil) // only the word's end matters
		rest = strings.TrimSpace(rest)
	}
	return line, ""
}

// watchedNameSetBy returns the watched name that a command seems to set, or "".
func watchedNameSetBy(command string, watched []string) string {
	command, _, _ = strings.Cut(command, " #")
	words := unquotedWords(command)
	if len(words) == 0 || words[0] == "echo" || words[0] == "printf" {
		return ""
	}
	isMessage := func(word string) bool { return strings.Contains(word, " ") }
	command = strings.Join(slices.DeleteFunc(words, isMessage), " ")
	for _, name := range watched {
		if strings.Contains(command, name) && assignmentPattern(name).MatchString(command) {
			return name
		}
	}
	return ""
}

// assignmentPattern matches the other ways in which a variable gets set.
func assignmentPattern(name string) *regexp.Regexp {
	return regexp.MustCompile(strings.Join([]string{
		`(^|[^\w${])` + name + `(\s*[+:]?=|:\s)`, // test && NAME=value, and NAME: value
		`\{` + name + `:?=`,                      // ${NAME:=value}
		`^set\S* (-\S+ )*` + name + ` `,          // setenv NAME value
	}, "|"))
}

// unquotedWords splits a command, and expands nothing. A quote that is not closed runs to the end.
func unquotedWords(command string) (words []string) {
	rest := strings.TrimSpace(command)
	for rest != "" {
		var word string
		word, rest, _ = systemdWords.next(rest, nil)
		words = append(words, word)
		rest = strings.TrimSpace(rest)
	}
	return words
}
