package doctor

import (
	"context"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/internal/kubelet"
)

const recordPath = "/etc/arclogin/setup.json"

type difference struct{ Path, Why string }

// record is what doctor uses of setup's record. It is zero if there is none.
type record struct {
	exists bool
	// err is why the record cannot be read, or held against the files.
	err error

	// hasJoin and hasPulls say what setup has been asked for.
	hasJoin, hasPulls bool
	cluster           clientcmdv1.Cluster
	// isAKS means that setup gets the server and the CA from Azure. networkPlugin is then the cluster's.
	isAKS         bool
	networkPlugin string

	drift []difference
	// restartReason is set if setup has changed kubelet's own kubeconfig under the running process.
	restartReason string
}

func readRecord(context.Context, kubelet.Machine, kubelet.Kubelet) record { return record{} }
