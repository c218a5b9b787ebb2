package safetext

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// Wrap breaks text at spaces into lines of at most width characters. A longer word stays whole.
func Wrap(text string, width int) []string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		last := len(lines) - 1
		if last >= 0 && utf8.RuneCountInString(lines[last]+word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// Span prints a duration to the second, or a long one in days.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	if d >= 2*day {
		return fmt.Sprintf("%d days", d.Round(day)/day)
	}
	return d.Round(time.Second).String()
}

// Or lists alternatives as a sentence does: "a, b or c".
func Or[T ~string](alternatives ...T) string {
	var out strings.Builder
	for i, alternative := range alternatives {
		switch i {
		case 0:
		case len(alternatives) - 1:
			out.WriteString(" or ")
		default:
			out.WriteString(", ")
		}
		out.WriteString(string(alternative))
	}
	return out.String()
}
