package setup

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/arclogin/arclogin/internal/kubelet"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Plan is what setup would change, in an order that leaves kubelet able to start after each step.
// Its JSON names are a promise to users.
type Plan struct {
	Changed bool     `json:"changed"`
	Files   []Change `json:"files"`
	// Next is what is left for people to do.
	Next []Step `json:"next"`

	machine Machine
	// kubelet is as it will be started once the plan is carried out.
	kubelet kubelet.Kubelet
}

// Step is something to do, with its shell command if it has one.
type Step struct {
	What    string `json:"what"`
	Command string `json:"command,omitempty"`
}

func (m Machine) newPlan() *Plan { return &Plan{Files: []Change{}, Next: []Step{}, machine: m} }

func (p *Plan) add(change Change) {
	p.Files, p.Changed = append(p.Files, change), p.Changed || change.Status != Unchanged && change.Status != Kept
}

// Then adds a step. Its command is quoted, but for the words | and &&.
func (p *Plan) Then(what string, command ...string) {
	command = slices.Clone(command)
	for i, word := range command {
		if word != "|" && word != "&&" {
			command[i] = safetext.Quote(word)
		}
	}
	p.Next = append(p.Next, Step{what, strings.Join(command, " ")})
}

// Apply carries the plan out, unless dryRun is set, and adds the step of starting kubelet if that is left.
func (p *Plan) Apply(ctx context.Context, dryRun, restart bool) error {
	for _, change := range p.Files {
		if !dryRun {
			if err := change.applyIfCurrent(ctx); err != nil {
				return err
			}
		}
	}
	m, unit := p.machine, p.kubelet.Unit
	switch running, found := m.RunningAs(p.kubelet); {
	case !p.Changed && found && !running.IsStale(p.kubelet), unit == "" && !p.kubelet.Embedded:
		return nil
	case unit == "":
		p.Then("Restart " + filepath.Base(p.kubelet.Program) + ", which has no systemd unit here")
		return nil
	}
	live := m.HasSystemd() && !dryRun
	if live && (p.Changed || restart) {
		if _, err := m.Systemctl(ctx, "daemon-reload"); err != nil {
			return err
		}
	}
	if !live || !restart {
		p.Then("Start "+strings.TrimSuffix(unit, ".service")+" with these files", "systemctl", "restart", unit)
		return nil
	}
	// A unit that waits for its role would otherwise hold back the lines that say how to grant it.
	_, err := m.Systemctl(ctx, "restart", "--no-block", unit)
	p.Changed = true
	return err
}

// String lists the files and the steps for people.
func (p *Plan) String() string {
	var out strings.Builder
	for _, change := range p.Files {
		fmt.Fprintf(&out, "%-11s%s\n", change.Status, change.Path)
		if change.Backup != "" {
			fmt.Fprintf(&out, "%11sthe old one is kept as %s\n", "", change.Backup)
		}
	}
	for _, step := range p.Next {
		if step.Command == "" {
			fmt.Fprintf(&out, "\n%s.\n", strings.Join(safetext.Wrap(step.What, 99), "\n"))
		} else {
			fmt.Fprintf(&out, "\n%s:\n    %s\n", strings.Join(safetext.Wrap(step.What, 99), "\n"), step.Command)
		}
	}
	return safetext.Lines(out.String())
}
