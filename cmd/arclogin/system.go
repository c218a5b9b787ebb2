package main

import (
	"encoding/json"
	"io"
	"os"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/node"
	"github.com/arclogin/arclogin/internal/wire"
)

// system is all that a command takes from the process.
type system struct {
	stdin  io.Reader
	stdout io.Writer
	stderr *console
	getenv func(string) string
	now    func() time.Time
	dial   wire.DialFunc
}

// identityClient reaches this machine's identity source, and talks on stderr.
func (sys system) identityClient(verbose bool) identity.Client {
	client := identity.Client{Getenv: sys.getenv, Dial: sys.dial, Notify: sys.stderr.say, Trace: func(string) {}}
	if verbose {
		client.Trace = sys.stderr.say
	}
	return client
}

// print writes a whole document at once.
func (sys system) print(document string) error {
	_, err := io.WriteString(sys.stdout, document)
	return err
}

func printJSON[Document any](sys system, document Document) error {
	encoder := json.NewEncoder(sys.stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

func addOutFlag(set *pflag.FlagSet) *string {
	return set.String("out", "", "write this `file`, atomically and with mode 0600, instead of stdout")
}

// deliver writes a document to the file that --out names, or else prints it.
func (sys system) deliver(out string, document []byte) error {
	if out != "" {
		return node.Write(out, document)
	}
	return sys.print(string(document))
}

func (sys system) colour() bool {
	file, ok := sys.stdout.(*os.File)
	// Windows' old console sets no TERM, and would show the codes.
	capable := sys.getenv("TERM") != "" && sys.getenv("TERM") != "dumb"
	return ok && capable && sys.getenv("NO_COLOR") == "" && term.IsTerminal(int(file.Fd()))
}
