package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/invocation"
)

// command is one subcommand. Its file holds its flags and nothing that could be in a package.
type command struct {
	name, summary, examples string
	// operand names the one argument that the command may take.
	operand string
	// errorsOnStdout is for a command whose callers drop its stderr.
	errorsOnStdout bool
	// declare adds the flags and returns what to run once they are parsed.
	declare func(*invocation.FlagSet) action
}

type action func(context.Context, system) error

func commands() []command {
	return []command{
		setupCommand(),
		getTokenCommand(),
		kubeconfigCommand(),
		acrCommand(),
		acrConfigCommand(),
		dockerCredentialCommand(),
		rbacCommand(),
		apiServerConfigCommand(),
		doctorCommand(),
		versionCommand(),
		helpCommand(),
	}
}

func findCommand(name string) (command, error) {
	for _, c := range commands() {
		if c.name == name {
			return c, nil
		}
	}
	return command{}, invocation.Unknown("unknown command %q", name, "see 'arclogin help'")
}

// flags returns the command's flags, and what to run once they are parsed.
func (c command) flags() (*invocation.FlagSet, action) {
	set := invocation.NewFlagSet(c.name)
	act := c.declare(set)
	if set.Lookup("verbose") == nil {
		set.BoolP("verbose", "v", false, "") // so that every command takes it
		set.Lookup("verbose").Hidden = true
	}
	return set, act
}

// dispatch runs the command line that starts with the program's name.
func dispatch(ctx context.Context, line []string, sys system) error {
	name, args := invocation.Command(line[0], line[1:])
	if name == "" {
		name, args = commandAfterFlags(args)
	}
	c, err := findCommand(name)
	if err != nil {
		return err
	}
	err = c.run(ctx, args, sys)
	if c.errorsOnStdout {
		return alsoOnStdout(sys, err)
	}
	return err
}

func (c command) run(ctx context.Context, args []string, sys system) error {
	set, act := c.flags()
	err := set.Parse(args, len(strings.Fields(c.operand)))
	if errors.Is(err, pflag.ErrHelp) {
		return sys.print(c.help())
	}
	if err != nil {
		return err
	}
	return act(ctx, sys)
}

// commandAfterFlags takes the command out of a line such as "-v doctor". Without one, it is get-token.
func commandAfterFlags(args []string) (name string, rest []string) {
	switch {
	case len(args) == 0:
		return "get-token", nil
	case args[0] == "--help" || args[0] == "-h":
		return "help", nil
	case args[0] == "--version":
		return "version", nil
	}
	set, _ := getTokenCommand().flags()
	set.SetInterspersed(false)
	err := set.Parse(args, len(args))
	if err != nil || set.NArg() == 0 {
		return "get-token", args // which reports the error
	}
	if _, err := findCommand(set.Arg(0)); err != nil {
		return "get-token", args
	}
	at := len(args) - set.NArg()
	return args[at], slices.Concat(args[:at], args[at+1:])
}
