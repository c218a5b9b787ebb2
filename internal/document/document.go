// Package document reads and writes YAML and JSON, within limits.
package document

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tailscale/hujson"
	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
)

const (
	maxDepth = 100
	// maxValues is many times what a kubeconfig of 8 MiB holds, and keeps memory under 512 MiB.
	maxValues = 250_000
)

// ToJSON returns the object that data holds as standard JSON. JSON input may have comments and
// trailing commas, and keeps its line numbers. Errors give a line and never the content, which may be secret.
func ToJSON(name string, data []byte) ([]byte, error) {
	file, err := parse(name, data)
	if err != nil {
		return nil, err
	}
	if file.json == nil {
		if file.json, err = yaml.YAMLToJSON([]byte(file.text)); err != nil {
			return nil, syntaxError(name, err)
		}
	}
	if !bytes.HasPrefix(bytes.TrimSpace(file.json), []byte("{")) {
		return nil, badinput.Errorf("%s is empty, or does not hold keys and values", safetext.Line(name)).WithFix("check that it is the right file")
	}
	return file.json, nil
}

// CheckUnambiguous refuses a repeated key or a second document, of which ToJSON keeps only one.
func CheckUnambiguous(name string, data []byte) error {
	file, err := parse(name, data)
	switch {
	case err != nil:
		return err
	case file.repeatedAt > 0:
		return badinput.Errorf("%s:%d repeats a key, and only one of the two would count", safetext.Line(name), file.repeatedAt).
			WithFix("look there for a missing dash; to join kubeconfigs, list them in KUBECONFIG and run 'kubectl config view --flatten'")
	case file.secondAt > 0:
		return badinput.Errorf("%s:%d starts a second document, which would be lost", safetext.Line(name), file.secondAt).WithFix("merge the two first")
	}
	return nil
}

// document is a file that is within the limits.
type document struct {
	text string
	// json is set if the file is JSON.
	json []byte
	// repeatedAt and secondAt are lines, or zero.
	repeatedAt, secondAt int
	values, size         int
}

// parse looks at a file's shape without expanding its aliases.
func parse(name string, data []byte) (*document, error) {
	text, err := safefile.Text(name, data)
	if err != nil {
		return nil, err
	}
	tooLarge := func(problem string) error {
		return badinput.Errorf("%s %s", safetext.Line(name), problem).WithFix("check that it is the right file")
	}
	// Punctuation bounds what the parsers could build, before they run.
	marks, depth, deepest := strings.Count(text, "- ")+strings.Count(text, "-\n"), 0, 0
	for _, c := range []byte(text) {
		switch c {
		case '[', '{':
			marks, depth, deepest = marks+1, depth+1, max(deepest, depth+1)
		case ']', '}':
			depth = max(depth-1, 0)
		case ',', ':', '?':
			marks++
		}
	}
	if deepest > 10*maxDepth {
		return nil, tooLarge(tooDeep)
	} else if marks > maxValues {
		return nil, tooLarge("has more than 250,000 values")
	}

	file := &document{text: text}
	root, err := file.root()
	if err != nil {
		return nil, syntaxError(name, err)
	}
	if problem := file.walk(root, 0); problem != "" {
		return nil, tooLarge(problem)
	}
	return file, nil
}

const tooDeep = "is nested more than 100 deep"

func (d *document) root() (*yamlv3.Node, error) {
	var errJSON error
	// YAML is no superset of JSON: it rejects tabs and some escapes.
	if start := strings.TrimSpace(d.text); strings.HasPrefix(start, "{") || strings.HasPrefix(start, "/") {
		var value hujson.Value
		if value, errJSON = hujson.Parse([]byte(d.text + "\n")); errJSON == nil {
			root := (&lineCounter{text: d.text, line: 1}).node(value)
			value.Standardize()
			d.json = value.Pack()
			return root, nil
		}
		// YAML would read a broken JSON object's missing commas and colons as part of the text.
		if strings.HasPrefix(strings.TrimLeft(start, "{ \t\n"), `"`) {
			return nil, errJSON
		}
	}
	var root, next yamlv3.Node
	decoder := yamlv3.NewDecoder(strings.NewReader(d.text))
	if err := decoder.Decode(&root); err != nil && !errors.Is(err, io.EOF) {
		return nil, cmp.Or(errJSON, err)
	}
	for d.secondAt == 0 && root.Kind != 0 {
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			d.secondAt = max(1, lineOf(err))
		} else if len(next.Content) > 0 && next.Content[0].Tag != "!!null" {
			d.secondAt = next.Line
		}
	}
	return &root, nil
}

// walk follows aliases as a decoder would, and stops at the first limit that is passed.
func (d *document) walk(node *yamlv3.Node, depth int) (problem string) {
	if node.Alias != nil {
		node = node.Alias
	}
	// When it is written, a value is indented on each of its lines, and a deep one is folded at every space.
	lines := strings.Count(node.Value, "\n") + depth/20*strings.Count(node.Value, " ")
	d.values, d.size = d.values+1+depth/10, d.size+len(node.Value)+lines*2*depth
	switch {
	case depth > maxDepth:
		return tooDeep
	case d.size > safefile.MaxLargeSize, d.values > 2*maxValues:
		return "is larger than 8 MiB or 250,000 values once its YAML aliases are expanded"
	}
	keys := map[string]bool{}
	for i, child := range node.Content {
		if node.Kind == yamlv3.MappingNode && i%2 == 0 && child.Tag != "!!merge" {
			if keys[child.Value] {
				d.repeatedAt = cmp.Or(d.repeatedAt, child.Line)
			}
			keys[child.Value] = true
		}
		if problem = d.walk(child, depth+1); problem != "" {
			return problem
		}
	}
	return ""
}

// lineCounter gives JSON the shape of YAML, so that one walk serves both.
type lineCounter struct {
	text         string
	offset, line int
}

func (c *lineCounter) node(value hujson.Value) *yamlv3.Node {
	c.offset, c.line = value.StartOffset, c.line+strings.Count(c.text[c.offset:value.StartOffset], "\n")
	node := &yamlv3.Node{Line: c.line}
	switch value := value.Value.(type) {
	case hujson.Literal:
		node.Value = value.String()
	case *hujson.Array:
		for _, item := range value.Elements {
			node.Content = append(node.Content, c.node(item))
		}
	case *hujson.Object:
		node.Kind = yamlv3.MappingNode
		for _, member := range value.Members {
			node.Content = append(node.Content, c.node(member.Name), c.node(member.Value))
		}
	}
	return node
}

func syntaxError(name string, err error) error {
	where := safetext.Line(name)
	if line := lineOf(err); line > 0 {
		where += fmt.Sprintf(":%d", line)
	}
	return badinput.Errorf("%s is neither valid JSON nor valid YAML", where).WithFix("look there for a missing quote, comma or bracket, or a tab or non-breaking space in YAML")
}

// lineOf returns the line that a parser's error starts by naming, or zero.
func lineOf(err error) (line int) {
	var parser string
	_, _ = fmt.Sscanf(err.Error(), "%s line %d", &parser, &line)
	return line
}

// MismatchedField returns " at FIELD" for an error from decoding JSON into a struct, if it names one.
func MismatchedField(err error) string {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return " at " + safetext.Excerpt(mismatch.Field)
	}
	return ""
}
