// Package cluster is what a cluster admin applies: roles for machines, and the API server's trust in their tokens.
package cluster

import (
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/arclogin/arclogin/internal/badinput"
)

// NodeGroup and NodePrefix make a user one whom the Node authorizer confines.
const (
	NodeGroup  = "system:nodes"
	NodePrefix = "system:node:"
)

// Join is a way for a machine to become a node.
type Join string

// The words that --join takes.
const (
	Bootstrap   Join = "bootstrap"
	Kubeadm     Join = "kubeadm"
	Impersonate Join = "impersonate"
	Direct      Join = "direct"
)

// ParseJoin reads the value of --join.
func ParseJoin(word string) (Join, error) {
	switch join := Join(word); join {
	case Bootstrap, Kubeadm, Impersonate, Direct:
		return join, nil
	}
	return "", badinput.Errorf("%q is not a way to join", word).WithFix("give --join bootstrap, kubeadm, impersonate or direct")
}

// UsesCertificate reports whether kubelet needs the token only to get a client certificate.
func (j Join) UsesCertificate() bool { return j == Bootstrap || j == Kubeadm }

// CheckNodeName refuses a name that the API server would.
func CheckNodeName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return badinput.Errorf("%q is not a node name", name).WithFix("give the name that kubelet registers: its host name in lower case, or its --hostname-override")
	}
	return nil
}
