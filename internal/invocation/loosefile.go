package invocation

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/document"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
)

// looseFile is a flat JSON or YAML object whose keys may be in any letter case.
// As with bufio.Scanner, read the values and then check err, which is about the first bad one.
type looseFile struct {
	name, source string
	values       map[string]json.RawMessage
	err          error
}

func parseLoose(name string, data []byte) (*looseFile, error) {
	object, err := document.ToJSON(name, data)
	if err != nil {
		return nil, err
	}
	source, err := safefile.Text(name, data)
	if err != nil {
		return nil, err
	}
	file := &looseFile{name: safetext.Line(name), source: source}
	if err := json.Unmarshal(object, &file.values); err != nil {
		return nil, err
	}
	return file, nil
}

// value returns nil for a key that is absent.
func (f *looseFile) value(key string) json.RawMessage {
	var found json.RawMessage
	for name, value := range f.values {
		if !strings.EqualFold(name, key) {
			continue
		}
		if found != nil && string(found) != string(value) {
			f.reject(key, "given once")
		}
		found = value
	}
	return found
}

// text refuses a bare number: YAML would already have changed one such as 0123.
func (f *looseFile) text(key string) string {
	value := f.value(key)
	if value == nil {
		return ""
	}
	var text string
	if err := json.Unmarshal(value, &text); err != nil {
		f.reject(key, "text in quotes")
	}
	return text
}

// boolean also takes true or false in quotes.
func (f *looseFile) boolean(key string) bool {
	word := strings.ToLower(strings.Trim(string(f.value(key)), `" `))
	if word == "" || word == "null" {
		return false
	}
	on, err := strconv.ParseBool(word)
	if err != nil {
		f.reject(key, "true or false")
	}
	return on
}

func (f *looseFile) reject(key, want string) { f.err = cmp.Or(f.err, f.badValue(key, want)) }

// badValue gives the line and never the value, which may be a secret.
func (f *looseFile) badValue(key, want string) error {
	where := f.name
	for i, line := range strings.Split(f.source, "\n") {
		if setsKey(line, key) {
			where = fmt.Sprintf("%s:%d", f.name, i+1)
		}
	}
	return badinput.Errorf("%s has a bad value for %s", where, key).WithFix("it must be " + want)
}

// setsKey reports whether line has key, quoted or not, before a colon.
func setsKey(line, key string) bool {
	words := strings.Fields(strings.NewReplacer(`"`, " ", "'", " ", "{", " ", ",", " ", ":", " : ").Replace(line))
	for i := 1; i < len(words); i++ {
		if words[i] == ":" && strings.EqualFold(words[i-1], key) {
			return true
		}
	}
	return false
}
