// Package document reads and writes YAML and JSON, within limits.
package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Document is a parsed file that holds keys and values.
type Document struct {
	// JSON is the content as standard JSON. If the file was JSON, its line numbers are kept.
	JSON []byte

	name string
	// These are the lines of the first repeated key and of a second document, or zero.
	repeatedKeyLine, secondDocumentLine int
}

// Parse reads a file of YAML, or of JSON that may have comments and trailing commas.
// Errors give a line and never the content, which may be secret.
func Parse(name string, data []byte) (Document, error) {
	text, err := safefile.Text(name, data)
	if err != nil {
		return Document{}, err
	}
	name = safetext.Line(name)
	if err := checkBeforeParsing(text); err != nil {
		return Document{}, explain(name, err)
	}
	parse := parseYAML
	if isJSON(text) {
		parse = parseJSON
	}
	doc, err := parse(text)
	if err != nil {
		return Document{}, explain(name, err)
	}
	if !bytes.HasPrefix(bytes.TrimSpace(doc.JSON), []byte("{")) {
		return Document{}, badinput.Errorf("%s is empty, or does not hold keys and values", name).
			WithFix("check that it is the right file")
	}
	doc.name = name
	return doc, nil
}

// ToJSON is Parse for a caller that only reads the file.
func ToJSON(name string, data []byte) ([]byte, error) {
	doc, err := Parse(name, data)
	return doc.JSON, err
}

// CheckUnambiguous refuses a repeated key or a second document, which writing the file again would lose.
func (d Document) CheckUnambiguous() error {
	if d.repeatedKeyLine > 0 {
		return badinput.Errorf("%s:%d repeats a key, and only one of the two would count", d.name, d.repeatedKeyLine).
			WithFix("look there for a missing dash; " +
				"to join kubeconfigs, list them in KUBECONFIG and run 'kubectl config view --flatten'")
	}
	if d.secondDocumentLine > 0 {
		return badinput.Errorf("%s:%d starts a second document, which would be lost", d.name, d.secondDocumentLine).
			WithFix("merge the two first")
	}
	return nil
}

// ToUnambiguousJSON is ToJSON for a caller that will write the file again.
func ToUnambiguousJSON(name string, data []byte) ([]byte, error) {
	doc, err := Parse(name, data)
	if err != nil {
		return nil, err
	}
	return doc.JSON, doc.CheckUnambiguous()
}

// IsJSON reports whether Parse would take data for JSON.
func IsJSON(data []byte) bool {
	text, err := safefile.Text("", data)
	return err == nil && isJSON(text)
}

// explain rewords a failure to parse. A parser's own words may quote the file.
func explain(name string, err error) error {
	if limit, ok := errors.AsType[limitError](err); ok {
		return badinput.Errorf("%s %w", name, limit).WithFix("check that it is the right file")
	}
	if line := lineOf(err); line > 0 {
		name += fmt.Sprintf(":%d", line)
	}
	return badinput.Errorf("%s is neither valid JSON nor valid YAML", name).
		WithFix("look there for a missing quote, comma or bracket, or a tab or non-breaking space in YAML")
}

// lineOf returns the line in an error such as "yaml: line 3: ...", or zero.
func lineOf(err error) int {
	var parser string
	var line int
	if _, err := fmt.Sscanf(err.Error(), "%s line %d", &parser, &line); err != nil {
		return 0
	}
	return line
}

// MismatchedField returns " at FIELD" for an error from decoding JSON into a struct, if it names one.
func MismatchedField(err error) string {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return " at " + safetext.Excerpt(mismatch.Field)
	}
	return ""
}
