package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/safetext"
)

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
	return usage + "\n\n" + strings.ToUpper(c.summary[:1]) + c.summary[1:] + ".\n" + flags + "\nExamples:\n" + c.examples + "\n"
}

func (c command) flagHelp() string {
	const nameWidth, textWidth = 34, 66
	var out strings.Builder
	set, _ := c.flags()
	set.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		name, text := describeFlag(flag)
		if len(name) >= nameWidth {
			out.WriteString(name + "\n")
			name = ""
		}
		for _, line := range safetext.Wrap(text, textWidth) {
			fmt.Fprintf(&out, "%-*s%s\n", nameWidth, name, line)
			name = ""
		}
	})
	return out.String()
}

func describeFlag(flag *pflag.Flag) (name, text string) {
	name = "      --" + flag.Name
	if flag.Shorthand != "" {
		name = "  -" + flag.Shorthand + ", --" + flag.Name
	}
	placeholder, text := pflag.UnquoteUsage(flag)
	if flag.Value.Type() != "bool" {
		name += " " + strings.ToUpper(placeholder)
	}
	if !slices.Contains([]string{"", "false", "0s", "[]"}, flag.DefValue) {
		text += " (default " + flag.DefValue + ")"
	}
	return name, text
}
