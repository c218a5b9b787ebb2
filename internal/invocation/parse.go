package invocation

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Command splits a command line into the command's name and its arguments, also where it is
// another tool's. The name is "" if the line starts with a flag.
func Command(program string, args []string) (name string, rest []string) {
	switch {
	case slices.Equal(args, []string{"--version"}):
		return "version", nil
	case isProviderName(program):
		return "acr", append([]string{"--" + mirrorsAsNodeFlag}, args...)
	case input.Program(program) == "docker-credential-arclogin":
		return "docker-credential", args
	case len(args) >= 2 && args[0] == "token" && args[1] == "kubelogin": // AKS Flex Node's helper
		return "get-token", args[2:]
	case len(args) > 0 && !strings.HasPrefix(args[0], "-"):
		return args[0], args[1:]
	}
	return "", args
}

// NewFlagSet returns a set that prints nothing by itself.
func NewFlagSet(name string) *pflag.FlagSet {
	set := pflag.NewFlagSet(name, pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.Usage, set.SortFlags = func() {}, false
	return set
}

// Parse is the one parser of arguments. Its errors repeat no value: after a slip, any may be a secret.
func Parse(set *pflag.FlagSet, args []string, maxOperands int) error {
	err := set.ParseAll(klogLevels(set, args), func(flag *pflag.Flag, value string) error {
		o, checksItself := flag.Value.(*option)
		if next, _, _ := strings.Cut(value, "="); !checksItself && safetext.LooksSecret(value) {
			return misplacedSecret("--" + flag.Name)
		} else if strings.HasPrefix(next, "--") && set.Lookup(next[2:]) != nil && (!checksItself || o.kind != secret) {
			return input.Errorf("--%s needs a value, and would swallow the flag %s", flag.Name, safetext.FirstWord(next))
		}
		err := set.Set(flag.Name, value)
		if _, explained := errors.AsType[*input.Error](err); err == nil || explained {
			return errors.Unwrap(err)
		}
		return input.Errorf("--%s is not a valid %s", flag.Name, flag.Value.Type())
	})
	unknown, isUnknown := errors.AsType[*pflag.NotExistError](err)
	lacking, isLacking := errors.AsType[*pflag.ValueRequiredError](err)
	problem, explained := errors.AsType[*input.Error](err)
	switch {
	case err == nil && set.NArg() <= maxOperands, errors.Is(err, pflag.ErrHelp), explained && problem.Fix != "":
		return err
	case err == nil:
		problem = input.Errorf("too many arguments for %s", set.Name())
	case isUnknown && unknown.GetSpecifiedShortnames() != "":
		problem = input.Errorf("unknown flag: -%s (long flags take two dashes)", unknown.GetSpecifiedName())
	case isUnknown:
		return Unknown("flag: --%s", unknown.GetSpecifiedName(), "see 'arclogin help "+set.Name()+"'")
	case isLacking:
		problem = input.Errorf("--%s needs a value", lacking.GetFlag().Name)
	case !explained:
		problem = input.Errorf("a flag has too many dashes or no name")
	}
	return problem.WithFix("see 'arclogin help " + set.Name() + "'")
}

// Unknown reports a flag or a command by its first word alone.
func Unknown(format, typed, fix string) error {
	name := safetext.FirstWord(typed)
	if name != typed {
		format, fix = format+", with more text in the same argument", "give each flag and each value as an argument, or YAML item, of its own"
	}
	return input.Errorf("unknown "+format, name).WithFix(fix)
}

func misplacedSecret(name string) error {
	return input.Errorf("the value of %s looks like a secret, or like the flag for one, so it is not shown", name).
		WithFix("check that " + name + " has its own value, and give each flag and each value as an argument of its own")
}

// klogLevels turns the levels that other tools take (-v 4, -v4, -v=4, --v 4, --v=4) into our switch.
// The number of arguments stays the same.
func klogLevels(set *pflag.FlagSet, args []string) []string {
	args = slices.Clone(args)
	isLevel := func(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
	asSwitch := func(level string) string { return "--verbose=" + strconv.FormatBool(strings.Trim(level, "0") != "") }
	for i := 0; i < len(args); i++ {
		level, isFlag := strings.CutPrefix(strings.Replace(args[i], "--v", "-v", 1), "-v")
		switch flag := set.Lookup(strings.TrimPrefix(args[i], "--")); {
		case flag != nil && flag.NoOptDefVal == "" && strings.HasPrefix(args[i], "--"):
			i++ // its value
		case isFlag && level == "" && i+1 < len(args) && isLevel(args[i+1]):
			args[i], args[i+1] = "--verbose", asSwitch(args[i+1])
		case isFlag && level == "":
			args[i] = "--verbose"
		case isFlag && isLevel(strings.TrimPrefix(level, "=")):
			args[i] = asSwitch(strings.TrimPrefix(level, "="))
		}
	}
	return args
}
