package invocation

import (
	"cmp"
	"errors"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safetext"
)

// explain rewords pflag's error. It repeats no value, since after a typing mistake any may be a secret.
func (set *FlagSet) explain(err error) error {
	if errors.Is(err, pflag.ErrHelp) {
		return err
	}
	if ours, ok := errors.AsType[*badinput.Error](err); ok {
		return ours.WithFix(cmp.Or(ours.Fix, set.seeHelp()))
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		name := unknown.GetSpecifiedName()
		if unknown.GetSpecifiedShortnames() != "" {
			return badinput.Errorf("unknown flag: -%s (long flags take two dashes)", name).WithFix(set.seeHelp())
		}
		return Unknown("unknown flag: --%s", name, set.seeHelp())
	}
	if lacking, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return badinput.Errorf("--%s needs a value", lacking.GetFlag().Name).WithFix(set.seeHelp())
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		flag := invalid.GetFlag()
		return badinput.Errorf("--%s is not a valid %s", flag.Name, flag.Value.Type()).WithFix(set.seeHelp())
	}
	return badinput.Errorf("a flag has too many dashes or no name").WithFix(set.seeHelp())
}

func (set *FlagSet) seeHelp() string { return "see 'arclogin help " + set.Name() + "'" }

// Unknown reports an unknown flag, command or login method. It shows only the first word of what was typed.
func Unknown(format, typed, fix string) error {
	name := safetext.FirstWord(typed)
	if name != typed {
		format += ", with more text in the same argument"
		fix = "give each flag and each value as an argument, or YAML item, of its own"
	}
	return badinput.Errorf(format, name).WithFix(fix)
}

func misplacedSecret(name string) error {
	return badinput.Errorf("the value of %s looks like a secret, or like the flag for one, so it is not shown", name).
		WithFix("check that " + name + " has its own value, and give each flag and each value as an argument of its own")
}
