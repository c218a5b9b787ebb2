package input

import (
	"strings"

	goyaml "go.yaml.in/yaml/v2"
)

// HasShadowedParts reports whether ToJSON would drop a second document or a repeated
// top-level key, as joining two files leaves.
func HasShadowedParts(data []byte) bool {
	decoder := goyaml.NewDecoder(strings.NewReader(Text(data)))
	var first, next goyaml.MapSlice
	if decoder.Decode(&first) != nil {
		return false
	}
	seen := map[string]bool{}
	for _, item := range first {
		key, _ := item.Key.(string)
		if seen[key] {
			return true
		}
		seen[key] = true
	}
	for decoder.Decode(&next) == nil {
		if len(next) > 0 {
			return true
		}
	}
	return false
}

// expandsTooFar finds a small file whose aliases repeat a long text. Decoding shares the text; JSON would not.
func expandsTooFar(text string) bool {
	var tree any
	if !strings.Contains(text, "*") || !strings.Contains(text, "&") || goyaml.Unmarshal([]byte(text), &tree) != nil {
		return false
	}
	return textSize(tree) > MaxSize
}

func textSize(node any) (size int) {
	switch node := node.(type) {
	case string:
		return len(node)
	case []any:
		for _, item := range node {
			size += textSize(item)
		}
	case map[any]any:
		for key, value := range node {
			size += textSize(key) + textSize(value)
		}
	}
	return size
}
