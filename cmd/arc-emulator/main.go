// Command arc-emulator stands in for the Azure Arc agent, for demos, tests and node images.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/emulator"
)

// As with env and timeout, a code that the command is unlikely to use.
const exitOwnFailure = 125

const usage = `Usage:
  arc-emulator run [FLAGS] -- COMMAND...   run COMMAND on a make-believe Arc host
  arc-emulator serve [FLAGS]               serve on this machine's loopback until stopped
  arc-emulator faults                      list the names for --fault

Examples:
  arc-emulator run -- arclogin -o claims
  arc-emulator run --fault unavailable:3 -- arclogin -v
  arc-emulator run --help
`

func main() {
	code, err := dispatch(os.Args[1:])
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "arc-emulator:", err)
		code = exitOwnFailure
	}
	os.Exit(code)
}

func dispatch(args []string) (int, error) {
	if len(args) == 0 {
		args = []string{"help"}
	}
	switch args[0] {
	case "run":
		return run(args[1:])
	case "serve":
		return 0, serve(args[1:])
	case "faults":
		for _, fault := range emulator.Faults() {
			fmt.Printf("%-24s%s\n", fault, fault.Describe())
		}
		return 0, nil
	case "help", "--help", "-h":
		fmt.Print(usage)
		return 0, nil
	}
	return 0, fmt.Errorf("unknown command %q; see 'arc-emulator help'", args[0])
}

func newFlagSet(synopsis string) *pflag.FlagSet {
	set := pflag.NewFlagSet(synopsis, pflag.ContinueOnError)
	set.SortFlags = false
	set.SetInterspersed(false)
	set.SetOutput(io.Discard)
	set.Usage = func() { fmt.Printf("Usage: arc-emulator %s\n\n%s", synopsis, set.FlagUsagesWrapped(100)) }
	return set
}
