// Command arclogin gives a Kubernetes node its Azure identity.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	sdklog "github.com/Azure/azure-sdk-for-go/sdk/azcore/log"
	"k8s.io/klog/v2"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/wire"
)

// SIGINT and SIGTERM keep their default action, which ends the process at once.
func main() {
	runtime.GOMAXPROCS(1)          // nothing here runs in parallel, and waking a second core costs time
	signal.Ignore(syscall.SIGPIPE) // or a log that has gone away would end the run
	klog.SetLogger(klog.Logger{})  // client-go's errors are returned to us, and its log would only repeat them
	stderr := &console{out: os.Stderr}
	if os.Getenv("AZURE_SDK_GO_LOGGING") == "all" {
		sdklog.SetListener(func(_ sdklog.Event, text string) { stderr.write(text) })
	}
	sys := system{
		stdin:  os.Stdin,
		stdout: os.Stdout,
		stderr: stderr,
		env:    invocation.ParseEnv(os.Environ()),
		dial:   wire.Dial,
	}
	os.Exit(int(run(context.Background(), os.Args, sys)))
}

// run runs a command line, reports any failure and returns the exit code.
func run(ctx context.Context, line []string, sys system) advice.Code {
	err := dispatch(ctx, line, sys)
	if err == nil {
		sys.stderr.flush(successWait)
		return advice.OK
	}
	defer sys.stderr.flush(failureWait)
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
