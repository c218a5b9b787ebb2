package invocation

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safetext"
)

// explain rewords pflag's error, or if that is nil reports the extra operand. It repeats no value: after a slip, any may be a secret.
func (set *FlagSet) explain(err error) error {
	unknown, isUnknown := errors.AsType[*pflag.NotExistError](err)
	lacking, isLacking := errors.AsType[*pflag.ValueRequiredError](err)
	invalid, isInvalid := errors.AsType[*pflag.InvalidValueError](err)
	problem, explained := errors.AsType[*badinput.Error](err)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		return err
	case explained && problem.Fix != "":
		return problem
	case explained:
	case err == nil:
		problem = badinput.Errorf("too many arguments for %s", set.Name())
	case isUnknown && unknown.GetSpecifiedShortnames() != "":
		problem = badinput.Errorf("unknown flag: -%s (long flags take two dashes)", unknown.GetSpecifiedName())
	case isUnknown:
		return Unknown("unknown flag: --%s", unknown.GetSpecifiedName(), "see 'arclogin help "+set.Name()+"'")
	case isLacking:
		problem = badinput.Errorf("--%s needs a value", lacking.GetFlag().Name)
	case isInvalid:
		problem = badinput.Errorf("--%s is not a valid %s", invalid.GetFlag().Name, invalid.GetFlag().Value.Type())
	default:
		problem = badinput.Errorf("a flag has too many dashes or no name")
	}
	return problem.WithFix("see 'arclogin help " + set.Name() + "'")
}

// Unknown reports a flag, a command or a login method by its first word alone.
func Unknown(format, typed, fix string) error {
	name := safetext.FirstWord(typed)
	if name != typed {
		format, fix = format+", with more text in the same argument", "give each flag and each value as an argument, or YAML item, of its own"
	}
	return badinput.Errorf(format, name).WithFix(fix)
}

func misplacedSecret(name string) error {
	return badinput.Errorf("the value of %s looks like a secret, or like the flag for one, so it is not shown", name).
		WithFix("check that " + name + " has its own value, and give each flag and each value as an argument of its own")
}
