package document

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	k8sjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/arclogin/arclogin/internal/safefile"
)

// Contains reports whether every value in the document part has its place in the document whole.
func Contains(whole, part []byte) bool {
	var trees [2]any // a document's shape is not known
	for i, data := range [][]byte{whole, part} {
		if object, err := ToJSON("", data); err != nil || k8sjson.Unmarshal(object, &trees[i]) != nil {
			return false
		}
	}
	return contains(trees[0], trees[1])
}

func contains(whole, part any) bool {
	switch part := part.(type) {
	case map[string]any:
		members, _ := whole.(map[string]any)
		for key, value := range part {
			if !contains(members[key], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := whole.([]any)
		for i, item := range part {
			// Most items keep their place, which keeps this linear.
			if (i >= len(items) || !contains(items[i], item)) && !slices.ContainsFunc(items, func(other any) bool { return contains(other, item) }) {
				return false
			}
		}
		return true
	}
	return part == nil || part == "" || part == whole
}

// LosesComments reports whether old has a comment that content lacks.
// It errs towards yes: a # after a space may also be in a quoted value.
func LosesComments(old, content []byte) bool {
	text, _ := safefile.Text("", old)
	if start := strings.TrimSpace(text); strings.HasPrefix(start, "{") || strings.HasPrefix(start, "/") {
		return !json.Valid([]byte(text)) && (strings.ContainsAny(text, "#") || strings.Contains(strings.ReplaceAll(text, "://", ""), "//") || strings.Contains(text, "/*"))
	}
	for line := range strings.Lines(text) {
		if _, comment, found := strings.Cut(" "+strings.ReplaceAll(line, "\t", " "), " #"); found && !bytes.Contains(content, []byte("#"+strings.TrimRight(comment, " \n"))) {
			return true
		}
	}
	return false
}
