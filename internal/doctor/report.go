package doctor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Status is how a check went.
type Status string

// Only Fail affects the exit code.
const (
	OK      Status = "ok"
	Warn    Status = "warn"
	Fail    Status = "fail"
	Skipped Status = "skipped"
)

// Check is the result of one check.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Detail and Remedy may have several lines. Commands carry the remedy out.
	Detail   string    `json:"detail"`
	Remedy   string    `json:"remedy"`
	Commands []Command `json:"-"`
	code     advice.Code
	facts    Facts
}

// Facts are what a monitor wants without reading prose. Each is left out if it is not known.
type Facts struct {
	ObjectID           string    `json:"objectId,omitempty"`
	Tenant             string    `json:"tenant,omitempty"`
	CertificateExpires time.Time `json:"certificateExpires,omitzero"`
}

// Command is a shell command as words that are already quoted.
type Command []string

// command quotes every word, since any may have come from outside.
func command(words ...string) Command {
	quoted := make(Command, len(words))
	for i, word := range words {
		quoted[i] = safetext.Quote(word)
	}
	return quoted
}

func passed(detail string) Check { return Check{Status: OK, Detail: detail} }
func notNeeded(why string) Check { return Check{Status: Skipped, Detail: why} }

func warned(detail, remedy string, commands ...Command) Check {
	return Check{Status: Warn, Detail: detail, Remedy: remedy, Commands: commands}
}

func failed(code advice.Code, detail, remedy string, commands ...Command) Check {
	return Check{Status: Fail, Detail: detail, Remedy: remedy, Commands: commands, code: code}
}

// Report is one round of checks, in the order in which a node meets them.
type Report []Check

// Code returns the exit code of the first failure.
func (r Report) Code() advice.Code {
	if at := slices.IndexFunc(r, func(c Check) bool { return c.Status == Fail }); at >= 0 {
		return r[at].code
	}
	return advice.OK
}

// with returns the names of the checks that have status.
func (r Report) with(status Status) (names []string) {
	for _, c := range r {
		if c.Status == status {
			names = append(names, c.Name)
		}
	}
	return names
}

// Since returns the checks whose verdict differs from the earlier report's.
// Details do not count: they hold times and port numbers.
func (r Report) Since(earlier Report) Report {
	return slices.DeleteFunc(slices.Clone(r), func(c Check) bool {
		return slices.ContainsFunc(earlier, func(e Check) bool {
			return e.Name == c.Name && e.Status == c.Status && e.fullRemedy() == c.fullRemedy()
		})
	})
}

func (c Check) fullRemedy() string {
	remedy := c.Remedy
	for _, command := range c.Commands {
		remedy += "\n" + strings.Join(command, " ")
	}
	return remedy
}

// Document is the report for programs. Its field names are a promise to users.
type Document struct {
	OK bool `json:"ok"`
	Facts
	Checks []Check `json:"checks"`
}

// Document returns the report with each remedy's commands as its last lines.
func (r Report) Document() Document {
	document := Document{OK: r.Code() == advice.OK, Checks: slices.Clone(r)}
	for i, c := range r {
		document.Checks[i].Remedy = c.fullRemedy()
		document.ObjectID, document.Tenant = cmp.Or(document.ObjectID, c.facts.ObjectID), cmp.Or(document.Tenant, c.facts.Tenant)
		document.CertificateExpires = cmp.Or(document.CertificateExpires, c.facts.CertificateExpires)
	}
	return document
}

// chain runs checks that each need the one before, so that one cause gives one failure.
type chain struct {
	report *Report
	// brokenAt names the check that failed, if one has.
	brokenAt string
}

func (c *chain) check(name string, run func() Check) {
	result := notNeeded("needs " + c.brokenAt)
	if c.brokenAt == "" {
		result = run()
	}
	if result.Status == Fail {
		c.brokenAt = name
	}
	if len(result.Commands) > 0 {
		result.Remedy += ":"
	}
	result.Name, result.Detail, result.Remedy = name, safetext.Lines(result.Detail), safetext.Lines(result.Remedy)
	*c.report = append(*c.report, result)
}
