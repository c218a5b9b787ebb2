package main

import (
	"io"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/plain"
)

// console is the program's one voice on stderr.
type console struct{ io.Writer }

func (c console) say(line string)  { c.write("arclogin: " + plain.Line(line)) }
func (c console) warn(line string) { c.say("warning: " + line) }

func (c console) fail(a advice.Advice) {
	c.write("arclogin: " + a.Cause + "\nhint: " + a.Hint)
}

func (c console) write(text string) {
	_, _ = io.WriteString(c.Writer, plain.Lines(text)+"\n") // there is nowhere left to report a failure
}
