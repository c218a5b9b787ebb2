package settings

import (
	"iter"
	"slices"
	"strings"
	"unicode"

	"github.com/arclogin/arclogin/internal/safetext"
)

// logicalLine is a line with its continuations, and the number at which it starts.
type logicalLine struct {
	number int
	text   string
}

// logicalLines returns the lines that are not comments. One that ends in
// a backslash is joined by glue to the next, unless that one standsAlone.
func logicalLines(text, glue string, standsAlone func(string) bool) iter.Seq[logicalLine] {
	return func(yield func(logicalLine) bool) {
		var pending strings.Builder
		start := 0 // the number of the pending line, if there is one
		// flush reports whether the caller wants more.
		flush := func() bool {
			if start == 0 {
				return true
			}
			line := logicalLine{number: start, text: pending.String()}
			pending.Reset()
			start = 0
			return yield(line)
		}

		number := 0
		for line := range strings.SplitSeq(text, "\n") {
			number++
			// Files that were joined together keep their byte-order marks.
			line = strings.TrimLeft(strings.TrimRightFunc(line, unicode.IsSpace), "\ufeff")
			if isComment(line) {
				continue
			}
			if standsAlone(line) {
				if !flush() {
					return
				}
			}
			if start == 0 {
				start = number
			}
			line, continued := strings.CutSuffix(line, `\`)
			pending.WriteString(line)
			if continued {
				pending.WriteString(glue)
				continue
			}
			if !flush() {
				return
			}
		}
		flush()
	}
}

func isComment(line string) bool {
	line = strings.TrimSpace(line)
	return strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";")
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

func startsAssignment(line string) bool {
	_, _, ok := cutAssignment(line)
	return ok
}
