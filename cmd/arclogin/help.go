package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/invocation"
)

const helpWidth = 100

func helpCommand() command {
	return command{
		name:     "help",
		operand:  "COMMAND",
		summary:  "describe a command",
		examples: "  arclogin help get-token",
		declare: func(set *invocation.FlagSet) action {
			return func(_ context.Context, sys system) error {
				if set.NArg() == 0 {
					return sys.print(overview())
				}
				c, err := findCommand(set.Arg(0))
				if err != nil {
					return err
				}
				return sys.print(c.help())
			}
		},
	}
}

func overview() string {
	var list strings.Builder
	for _, c := range commands() {
		fmt.Fprintf(&list, "  %-19s%s\n", c.name, c.summary)
	}
	getToken := getTokenCommand()
	return "arclogin gives a Kubernetes node its Azure identity, from the Arc agent or an Azure VM.\n\n" +
		"Usage: arclogin [COMMAND] [FLAGS]\n\nCommands:\n" + list.String() +
		"\nFlags of get-token:\n" + getToken.flagHelp() + "\nExamples:\n" + getToken.examples + "\n"
}

func (c command) help() string {
	usage := "Usage: arclogin " + c.name
	flags := c.flagHelp()
	if flags != "" {
		usage += " [FLAGS]"
		flags = "\nFlags:\n" + flags
	}
	if c.operand != "" {
		usage += " [" + c.operand + "]"
	}
	sentence := strings.ToUpper(c.summary[:1]) + c.summary[1:] + "."
	return usage + "\n\n" + sentence + "\n" + flags + "\nExamples:\n" + c.examples + "\n"
}

// flagHelp has pflag lay out copies of the flags, because it would show
// the flags themselves as "--out file" and "--verbose[=true|false]".
func (c command) flagHelp() string {
	set, _ := c.flags()
	shown := invocation.NewFlagSet(c.name)
	set.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			operand, text := flagUsage(flag)
			shown.VarP(placeholder(operand), flag.Name, flag.Shorthand, text)
		}
	})
	return shown.FlagUsagesWrapped(helpWidth)
}

// flagUsage returns the word for a flag's value, if it takes one, and its description.
func flagUsage(flag *pflag.Flag) (operand, text string) {
	operand, text = pflag.UnquoteUsage(flag)
	if flag.Value.Type() == "bool" {
		operand = ""
	}
	if !slices.Contains([]string{"", "false", "0s", "[]"}, flag.DefValue) {
		text += " (default " + flag.DefValue + ")"
	}
	return strings.ToUpper(operand), text
}

// placeholder is a pflag.Value that only has a name for help to show.
type placeholder string

func (p placeholder) Type() string   { return string(p) }
func (placeholder) String() string   { return "" }
func (placeholder) Set(string) error { return nil }
