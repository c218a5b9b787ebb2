// Package invocation is what kubelet runs: a Token or a Pull, parsed from arguments and variables
// and printed back to them. The spellings of other tools are tables here, one file a tool.
package invocation

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Layer is a kind of place that a value can come from. A higher one wins.
type Layer int

// A file beats a variable because the file is the node's, and the variable may be only the shell's.
const (
	Default Layer = iota
	Variable
	File
	Flag
)

// Origin says where a value came from. Name is a flag with its dashes, a variable or a key.
type Origin struct {
	Layer Layer
	Name  string
}

// Setting is a value that remembers its origin.
type Setting[T comparable] struct {
	Value  T
	Origin Origin
}

// option joins a flag and its variables to a Setting. One without usage is hidden.
type option struct {
	name, shorthand, usage, fallback string
	variables, aliases               []string
	kind                             kind
	// choices is set for a flag that takes one of a few words.
	choices []string
	// scheme is set for a URL.
	scheme string
	// emptyIsUnset lets an empty flag leave the choice to a lower layer.
	emptyIsUnset bool

	origin *Origin
	text   func() string
	// offer applies the rule of precedence, and reports whether a different value overruled this one.
	offer func(text string, from Origin) (overruled bool, err error)
}

type kind int

const (
	word kind = iota
	toggle
	// A list may be repeated, and is held with commas between its items.
	list
	// A path is shown only by the code that reads it, and a secret is never shown.
	path
	secret
)

// bind holds the one rule of precedence: the highest layer wins, and within it each offer
// updates the value that the last one left. update's errors complete a sentence.
func bind[T comparable](o option, s *Setting[T], update func(*T, string) error, text func(T) string) *option {
	o.origin, o.text = &s.Origin, func() string { return text(s.Value) }
	o.offer = func(text string, from Origin) (bool, error) {
		var value T
		if from.Layer == s.Origin.Layer && from.Layer != Default {
			value = s.Value
		}
		err := update(&value, text)
		switch {
		case from.Layer < s.Origin.Layer:
			return err != nil || !strings.EqualFold(fmt.Sprint(value), fmt.Sprint(s.Value)), nil
		case o.kind < path && safetext.LooksSecret(text):
			return false, misplacedSecret(from.Name)
		case err != nil:
			return false, badinput.Errorf("%s %w", from.Name, err).WithFix("correct it, or leave it out")
		}
		*s = Setting[T]{value, from}
		return false, nil
	}
	return &o
}

// Options are the flags and variables of one command, bound to the value that they fill in.
type Options []*option

// withDefaults fills in the fallbacks, which are all valid.
func (options Options) withDefaults() {
	for _, o := range options {
		if o.fallback != "" {
			_, _ = o.offer(o.fallback, Origin{})
		}
	}
}

func (options Options) named(name string) *option {
	return options[slices.IndexFunc(options, func(o *option) bool { return o.name == name })]
}

// FlagSet is the flags of one command.
type FlagSet struct {
	*pflag.FlagSet
	// AddForeign declares, hidden, the flags of the tool that the command stands in for.
	AddForeign func()
}

// NewFlagSet returns a set that prints nothing by itself.
func NewFlagSet(name string) *FlagSet {
	set := pflag.NewFlagSet(name, pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.Usage, set.SortFlags = func() {}, false
	return &FlagSet{set, func() {}}
}

// Parse is the one parser of arguments. A line with only our long flags, as in every file
// that we write, does not pass through the other tools' tables.
func (set *FlagSet) Parse(args []string, maxOperands int) error {
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") && set.long(arg) == nil }) {
		set.AddForeign()
		args = set.klogLevels(args)
	}
	err := set.ParseAll(args, func(flag *pflag.Flag, value string) error {
		o, checksItself := flag.Value.(*option)
		if !checksItself && safetext.LooksSecret(value) {
			return misplacedSecret("--" + flag.Name)
		} else if set.long(value) != nil && (!checksItself || o.kind != secret) {
			return badinput.Errorf("--%s needs a value, and would swallow the flag %s", flag.Name, safetext.FirstWord(value))
		}
		return set.Set(flag.Name, value)
	})
	if err != nil || set.NArg() > maxOperands {
		return set.explain(err)
	}
	return nil
}

// long returns the flag that arg names as --NAME or --NAME=VALUE, or nil.
func (set *FlagSet) long(arg string) *pflag.Flag {
	name, _, _ := strings.Cut(arg, "=")
	if !strings.HasPrefix(name, "--") {
		return nil
	}
	return set.Lookup(name[2:])
}

// AddTo declares the flags.
func (options Options) AddTo(set *FlagSet) Options {
	for _, o := range options {
		flag := set.VarPF(o, o.name, o.shorthand, o.usage)
		flag.Hidden = o.usage == ""
		if o.choices != nil {
			flag.Usage += ": " + safetext.Or(o.choices...)
		}
		if o.variables != nil {
			flag.Usage += " [$" + o.variables[0] + "]"
		}
		if o.kind == toggle {
			flag.NoOptDefVal = "true"
		}
		for _, alias := range o.aliases {
			set.VarPF(o, alias, "", "").Hidden = true
		}
	}
	return options
}

// ApplyVariables offers each option the first of its variables that is not empty,
// and describes those that a flag overruled. No value is shown.
func (options Options) ApplyVariables(getenv func(string) string) (overruled []string, err error) {
	return options.applyVariables(getenv, Variable)
}

func (options Options) applyVariables(getenv func(string) string, layer Layer) (overruled []string, err error) {
	for _, o := range options {
		at := slices.IndexFunc(o.variables, func(name string) bool { return strings.TrimSpace(getenv(name)) != "" })
		if at < 0 {
			continue
		}
		name := o.variables[at]
		switch lost, err := o.offer(getenv(name), Origin{layer, name}); {
		case err != nil:
			return nil, err
		case lost && o.origin.Name == "--"+o.name:
			overruled = append(overruled, fmt.Sprintf("--%s and %s disagree: the flag wins", o.name, name))
		case lost && o.origin.Layer == Flag:
			overruled = append(overruled, fmt.Sprintf("%s is ignored, because %s is given", name, o.origin.Name))
		}
	}
	return overruled, nil
}

// Set, String and Type make an option a pflag.Value.
func (o *option) Set(text string) error {
	if text == "" && o.emptyIsUnset && o.origin.Layer != Flag {
		return nil
	}
	_, err := o.offer(text, Origin{Flag, "--" + o.name})
	return err
}

func (o *option) String() string { return o.text() }

func (o *option) Type() string {
	if o.kind == toggle {
		return "bool"
	}
	return "string"
}

func textOption(o option, s *Setting[string]) *option {
	return bind(o, s, func(value *string, text string) error {
		switch o.kind {
		case list:
			items := strings.Split(strings.ToLower(strings.ReplaceAll(*value+","+text, " ", "")), ",")
			text = strings.Join(slices.DeleteFunc(items, func(item string) bool { return item == "" }), ",")
		case word:
			text = trimID(text)
		}
		*value = text
		return nil
	}, func(value string) string { return value })
}

func toggleOption(o option, s *Setting[bool]) *option {
	o.kind = toggle
	return bind(o, s, func(value *bool, text string) (err error) {
		if *value, err = strconv.ParseBool(text); err != nil {
			return errors.New("is neither true nor false")
		}
		return nil
	}, func(on bool) string { return map[bool]string{true: "true"}[on] })
}

// ignored is an option that is accepted and has no effect.
func ignored(o option) *option { return textOption(o, new(Setting[string])) }

// trimID also takes off the braces in which Windows shows a GUID.
func trimID(text string) string {
	if text = strings.TrimSpace(text); strings.HasPrefix(text, "{") && uuid.Validate(text) == nil {
		return text[1 : len(text)-1]
	}
	return text
}
