package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tailscale/hujson"
	goyaml "go.yaml.in/yaml/v2"
	"sigs.k8s.io/yaml"

	"github.com/arclogin/arclogin/internal/safetext"
)

// maxNesting keeps a file of brackets from exhausting the stack of a recursive parser.
const maxNesting = 1000

// ToJSON returns the object that data holds as standard JSON. JSON input may have
// comments and trailing commas, and keeps its line numbers.
// Errors give a line and never the content, which may be secret.
func ToJSON(name string, data []byte) ([]byte, error) {
	text, err := Text(name, data)
	if err != nil {
		return nil, err
	}
	var object []byte
	if looksLikeJSON(text) {
		// YAML is no superset here: it rejects tabs and some of JSON's escapes.
		object, err = standardJSON(text)
	}
	if object == nil {
		if expandsTooFar(text) {
			return nil, Errorf("%s is larger than 1 MiB once its YAML aliases are expanded", safetext.Line(name)).WithFix("check that it is the right file")
		}
		converted, yamlErr := yaml.YAMLToJSON([]byte(text))
		// YAML reads a broken JSON object's missing commas and colons as part of the text.
		if err == nil || yamlErr == nil && !strings.HasPrefix(strings.TrimLeft(text, "{ \t\n"), `"`) {
			object, err = converted, yamlErr
		}
	}
	if err != nil {
		return nil, Errorf("%s%s is neither valid JSON nor valid YAML", safetext.Line(name), lineIn(err)).WithFix("look there for a missing quote, comma or bracket, or a tab or non-breaking space in YAML")
	}
	if !bytes.HasPrefix(bytes.TrimSpace(object), []byte("{")) {
		return nil, Errorf("%s is empty, or does not hold keys and values", safetext.Line(name)).WithFix("check that it is the right file")
	}
	return object, nil
}

// KubernetesReads reports whether Kubernetes' own programs, which forgive less, can parse data.
func KubernetesReads(data []byte) bool {
	object, err := yaml.YAMLToJSON(data)
	return json.Valid(data) || err == nil && bytes.HasPrefix(object, []byte("{"))
}

func looksLikeJSON(text string) bool {
	text = strings.TrimSpace(text)
	return strings.HasPrefix(text, "{") || strings.HasPrefix(text, "/")
}

func standardJSON(text string) ([]byte, error) {
	if json.Valid([]byte(text)) {
		return []byte(text), nil
	}
	if strings.Count(text, "[")+strings.Count(text, "{") > maxNesting {
		return nil, errors.New("too many brackets")
	}
	object, err := hujson.Standardize([]byte(text + "\n"))
	if err != nil {
		return nil, err
	}
	return object, nil
}

// lineIn returns ":N" for a parser's error that starts by naming line N.
func lineIn(err error) string {
	var parser string
	var line int
	if _, scanErr := fmt.Sscanf(err.Error(), "%s line %d", &parser, &line); scanErr != nil {
		return ""
	}
	return fmt.Sprintf(":%d", line)
}

// MismatchedField returns " at FIELD" for an error from decoding JSON into a struct, if it names one.
func MismatchedField(err error) string {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return " at " + safetext.Excerpt(mismatch.Field)
	}
	return ""
}

// HasShadowedParts reports whether ToJSON would drop a second document or a repeated
// top-level key, as joining two files leaves.
func HasShadowedParts(data []byte) bool {
	text, _ := Text("", data)
	decoder := goyaml.NewDecoder(strings.NewReader(text))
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
