package setup

import (
	"cmp"
	"context"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"

	"github.com/arclogin/arclogin/internal/node/fixes"
	"github.com/arclogin/arclogin/internal/node/kubelet"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Leave stops kubelet, removes what setup wrote, and deletes kubelet's credentials.
func (r Runner) Leave(ctx context.Context) (*Result, error) {
	// Finishing an interrupted --leave or --undo would forget the join. After a reboot kubelet may be back in the
	// cluster, with a key that the journal does not know of, so the whole job is done again.
	ownsJoin := func(n *node, _ transaction) bool { return n.record.ownsJoin() }
	return r.locked(ctx, ownsJoin, func(n *node) (*Result, error) {
		if n.base.Embedded {
			return nil, n.joinsByItself("run setup with --undo, and then use its own uninstall script")
		}
		if err := n.checkNotControlPlane(); err != nil {
			return nil, err
		}
		if !n.record.ownsJoin() {
			return r.leaveWithoutJoin(ctx, n)
		}
		m, err := n.membershipAsSetUp()
		if err != nil {
			return nil, err
		}
		// This first plan shows that the run can go ahead, before kubelet is stopped for it.
		c, err := n.planLeave()
		if err == nil {
			err = c.checkWritable()
		}
		if err != nil {
			return nil, err
		}
		canStop := n.canStopKubelet()
		if canStop && !r.DryRun {
			if _, err := r.Machine.Systemctl(ctx, "stop", n.base.Unit); err != nil {
				return nil, err
			}
			c, err = n.planLeave() // it may have renewed its certificate meanwhile
		}
		var result *Result
		if err == nil {
			result, err = r.commit(ctx, c, nil)
		}
		if err != nil {
			if canStop && n.running.PID != 0 && !r.DryRun {
				_, _ = r.Machine.Systemctl(ctx, "start", "--no-block", n.base.Unit) // err is the cause
			}
			return nil, err
		}

		r.reportStop(result, n)
		if join := n.record.Spec.Join; join != nil {
			result.Next = append(result.Next, r.leaveSteps(ctx, *join, n.isClone(m))...)
		}
		return result, nil
	})
}

// hasOutlivedLeave reports whether t is a --leave, after which kubelet has got a key that t does not know of.
// Finishing t would leave that key on a node that no run could take out of its cluster any more.
func (n *node) hasOutlivedLeave(t transaction) bool {
	var removed []string
	for _, s := range t.Steps {
		if filepath.Dir(s.Path) == n.certDir() && !s.After.Exists {
			removed = append(removed, s.Path)
		}
	}
	present, _ := n.inCertDir(clientCertificateName + "$") // the run itself reports a directory that cannot be read
	return removed != nil && without(present, removed) != nil
}

// recordsJoin reports whether t writes a record by which the node's join is setup's.
func (t transaction) recordsJoin(d disk) bool {
	record, _ := t.writtenRecord(d)
	return record != nil && record.ownsJoin()
}

func (n *node) canStopKubelet() bool { return n.base.Unit != "" && n.machine.HasSystemd() }

func (r Runner) reportStop(result *Result, n *node) {
	switch wasRunning := n.running.PID != 0; {
	case !n.canStopKubelet() && (wasRunning || runtime.GOOS != "linux"): // only there can its process be seen
		result.needsStep(StopKubelet,
			fixes.New("Stop kubelet, which has no systemd unit here. While it runs, it has its certificate in memory"))
	case wasRunning && r.DryRun:
		result.Changed, result.service = true, "Would stop kubelet"
	case wasRunning:
		result.Changed, result.service = true, "Stopped kubelet"
	}
}

// leaveWithoutJoin changes no file. It is done only if the disk has no way into a cluster, as after an earlier --leave.
func (r Runner) leaveWithoutJoin(ctx context.Context, n *node) (*Result, error) {
	kubeconfigs, errKubeconfigs := n.kubeconfigPaths()
	certificates, errCertificates := n.inCertDir(clientCertificateName + "$")
	if err := cmp.Or(errKubeconfigs, errCertificates); err != nil {
		return nil, err
	}
	if !n.argsAreKnown && n.base.Unit != "" {
		return nil, refuse(NotOurs, "setup has no join on this node, and cannot tell whether kubelet has another: "+
			safetext.Line(n.base.Unknown), "if it has, use the tool that joined it; after an earlier --leave, nothing is left to do")
	}
	if slices.ContainsFunc(kubeconfigs, n.disk.has) || len(certificates) > 0 {
		return nil, refuse(NotOurs, "setup did not join this node, so kubelet's credentials are not setup's to delete",
			"use the tool that joined it, such as kubeadm's reset; setup's --undo removes image pulls")
	}
	result := done()
	result.addStep("This node has no join of setup's, and kubelet has no kubeconfig")
	// A kubelet that still runs has its credential in memory.
	if n.running.Flag(kubelet.KubeconfigFlag) != "" {
		if n.canStopKubelet() && !r.DryRun {
			if _, err := r.Machine.Systemctl(ctx, "stop", n.base.Unit); err != nil {
				return nil, err
			}
		}
		r.reportStop(result, n)
	}
	return result, nil
}

// kubeconfigPaths lists setup's kubeconfigs, and those that kubelet names with or without setup's flags.
func (n *node) kubeconfigPaths() ([]string, error) {
	own, err := n.kubeletKubeconfigPath()
	paths := []string{own}
	for _, k := range []kubelet.Kubelet{n.base, n.asSetUp(), n.running} {
		paths = append(paths, k.File(kubelet.BootstrapFlag), k.File(kubelet.KubeconfigFlag))
	}
	for _, file := range n.record.Files {
		if file.Role == roleKubeconfig {
			paths = append(paths, file.Path)
		}
	}
	return without(union(paths, nil), []string{""}), err
}

func (n *node) planLeave() (*changes, error) {
	if !n.argsAreKnown && n.namedPath(kubelet.KubeconfigFlag) == "" {
		return nil, n.flagsAreUnknown()
	}
	m, err := n.membershipAsSetUp()
	if err != nil {
		return nil, err
	}
	t, err := n.newRemoval()
	if err != nil {
		return nil, err
	}
	c := t.changes
	// The credentials go first, so that a run which is interrupted has the node out.
	if err := n.removeCredentials(c, m); err != nil {
		return nil, err
	}
	if err := t.removeFlags(nil, false); err != nil {
		return nil, err
	}
	for _, file := range n.record.inRemovalOrder() {
		if file.Role == roleKubeconfig {
			continue
		}
		if err := t.removeFile(file, false); err != nil {
			return nil, err
		}
	}
	c.notes = append(c.notes, t.byHand...)

	if n.isClone(m) {
		c.note("The Node " + m.nodeName + " belongs to the machine that this disk was copied from: leave it in the cluster")
	} else {
		c.note("As a cluster admin, delete the Node",
			fixes.Words("kubectl", "delete", "node", cmp.Or(m.nodeName, n.asSetUp().NodeName())))
	}
	if n.base.Unit != "" && n.machine.IsEnabled(n.base.Unit) {
		c.note("Keep kubelet from starting at boot", fixes.Words("systemctl", "disable", n.base.Unit))
	}
	return c, n.closeRecord(c)
}

// removeCredentials leaves kubelet no way in, and no key or token in a copy of its kubeconfigs.
func (n *node) removeCredentials(c *changes, m membership) error {
	kubeconfigs, errPaths := n.kubeconfigPaths()
	certificates, errCertificates := n.clientCertificates(m.kubeconfig)
	setAside, errSetAside := n.setAsideFiles(m.kubeconfig.path)
	if err := cmp.Or(errPaths, errCertificates, errSetAside); err != nil {
		return err
	}
	doomed := slices.Concat(certificates, setAside, []string{filepath.Join(n.certDir(), "kubelet-client.key.tmp")})
	copies, err := n.copiesWithSecrets(c, kubeconfigs)
	if err != nil {
		return err
	}
	doomed = append(doomed, copies...)
	for _, path := range kubeconfigs {
		now, err := n.disk.read(path)
		if err != nil {
			return err
		}
		file := n.record.file(path)
		switch isSetups := file != nil && !file.Found && !file.hasBeenEdited(now); {
		case !now.Exists:
		case isSetups || holdsCredential(now.Content):
			doomed = append(doomed, path, n.disk.resolve(path))
		default:
			// kubelet would join again by it, but it is somebody's work.
			c.record.Backups = append(c.record.Backups, c.backUp(path, now))
			doomed = append(doomed, path)
		}
	}
	for _, path := range union(doomed, nil) {
		if err := c.remove(path); err != nil {
			return err
		}
	}
	c.record.Backups = without(c.record.Backups, doomed)
	return nil
}

// copiesWithSecrets lists the backups that must go. A file that setup replaced is named if it stays.
func (n *node) copiesWithSecrets(c *changes, kubeconfigs []string) ([]string, error) {
	backups := slices.Clone(c.record.Backups)
	for _, path := range kubeconfigs {
		if file := n.record.file(path); file != nil && file.Original != nil && n.disk.has(file.Original.Backup) {
			c.record.Backups = union(c.record.Backups, []string{file.Original.Backup})
		}
		beside, errBeside := n.disk.withSuffix(path, backupPattern)
		besideTarget, errTarget := n.disk.withSuffix(n.disk.resolve(path), backupPattern)
		if err := cmp.Or(errBeside, errTarget); err != nil {
			return nil, err
		}
		backups = slices.Concat(backups, beside, besideTarget)
	}
	var found []string
	for _, backup := range backups {
		old, err := n.disk.read(backup)
		if err != nil {
			return nil, err
		}
		if holdsCredential(old.Content) {
			found = append(found, backup)
		}
	}
	return found, nil
}

// holdsCredential goes by the text, because a kubeconfig that does not parse may still hold one.
func holdsCredential(kubeconfig []byte) bool {
	text := safefile.LooseText(kubeconfig)
	return regexp.MustCompile(`(?i)client-key|client[-_]secret|(token|password)"?\s*:`).MatchString(text)
}
