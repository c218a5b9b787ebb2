package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/invocation"
)

// stalledLog takes nothing until resume is closed.
type stalledLog struct {
	resume chan struct{}
	text   strings.Builder
}

func (l *stalledLog) Write(data []byte) (int, error) {
	<-l.resume
	return l.text.Write(data)
}

// warnAndFail is a run that warns, and then fails before it looks for a source.
func warnAndFail(t *testing.T, log *stalledLog) advice.Code {
	env := invocation.ParseEnv([]string{"ARCLOGIN_SOURCE=vm", "KUBERNETES_EXEC_INFO=junk"})
	return run(t.Context(), []string{"arclogin", "--source", "arc"}, system{stderr: &console{out: log}, env: env, dial: refuse})
}

func TestTheLastErrorOutlastsAStalledStderr(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &stalledLog{resume: make(chan struct{})}
		time.AfterFunc(10*time.Second, func() { close(log.resume) })
		code := warnAndFail(t, log)
		const want = "arclogin: warning: --source and ARCLOGIN_SOURCE disagree: the flag wins\n" +
			"arclogin: KUBERNETES_EXEC_INFO is not a JSON object"
		if got := log.text.String(); code != advice.BadInput || !strings.HasPrefix(got, want) {
			t.Errorf("exit code %d, and on stderr %q", code, got)
		}
	})
}

func TestARunEndsThoughStderrNeverDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &stalledLog{resume: make(chan struct{})}
		defer close(log.resume)
		start := time.Now()
		if code := warnAndFail(t, log); code != advice.BadInput || time.Since(start) != lineWait+failureWait {
			t.Errorf("exit code %d after %s", code, time.Since(start))
		}
	})
}
