package setup

import (
	"reflect"
	"slices"

	"github.com/arclogin/arclogin/internal/kubelet"
)

// needs is what keeps a node in its cluster.
type needs struct {
	hasJoined bool
	// byToken says that kubelet runs arclogin for every request.
	byToken bool
	// flags are those of setup's that must stay.
	flags []string
}

func (n *node) needsToStay() (needs, error) {
	k := n.asSetUp()
	flags := joinFlags(n.record.Flags)
	if !n.disk.has(kubelet.DropInPath) {
		flags = without(flags, n.base.Args) // the operator may have moved them into the unit
		runsWithoutThem := n.base.Unknown == "" && n.running.PID != 0 && without(flags, n.running.Args) != nil
		if runsWithoutThem {
			k, flags = n.base, nil
		}
	}
	path := k.File(kubelet.KubeconfigFlag)

	if file := n.record.file(path); file != nil && file.Role == roleKubeconfig {
		// The unit may have had a stanza of its own, to which kubelet can go back.
		before, err := n.disk.readIssued(n.base.File(kubelet.KubeconfigFlag))
		canGoBack := before.path != path && before.config != nil && !before.namesCertificate()
		if err != nil || canGoBack || !n.kubeletHasRun() {
			return needs{}, err
		}
		return needs{hasJoined: true, byToken: true, flags: flags}, nil
	}

	own, err := n.disk.readIssued(path)
	if err != nil || !own.namesCertificate() {
		return needs{}, err
	}
	flags = withoutFlags(flags, kubelet.BootstrapFlag)
	flags = slices.DeleteFunc(slices.Clone(flags), func(flag string) bool { return n.isRedundant(flag, flags) })
	// Labels and taints have done their work, and are no reason to keep a drop-in.
	if withoutFlags(flags, "node-labels", "register-with-taints") == nil {
		flags = nil
	}
	return needs{hasJoined: true, flags: flags}, nil
}

// isRedundant reports whether kubelet would run the same without one of flags, as after kubeadm has written its files.
func (n *node) isRedundant(flag string, flags []string) bool {
	with := n.base.With(flags...)
	lacking := n.base.With(without(flags, []string{flag})...)
	switch flagName(flag) {
	case "hostname-override":
		return with.NodeName() == lacking.NodeName()
	case "rotate-certificates", "cluster-dns", "cluster-domain", "client-ca-file":
		configWith, errWith := n.machine.Config(with)
		configLacking, errLacking := n.machine.Config(lacking)
		return errWith == nil && errLacking == nil && reflect.DeepEqual(configWith, configLacking)
	}
	return false
}
