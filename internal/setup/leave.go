package setup

import (
	"context"
	"slices"
	"strings"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/cluster"
	"github.com/arclogin/arclogin/internal/kubelet"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Leave stops kubelet, takes back what setup wrote, and deletes kubelet's credentials.
func (r Runner) Leave(ctx context.Context) (*Plan, error) {
	return r.locked(ctx, func(n node) (*Plan, error) {
		// This first plan shows that the run can go ahead, before kubelet is stopped for it.
		c, err := n.planLeave()
		if err != nil {
			return nil, err
		}
		canStop := n.base.Unit != "" && r.Machine.HasSystemd()
		if canStop && !r.DryRun {
			if _, err := r.Machine.Systemctl(ctx, "stop", n.base.Unit); err != nil {
				return nil, err
			}
			c, err = n.planLeave() // it may have renewed its certificate meanwhile
		}
		var plan *Plan
		if err == nil {
			plan, err = r.commit(ctx, c, nil)
		}
		wasRunning := n.running.PID != 0
		if err != nil {
			if canStop && wasRunning && !r.DryRun {
				_, _ = r.Machine.Systemctl(ctx, "start", "--no-block", n.base.Unit) // err is the cause
			}
			return nil, err
		}

		switch {
		case wasRunning && !canStop:
			stop := Step{What: "Stop kubelet, which has no systemd unit here, and still has its certificate in memory"}
			plan.Next = slices.Insert(plan.Next, 0, stop)
		case wasRunning && r.DryRun:
			plan.Changed = true
			plan.service = "Would stop kubelet"
		case wasRunning:
			plan.Changed = true
			plan.service = "Stopped kubelet"
		}
		return plan, nil
	})
}

func (n node) planLeave() (*changes, error) {
	if n.base.Embedded {
		return nil, n.joinsByItself("use its own uninstall script, after 'arclogin setup --undo'")
	}
	if n.base.Unknown != "" && n.running.PID == 0 && n.namedPath(kubelet.KubeconfigFlag) == "" {
		return nil, badinput.Errorf("kubelet's credentials cannot be found: %s", safetext.Line(n.base.Unknown)).
			WithFix("start kubelet, so that its flags can be read, and run this again")
	}
	c, next, err := n.takeBackAll(needs{}, true)
	if err != nil {
		return nil, err
	}
	path, err := n.issuedPath()
	if err != nil {
		return nil, err
	}
	own, err := n.disk.readIssued(path)
	if err != nil {
		return nil, err
	}
	files, err := n.credentialFiles(own)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if err := c.remove(file); err != nil {
			return nil, err
		}
	}

	name := n.asSetUp().NodeName()
	if own.certificate != nil && own.namesCertificate() && own.path == n.asSetUp().File(kubelet.KubeconfigFlag) {
		name = strings.TrimPrefix(own.certificate.Subject.CommonName, cluster.NodePrefix)
	}
	c.note("As a cluster admin, delete the Node. The machine keeps its roles, with which it could join again",
		shellCommand("kubectl", "delete", "node", name))
	for _, path := range []string{next.File(kubelet.BootstrapFlag), next.File(kubelet.KubeconfigFlag)} {
		file := n.record.file(path)
		isNotSetups := file == nil || file.Found || file.Original != nil
		if isNotSetups && n.disk.has(path) && !slices.Contains(files, path) {
			c.note(path+
				" is left alone: it is not setup's. If it has a credential, kubelet joins again when it starts", "")
		}
	}
	if n.base.Unit != "" && n.machine.IsEnabled(n.base.Unit) {
		c.note("Keep kubelet from starting at boot", shellCommand("systemctl", "disable", n.base.Unit))
	}
	return c, n.closeRecord(c)
}

// credentialFiles lists kubelet's kubeconfig and client certificates, with those that were set aside.
func (n node) credentialFiles(own issued) ([]string, error) {
	files, err := n.clientCertificates(own)
	if err != nil {
		return nil, err
	}
	// The last is the key of a request that is pending.
	more, err := n.inCertDir(`^kubelet-client(-.*\.pem|\.crt|\.key)` + setAsidePattern + `|^kubelet-client\.key\.tmp$`)
	if err != nil {
		return nil, err
	}
	files = union(files, more)

	oldKubeconfigs, err := n.disk.withSuffix(own.path, setAsidePattern)
	if err != nil {
		return nil, err
	}
	for _, path := range oldKubeconfigs {
		old, err := n.disk.readIssued(path)
		if err != nil {
			return nil, err
		}
		// Its certificate was set aside with it, wherever that is.
		suffix := strings.TrimPrefix(path, own.path)
		if old.config != nil && old.config.User.ClientCertificate != "" && old.config.User.ClientKey != "" {
			files = union(files,
				[]string{old.config.User.ClientCertificate + suffix, old.config.User.ClientKey + suffix})
		}
	}
	files = union(files, oldKubeconfigs)

	// A stanza that the operator wrote, and that kubelet has stopped using, is no credential of this join.
	isInUse := own.path == n.asSetUp().File(kubelet.KubeconfigFlag)
	if n.record.file(own.path) == nil && (isInUse || own.namesCertificate()) {
		files = append(files, own.path)
	}
	return files, nil
}
