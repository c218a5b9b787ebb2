package invocation

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safetext"
)

// option joins a flag and its variables to a Setting.
type option struct {
	name, shorthand string
	aliases         []string
	// usage is the help text. Without it the flag is hidden.
	usage string
	// fallback is the default value.
	fallback string
	// variables are tried in order.
	variables []string
	kind      kind
	// choices is set for a flag that takes one of a few words.
	choices []string
	// scheme is set for a URL.
	scheme string
	// emptyIsUnset lets an empty flag leave the choice to a lower layer.
	emptyIsUnset bool

	// bind sets the rest.
	origin *Origin
	text   func() string
	// offer sets the value, unless a higher layer has. overruled is set if that layer's value differs.
	offer func(text string, from Origin) (overruled bool, err error)
}

type kind int

const (
	word kind = iota
	toggle
	// A list may be repeated, and is held with commas between its items.
	list
	// A path is shown only by the code that reads it.
	path
	// A secret is never shown.
	secret
)

// isShown reports whether messages and files may repeat the option's value.
func (o *option) isShown() bool { return o.kind != path && o.kind != secret }

// flag returns the option's name as it is typed.
func (o *option) flag() string { return "--" + o.name }

// bind ties an option to its setting, and holds the one rule of precedence: the highest layer wins, and
// within a layer each offer updates the value that the last one left.
//
// update parses text into the value. Its errors follow the name of the flag: "is not a duration".
func bind[T comparable](o option, s *Setting[T], update func(*T, string) error, format func(T) string) *option {
	o.origin = &s.Origin
	o.text = func() string { return format(s.Value) }
	o.offer = func(text string, from Origin) (bool, error) {
		var value T
		if from.Layer == s.Origin.Layer && from.Layer != Default {
			value = s.Value
		}
		err := update(&value, text)
		switch {
		case from.Layer < s.Origin.Layer:
			agrees := err == nil && strings.EqualFold(fmt.Sprint(value), fmt.Sprint(s.Value))
			return !agrees, nil
		case o.isShown() && safetext.LooksSecret(text):
			return false, misplacedSecret(from.Name)
		case err != nil:
			return false, badinput.Errorf("%s %w", from.Name, err).WithFix("correct it, or leave it out")
		}
		*s = Setting[T]{Value: value, Origin: from}
		return false, nil
	}
	return &o
}

func textOption(o option, s *Setting[string]) *option {
	update := func(value *string, text string) error {
		switch o.kind {
		case list:
			*value = appendItems(*value, text)
		case word:
			*value = trimID(text)
		default:
			*value = text
		}
		return nil
	}
	return bind(o, s, update, asString)
}

func toggleOption(o option, s *Setting[bool]) *option {
	o.kind = toggle
	update := func(value *bool, text string) error {
		on, err := strconv.ParseBool(text)
		if err != nil {
			return errors.New("is neither true nor false")
		}
		*value = on
		return nil
	}
	format := func(on bool) string {
		if on {
			return "true"
		}
		return ""
	}
	return bind(o, s, update, format)
}

// ignored is an option that is accepted and has no effect.
func ignored(o option) *option { return textOption(o, new(Setting[string])) }

// appendItems joins two lists, in lower case and without spaces or empty items.
func appendItems(items, more string) string {
	all := strings.ToLower(strings.ReplaceAll(items+","+more, " ", ""))
	return strings.Join(strings.FieldsFunc(all, func(r rune) bool { return r == ',' }), ",")
}

// trimID takes off spaces, and the braces in which Windows shows a GUID.
func trimID(text string) string {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "{") && uuid.Validate(text) == nil {
		return text[1 : len(text)-1]
	}
	return text
}

// Options are the flags and variables of one command, bound to the value that they fill in.
type Options []*option

// withDefaults fills in the fallbacks.
func (options Options) withDefaults() {
	for _, o := range options {
		if o.fallback != "" {
			_, _ = o.offer(o.fallback, Origin{}) // every fallback is valid
		}
	}
}

// named returns an option that is known to exist.
func (options Options) named(name string) *option {
	return options[slices.IndexFunc(options, func(o *option) bool { return o.name == name })]
}

// without returns the other options.
func (options Options) without(name string) Options {
	return slices.DeleteFunc(slices.Clone(options), func(o *option) bool { return o.name == name })
}

// firstGiven returns the first of the named flags that was given a value other than its default, or "".
func (options Options) firstGiven(names ...string) string {
	for _, name := range names {
		o := options.named(name)
		if o.origin.Layer == Flag && o.text() != o.fallback {
			return o.flag()
		}
	}
	return ""
}

// variables returns the names of all the variables that the options read.
func (options Options) variables() (names []string) {
	for _, o := range options {
		names = append(names, o.variables...)
	}
	return names
}

// ApplyVariables offers each option the first of its variables that is not empty,
// and describes those that a flag overruled. No value is shown.
func (options Options) ApplyVariables(getenv func(string) string) (overruled []string, err error) {
	return options.applyVariables(getenv, Variable)
}

func (options Options) applyVariables(getenv func(string) string, layer Layer) (overruled []string, err error) {
	isSet := func(name string) bool { return strings.TrimSpace(getenv(name)) != "" }
	for _, o := range options {
		first := slices.IndexFunc(o.variables, isSet)
		if first < 0 {
			continue
		}
		name := o.variables[first]
		lost, err := o.offer(getenv(name), Origin{Layer: layer, Name: name})
		switch {
		case err != nil:
			return nil, err
		case lost && o.origin.Name == o.flag():
			overruled = append(overruled, fmt.Sprintf("%s and %s disagree: the flag wins", o.flag(), name))
		case lost && o.origin.Layer == Flag:
			overruled = append(overruled, fmt.Sprintf("%s is ignored, because %s is given", name, o.origin.Name))
		}
	}
	return overruled, nil
}
