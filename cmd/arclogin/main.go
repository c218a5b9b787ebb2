// Command arclogin gives a Kubernetes node its Azure identity.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	sdklog "github.com/Azure/azure-sdk-for-go/sdk/azcore/log"
	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/wire"
)

// SIGINT and SIGTERM keep their default action, which ends the process at once.
func main() {
	runtime.GOMAXPROCS(1)          // nothing here runs in parallel, and waking a second core costs time
	signal.Ignore(syscall.SIGPIPE) // or a log that has gone away would end the run
	stderr := &console{out: os.Stderr}
	if os.Getenv("AZURE_SDK_GO_LOGGING") == "all" {
		sdklog.SetListener(func(_ sdklog.Event, text string) { stderr.write(text) })
	}
	os.Exit(int(run(context.Background(), os.Args, system{
		stdin: os.Stdin, stdout: os.Stdout, stderr: stderr,
		env: invocation.ParseEnv(os.Environ()), dial: wire.Dial,
	})))
}

func run(ctx context.Context, line []string, sys system) advice.Code {
	err := dispatch(ctx, line, sys)
	if err == nil {
		return advice.OK
	}
	if code, ok := errors.AsType[reported](err); ok {
		return advice.Code(code)
	}
	explained := advice.For(err, runtime.GOOS)
	sys.stderr.fail(explained)
	return explained.Code
}

// reported is a failure that the command has already explained.
type reported advice.Code

func (reported) Error() string { return "see the report" }

// command is one subcommand. Its file holds its flags and nothing that could be in a package.
type command struct {
	name, summary, examples string
	// operand names the one argument that the command may take.
	operand string
	// declare adds the flags and returns what to run once they are parsed.
	declare func(*invocation.FlagSet) action
}

type action func(context.Context, system) error

func commands() []command {
	return []command{setupCommand(), getTokenCommand(), kubeconfigCommand(), acrCommand(), acrConfigCommand(), dockerCredentialCommand(), rbacCommand(), apiServerConfigCommand(), doctorCommand(), versionCommand(), helpCommand()}
}

func findCommand(name string) (command, error) {
	for _, c := range commands() {
		if c.name == name {
			return c, nil
		}
	}
	return command{}, invocation.Unknown("unknown command %q", name, "see 'arclogin help'")
}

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
	set, act := c.flags()
	switch err := set.Parse(args, len(strings.Fields(c.operand))); {
	case errors.Is(err, pflag.ErrHelp):
		return sys.print(c.help())
	case err != nil:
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
	if set.Parse(args, len(args)) == nil && set.NArg() > 0 {
		if _, err := findCommand(set.Arg(0)); err == nil {
			at := len(args) - set.NArg()
			return args[at], append(args[:at:at], args[at+1:]...)
		}
	}
	return "get-token", args
}
