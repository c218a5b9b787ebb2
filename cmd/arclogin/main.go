// Command arclogin gives a Kubernetes node its Azure identity.
package main

import (
	"context"
	"errors"
	"net"
	"os"
	"runtime"
	"time"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/compat"
)

// SIGINT and SIGTERM keep their default action, which ends the process at once.
func main() {
	os.Exit(int(run(context.Background(), compat.Args(os.Args[0], os.Args[1:]), system{
		stdin: os.Stdin, stdout: os.Stdout, stderr: console{os.Stderr},
		getenv: os.Getenv, now: time.Now, dial: new(net.Dialer).DialContext,
	})))
}

func run(ctx context.Context, args []string, sys system) advice.Code {
	err := dispatch(ctx, args, sys)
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
