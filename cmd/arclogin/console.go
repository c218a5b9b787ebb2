package main

import (
	"io"
	"strings"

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
	var out strings.Builder
	for line := range strings.SplitSeq(text, "\n") {
		out.WriteString(plain.Line(line) + "\n")
	}
	_, _ = io.WriteString(c.Writer, out.String()) // there is nowhere left to report a failure
}
