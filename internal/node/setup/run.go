package setup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/node/atomicfile"
	"github.com/arclogin/arclogin/internal/node/fixes"
	"github.com/arclogin/arclogin/internal/node/kubelet"
	"github.com/arclogin/arclogin/internal/wire"
)

// lockTimeout is how long another run is waited for.
const lockTimeout = 2 * time.Minute

// Runner changes one machine. Each of its runs returns a Result, also with an error, which is a refusal.
type Runner struct {
	Machine kubelet.Machine
	// Identity reaches the machine's token. Its Getenv is the shell's, and its Dial is used for every request.
	Identity identity.Client
	// Log.Notify hears of what might surprise, and Log.Trace of each request and each write.
	Log     wire.Log
	DryRun  bool
	Restart bool
	// Timeout limits the look at kubelet after a restart.
	Timeout time.Duration
}

// locked calls run with the node, under the one lock that covers planning and writing.
// First it ends a run that was interrupted.
func (r Runner) locked(ctx context.Context, mustRollBack func(*node, transaction) bool, run func(*node) (*Result, error)) (*Result, error) {
	d := disk{root: r.Machine.Root}
	if !r.DryRun || d.has(defaultPaths.lockDir) {
		waiting, cancel := context.WithTimeout(ctx, lockTimeout)
		defer cancel()
		lock, err := atomicfile.Lock(waiting, d.root+defaultPaths.lockDir)
		if err != nil {
			return Refused(), refuseFor(Failed, err)
		}
		defer lock.Close()
	}

	interrupted, err := readJournal(d)
	switch {
	case err != nil:
		return Refused(), err
	case interrupted != nil && r.DryRun:
		result := done()
		result.Reason, result.Changed = Interrupted, true
		result.addStep("An earlier run was interrupted. A real run finishes that first, and only then can plan its own")
		return result, nil
	case interrupted != nil:
		err = refuseFor(Failed, r.endInterrupted(ctx, *interrupted, mustRollBack))
	}

	var n *node
	if err == nil {
		n, err = inspect(ctx, r.Machine)
	}
	var result *Result
	if err == nil {
		n.isDryRun = r.DryRun
		result, err = run(n)
	}
	if err == nil && !r.DryRun {
		_ = removeJournal(d, r.Log.Trace) // at most the temporary file of a run that was killed before its first write
	}
	if err != nil {
		result = Refused()
	}
	result.Changed = result.Changed || interrupted != nil
	return result, err
}

// endInterrupted finishes an interrupted run, since kubelet may have started from its files.
// mustRollBack is asked about one that would leave no record of a join.
func (r Runner) endInterrupted(ctx context.Context, t transaction, mustRollBack func(*node, transaction) bool) error {
	d := disk{root: r.Machine.Root}
	if running, found := r.Machine.Running(); found {
		t = t.recordingStale(d, running)
	}
	end, notice := t.finish, "an earlier run was interrupted, and is finished first"
	if !t.recordsJoin(d) {
		n, err := inspect(ctx, r.Machine)
		if err != nil {
			return err
		}
		if mustRollBack(n, t) {
			end, notice = t.rollBack, "an earlier --leave or --undo was interrupted, and is rolled back first: it must be run again"
		}
	}
	r.Log.Notify(notice)
	if err := end(d, r.Log.Trace); err != nil {
		return err
	}
	return r.reloadSystemd(ctx)
}

// writtenRecord returns the record that t writes and the index of that step, or nil if it writes none.
func (t transaction) writtenRecord(d disk) (*Record, int) {
	for i, s := range t.Steps {
		if s.Path != d.resolve(RecordPath) {
			continue
		}
		// A step that removes the record has nothing to parse.
		if record, err := parseRecord(d, s.After.Content); err == nil {
			return record, i
		}
	}
	return nil, -1
}

// recordingStale returns t with running as the record's StaleKubelet, if t has yet to write its kubeconfig.
// kubelet may have restarted since t was planned, and a change to that one file passes for its own.
func (t transaction) recordingStale(d disk, running kubelet.Kubelet) transaction {
	path := d.resolve(running.File(kubelet.KubeconfigFlag))
	now, err := d.read(path)
	isPending := func(s step) bool { return s.Path == path && !now.sameContent(s.After) }
	record, i := t.writtenRecord(d)
	if err != nil || record == nil || !slices.ContainsFunc(t.Steps, isPending) {
		return t
	}
	record.StaleKubelet = running.Instance
	if content, err := record.marshal(); err == nil {
		t.Steps = slices.Clone(t.Steps)
		t.Steps[i].After.Content = content
	}
	return t
}

// commit applies c, unless this is a dry run, and returns the result so far. If next is not nil,
// systemd must agree that it will start kubelet in that way.
func (r Runner) commit(ctx context.Context, c *changes, next *kubelet.Kubelet) (*Result, error) {
	result := done()
	result.Changed = c.changesNode()
	result.Files = append(result.Files, c.files...)
	result.Next = append(result.Next, c.notes...)
	if r.DryRun {
		return result, nil
	}
	err := c.transaction.apply(c.disk, r.Log.Trace, func() error {
		if !c.changesDropIn {
			return nil
		}
		var disagreement string
		err := r.reloadSystemd(ctx)
		if err == nil && next != nil {
			disagreement, err = r.Machine.ConfirmWithSystemd(ctx, *next)
		}
		if disagreement != "" {
			return systemdDisagrees(disagreement)
		}
		// The files stay: systemctl may have hung for long enough that kubelet has started from them.
		if err != nil {
			result.needsStep(RestartKubelet, fixes.New(fmt.Sprintf("systemd may not have read the drop-in (%v). Run", err),
				fixes.Words("systemctl", "daemon-reload"), fixes.Words("systemctl", "restart", kubelet.UnitName)))
		}
		return nil
	})
	if _, disagrees := errors.AsType[systemdDisagrees](err); disagrees {
		_ = r.reloadSystemd(ctx) // systemd says so itself if it has stale files
	}
	return result, refuseFor(Failed, err)
}

// systemdDisagrees says how a running systemd reads the unit otherwise than we do.
type systemdDisagrees string

func (e systemdDisagrees) Error() string { return string(e) }

func isNotExist(err error) bool { return errors.Is(err, fs.ErrNotExist) }
