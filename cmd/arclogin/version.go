package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/arclogin/arclogin/internal/invocation"
)

// The Makefile sets these. A plain "go build" or "go install" leaves them to the build info.
var version, commit string

func versionCommand() command {
	return command{
		name:     "version",
		summary:  "print the version and commit",
		examples: "  arclogin version",
		declare: func(*invocation.FlagSet) action {
			return func(_ context.Context, sys system) error { return sys.print(versionLine()) }
		},
	}
}

func versionLine() string {
	var module, revision string
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				revision = setting.Value
			}
		}
	}
	return fmt.Sprintf("arclogin %s (commit %s, %s, %s/%s)\n",
		cmp.Or(version, module, "unknown"), cmp.Or(commit, revision, "unknown"),
		runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
