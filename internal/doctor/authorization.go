package doctor

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/cluster"
)

const grantsTakeTime = "a new grant can take minutes to work, which --wait sits out"

// action is the resourceAttributes of an access review.
type action struct {
	Verb        string `json:"verb"`
	Group       string `json:"group,omitempty"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource,omitempty"`
	Name        string `json:"name,omitempty"`
}

// reviewer asks what one caller may do. After a request fails, every answer is no.
type reviewer struct {
	api     *apiServer
	who     caller
	failure *Check
}

func (r *reviewer) may(ctx context.Context, do action) bool {
	attributes, err := json.Marshal(do)
	if err != nil || r.failure != nil {
		return false
	}
	reply, failure := r.api.send(ctx, r.who, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
		`{"kind":"SelfSubjectAccessReview","apiVersion":"authorization.k8s.io/v1","spec":{"resourceAttributes":`+string(attributes)+`}}`)
	if r.failure = failure; failure != nil {
		return false
	}
	var review struct{ Status struct{ Allowed *bool } }
	if reply.Status/100 != 2 || json.Unmarshal(reply.Body, &review) != nil || review.Status.Allowed == nil {
		r.failure = new(failed(advice.TokenRefused, "the API server will not say what this machine may do: "+reply.Message(),
			"check that the kubeconfig's server is an API server, and that authenticated users have the role system:basic-user"))
		return false
	}
	return *review.Status.Allowed
}

// mayJoin looks for any of the documented ways to join.
func (a *apiServer) mayJoin(ctx context.Context, who caller, user *clientcmdv1.AuthInfo) Check {
	r := &reviewer{api: a, who: who}
	check := r.ways(ctx, user)
	if r.failure != nil {
		return *r.failure
	}
	return check
}

func (r *reviewer) ways(ctx context.Context, user *clientcmdv1.AuthInfo) Check {
	if user.Impersonate != "" {
		allowed := r.may(ctx, action{Verb: "impersonate", Resource: "users", Name: user.Impersonate})
		for _, group := range user.ImpersonateGroups {
			allowed = allowed && r.may(ctx, action{Verb: "impersonate", Resource: "groups", Name: group})
		}
		if !allowed {
			return r.lacksImpersonation(user)
		}
		r.who.name = user.Impersonate
		r.who.impersonate = http.Header{"Impersonate-User": {user.Impersonate}, "Impersonate-Group": user.ImpersonateGroups}
	}

	nodeName, _ := strings.CutPrefix(user.Impersonate, cluster.NodePrefix)
	if r.may(ctx, action{Verb: "create", Resource: "nodes"}) && r.may(ctx, action{Verb: "patch", Resource: "nodes", Subresource: "status", Name: nodeName}) {
		return passed(r.who.name + " may join directly, with this file as kubelet's --kubeconfig")
	}

	request := action{Verb: "create", Group: "certificates.k8s.io", Resource: "certificatesigningrequests"}
	var missing []Command
	if !r.may(ctx, request) {
		missing = append(missing, r.bind("arclogin-bootstrap", "system:node-bootstrapper"))
	}
	if request.Subresource = "nodeclient"; !r.may(ctx, request) {
		missing = append(missing, r.bind("arclogin-approve", "system:certificates.k8s.io:certificatesigningrequests:nodeclient"))
	}
	if missing == nil {
		return passed(r.who.name + " may join by TLS bootstrap, with this file as kubelet's --bootstrap-kubeconfig")
	}
	return failed(advice.TokenRefused, r.who.name+" has no role with which to join (403)",
		"as a cluster admin, allow TLS bootstrap (to use this file as kubelet's --kubeconfig, bind system:node instead); "+grantsTakeTime+":", missing...)
}

func (r *reviewer) lacksImpersonation(user *clientcmdv1.AuthInfo) Check {
	role := objectName("arclogin-node", strings.TrimPrefix(user.Impersonate, cluster.NodePrefix))
	create := command("kubectl", "create", "clusterrole", role, "--verb=impersonate", "--resource=users,groups", "--resource-name="+user.Impersonate)
	for _, group := range user.ImpersonateGroups {
		create = append(create, command("--resource-name="+group)...)
	}
	return failed(advice.TokenRefused, r.who.name+" may not act as "+user.Impersonate+" (403)", "as a cluster admin, allow it; "+grantsTakeTime+":", create, r.bind(role, role))
}

func (r *reviewer) bind(prefix, role string) Command {
	return command("kubectl", "create", "clusterrolebinding", objectName(prefix, r.who.name), "--clusterrole="+role, "--user="+r.who.name)
}

// objectName names a role or binding as the documented manifests do.
func objectName(prefix, subject string) string {
	return prefix + "-" + strings.NewReplacer("/", "-", "%", "-").Replace(subject)
}
