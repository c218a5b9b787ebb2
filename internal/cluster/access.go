package cluster

import (
	"slices"
	"strings"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Access says who joins, and how.
type Access struct {
	Join Join
	// NodeName is the node to impersonate. Direct needs none, but asks about this one if it is set.
	NodeName      string
	Users, Groups []string
	PerPod        bool
}

// Action is the resourceAttributes of an access review.
type Action struct {
	Verb        string `json:"verb"`
	Group       string `json:"group,omitempty"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource,omitempty"`
	Name        string `json:"name,omitempty"`
	Namespace   string `json:"namespace,omitempty"`
}

// Grant is one role and its bindings.
type Grant struct {
	// Purpose completes the sentence "The machine may", or with ForNodes "Nodes may".
	Purpose string
	// Allows is what to ask the API server, to learn whether the grant is in force.
	Allows []Action
	// ForNodes means that the subject is NodeGroup, and not the machine's own identity.
	ForNodes bool

	name string
	// builtIn names a role that every cluster has. Without one, the grant defines a role of just Allows.
	builtIn  string
	subjects []subject
}

type subject struct{ kind, name string }

// Grants returns the least that a needs.
func (a Access) Grants() (grants []Grant) {
	const approval = "system:certificates.k8s.io:certificatesigningrequests:"
	request := func(subresource string) []Action {
		return []Action{{Verb: "create", Group: "certificates.k8s.io", Resource: "certificatesigningrequests", Subresource: subresource}}
	}
	if a.Join.UsesCertificate() {
		grants = []Grant{
			{name: "bootstrap", Purpose: "ask for a node certificate", builtIn: "system:node-bootstrapper", Allows: request("")},
			{name: "approve", Purpose: "have that request approved, for any node's name", builtIn: approval + "nodeclient", Allows: request("nodeclient")},
			{name: "renew", Purpose: "renew their own certificates", builtIn: approval + "selfnodeclient", Allows: request("selfnodeclient"), ForNodes: true},
		}
	}
	switch a.Join {
	case Kubeadm:
		read := func(name string) Action {
			return Action{Verb: "get", Resource: "configmaps", Name: name, Namespace: "kube-system"}
		}
		grants = append(grants,
			Grant{name: "kubeadm", Purpose: "see whether its name is taken", Allows: []Action{{Verb: "get", Resource: "nodes"}}},
			Grant{name: "kubeadm", Purpose: "read kubeadm's settings", Allows: []Action{read("kubeadm-config"), read("kubelet-config"), read("kube-proxy")}})
	case Impersonate:
		grants = []Grant{{name: "node-" + a.NodeName, Purpose: "act as this one node, and as nothing else", Allows: []Action{
			{Verb: "impersonate", Resource: "users", Name: NodePrefix + a.NodeName}, {Verb: "impersonate", Resource: "groups", Name: NodeGroup},
		}}}
	case Direct:
		grants = []Grant{{name: "direct", Purpose: "do what any kubelet may, on every node, and read every Secret", builtIn: "system:node", Allows: []Action{
			{Verb: "create", Resource: "nodes"}, {Verb: "patch", Resource: "nodes", Subresource: "status", Name: a.NodeName},
		}}}
	}
	if a.PerPod {
		grants = append(grants, Grant{name: "per-pod", Purpose: "ask for their pods' tokens with the audience that Entra accepts", ForNodes: true,
			Allows: []Action{{Verb: "request-serviceaccounts-token-audience", Resource: "api://AzureADTokenExchange"}}})
	}
	for i := range grants {
		g := &grants[i]
		if g.name, g.subjects = "arclogin-"+g.name, a.subjects(); g.ForNodes {
			g.subjects = []subject{{"Group", NodeGroup}}
		}
	}
	return grants
}

func (a Access) subjects() (all []subject) {
	for _, name := range a.Users {
		all = append(all, subject{"User", name})
	}
	for _, name := range a.Groups {
		all = append(all, subject{"Group", name})
	}
	return all
}

func (a Access) check() error {
	const fix = "give each Entra object ID once; 'sudo arclogin -o claims' shows a machine's own and its groups'"
	var seen []string
	for _, s := range a.subjects() {
		switch kind := strings.ToLower(s.kind); {
		case s.name == "" || s.name != strings.TrimSpace(safetext.Line(s.name)):
			return badinput.Errorf("the %s %q is empty, or has stray spaces or control characters", kind, s.name).WithFix(fix)
		case strings.HasPrefix(s.name, "system:"):
			return badinput.Errorf("the %s %q is one of Kubernetes' own, not a machine's", kind, s.name).WithFix(fix)
		case slices.Contains(seen, s.suffix()):
			return badinput.Errorf("two bindings would be named after %q, and one would replace the other", s.name).WithFix(fix)
		}
		seen = append(seen, s.suffix())
	}
	if a.Join != Impersonate {
		return nil
	}
	if len(a.Users) > 1 || len(a.Groups) > 0 {
		return badinput.Errorf("--join impersonate ties one machine to one node, so it takes no group and no second user").
			WithFix("run it once for each machine, or use --join bootstrap for a fleet")
	}
	return CheckNodeName(a.NodeName)
}
