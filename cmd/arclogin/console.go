package main

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/safetext"
)

// console is the program's one voice on stderr.
type console struct {
	out io.Writer
	// stalled is set once a write has blocked, as on a full pipe. Later ones are not waited for.
	stalled atomic.Bool
}

func (c *console) say(line string)  { c.write("arclogin: " + safetext.Line(line)) }
func (c *console) warn(line string) { c.say("warning: " + line) }

func (c *console) fail(a advice.Advice) {
	c.write("arclogin: " + a.Cause + "\nhint: " + a.Hint)
}

func (c *console) write(text string) {
	written := make(chan struct{})
	go func() {
		defer close(written)
		_, _ = io.WriteString(c.out, safetext.Lines(text)+"\n") // there is nowhere left to report a failure
	}()
	// Several short waits, because on a busy machine one can pass while the process is not running at all.
	for waits := 0; waits < 10 && !c.stalled.Load(); waits++ {
		select {
		case <-written:
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
	c.stalled.Store(true)
}
