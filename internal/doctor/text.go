package doctor

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/arclogin/arclogin/internal/safetext"
)

const (
	width       = 100
	statusWidth = 9
	nameWidth   = 16
	detailWidth = width - statusWidth - nameWidth
)

// Text returns the checks for people, aligned and within 100 columns.
func (r Report) Text(colour bool) string {
	var out strings.Builder
	for _, c := range r {
		status := fmt.Sprintf("%-*s", statusWidth, c.Status)
		if code := map[Status]int{OK: 32, Warn: 33, Fail: 31, Skipped: 2}[c.Status]; colour {
			status = fmt.Sprintf("\x1b[%dm%s\x1b[0m", code, status)
		}
		writeColumn(&out, fmt.Sprintf("%s%-*s", status, nameWidth, c.Name), c.Detail)
		// A hint's indented lines are to be copied, as commands are, and need the whole width.
		remedy, snippets, _ := strings.Cut(c.Remedy, "\n  ")
		if remedy != "" {
			writeColumn(&out, fmt.Sprintf("%*s", statusWidth+nameWidth, "fix: "), remedy)
		}
		for snippet := range strings.Lines(snippets) {
			out.WriteString("    " + strings.Join(fit(strings.TrimSpace(snippet), width-4), "\n    ") + "\n")
		}
		for _, command := range c.Commands {
			out.WriteString(command.wrapped())
		}
	}
	return out.String()
}

// Summary returns the closing line of the text.
func (r Report) Summary() string {
	if failures := r.with(Fail); failures != nil {
		return fmt.Sprintf("\nFailed: %s (exit code %d).\n", strings.Join(failures, ", "), r.Code())
	} else if warnings := r.with(Warn); warnings != nil {
		return "\nNo check failed. Warnings: " + strings.Join(warnings, ", ") + ".\n"
	}
	return "\nNo check failed.\n"
}

func writeColumn(out *strings.Builder, label, text string) {
	for paragraph := range strings.SplitSeq(text, "\n") {
		for _, line := range fit(paragraph, detailWidth) {
			out.WriteString(strings.TrimRight(label+line, " ") + "\n")
			label = strings.Repeat(" ", statusWidth+nameWidth)
		}
	}
}

// fit leaves a short line as it is, and otherwise wraps it, keeping its indent.
func fit(text string, limit int) (lines []string) {
	if utf8.RuneCountInString(text) <= limit {
		return []string{text}
	}
	indent := ""
	if strings.HasPrefix(text, "  ") {
		indent = "  "
	}
	for _, line := range safetext.Wrap(text, limit-len(indent)) {
		for piece := range slices.Chunk([]rune(line), limit-len(indent)) {
			lines = append(lines, indent+string(piece))
		}
	}
	return lines
}

// wrapped breaks the command between words, so that it still runs when pasted.
func (c Command) wrapped() string {
	const continued = " \\\n"
	var out strings.Builder
	line := "    " + c[0]
	for _, word := range c[1:] {
		if utf8.RuneCountInString(line+" "+word+continued) > width+1 {
			out.WriteString(line + continued)
			line = "       "
		}
		line += " "
		// A word too long for any line goes on at the margin, where the shell joins it up again.
		for quote := word[:len(word)-len(strings.TrimPrefix(word, "'"))]; len(line+word) > width-2 && isPlain(word); {
			at := width - len(line) - 4
			out.WriteString(line + word[:at] + quote + "\\\n")
			line, word = "", quote+word[at:]
		}
		line += word
	}
	return out.String() + line + "\n"
}

// isPlain reports whether a quoted word is ASCII, and has at most one pair of quotes, round all of it.
func isPlain(word string) bool {
	return safetext.ContainsOnly(word, "-_.,:/@=+") || word[0] == '\'' && strings.Count(word, "'") == 2 && len(word) == utf8.RuneCountInString(word)
}
