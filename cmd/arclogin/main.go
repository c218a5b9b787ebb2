// Command arclogin gives a Kubernetes node its Azure identity.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	sdklog "github.com/Azure/azure-sdk-for-go/sdk/azcore/log"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/compat"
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
	os.Exit(int(run(context.Background(), compat.Args(os.Args[0], os.Args[1:]), system{
		stdin: os.Stdin, stdout: os.Stdout, stderr: stderr,
		getenv: os.Getenv, now: time.Now, dial: wire.Dial,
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
