package main

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
)

// command is one subcommand. Its file holds its flags and nothing that could be in a package.
type command struct {
	name, summary, examples string
	// operand names the one argument that the command may take.
	operand string
	// setup declares the flags and returns what to run once they are parsed.
	setup func(*pflag.FlagSet) action
}

type action func(context.Context, system) error

func commands() []command {
	return []command{getTokenCommand(), kubeconfigCommand(), acrCommand(), acrConfigCommand(), doctorCommand(), versionCommand(), helpCommand()}
}

func findCommand(name string) (command, error) {
	for _, c := range commands() {
		if c.name == name {
			return c, nil
		}
	}
	return command{}, input.Errorf("unknown command %q", safetext.Excerpt(name)).WithFix("see 'arclogin help'")
}

func (c command) flags() (*pflag.FlagSet, action) {
	set := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.Usage = func() {}
	set.SortFlags = false
	return set, c.setup(set)
}

func dispatch(ctx context.Context, args []string, sys system) error {
	name, args := splitCommand(args)
	c, err := findCommand(name)
	if err != nil {
		return err
	}
	set, act := c.flags()
	err = set.Parse(args)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		return sys.print(c.help())
	case err != nil:
		return flagError(err).WithFix("see 'arclogin help " + name + "'")
	case set.NArg() > 1 || set.NArg() == 1 && c.operand == "":
		return input.Errorf("too many arguments for %s", name).WithFix("see 'arclogin help " + name + "'")
	}
	return act(ctx, sys)
}

// splitCommand takes the command's name out of args. Without one, it is get-token.
func splitCommand(args []string) (name string, rest []string) {
	switch {
	case len(args) == 0:
		return "get-token", nil
	case args[0] == "--help" || args[0] == "-h":
		return "help", nil
	case args[0] == "--version":
		return "version", nil
	case !strings.HasPrefix(args[0], "-"):
		return args[0], args[1:]
	}
	// Flags may come first, as in "arclogin -v doctor".
	set, _ := getTokenCommand().flags()
	set.SetInterspersed(false)
	if set.Parse(args) == nil && set.NArg() > 0 {
		if _, err := findCommand(set.Arg(0)); err == nil {
			at := len(args) - set.NArg()
			return args[at], append(args[:at:at], args[at+1:]...)
		}
	}
	return "get-token", args
}

// flagError leaves out what followed a mistyped flag, which may be a secret.
func flagError(err error) *input.Error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
		return input.Errorf("unknown flag: -%s (long flags take two dashes)", unknown.GetSpecifiedName())
	}
	if _, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		return input.Errorf("a flag has too many dashes or no name")
	}
	return input.Errorf("%s", safetext.Line(err.Error()))
}
