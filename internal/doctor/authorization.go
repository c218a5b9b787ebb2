package doctor

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/cluster"
)

const grantsTakeTime = "a new grant can take minutes to work, which --wait sits out"

// reviewer asks what one caller may do. After a request fails, every answer is no.
type reviewer struct {
	api     *apiServer
	who     caller
	failure *Check
}

func (r *reviewer) may(ctx context.Context, do cluster.Action) bool {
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

// missing returns the commands for the grants that are not in force: those of all nodes, or the caller's own.
func (r *reviewer) missing(ctx context.Context, access cluster.Access, forNodes bool) (commands []Command) {
	access.Users = []string{r.who.name}
	for _, grant := range access.Grants() {
		if grant.ForNodes == forNodes && slices.ContainsFunc(grant.Allows, func(do cluster.Action) bool { return !r.may(ctx, do) }) {
			for _, words := range grant.Commands() {
				commands = append(commands, command(words...))
			}
		}
	}
	return commands
}

// verdict is success unless a request failed, or there are commands to run.
func (r *reviewer) verdict(missing []Command, success, lack, remedy string) Check {
	switch {
	case r.failure != nil:
		return *r.failure
	case missing != nil:
		return failed(advice.TokenRefused, r.who.name+" "+lack+" (403)", "as a cluster admin, "+remedy+"; "+grantsTakeTime, missing...)
	}
	return passed(r.who.name + " " + success)
}

// mayJoin looks for any way to join, since a file alone does not show how kubelet will use it.
func (a *apiServer) mayJoin(ctx context.Context, who caller, user *clientcmdv1.AuthInfo) Check {
	r := &reviewer{api: a, who: who}
	if user.Impersonate != "" {
		allowed := r.may(ctx, cluster.Action{Verb: "impersonate", Resource: "users", Name: user.Impersonate})
		for _, group := range user.ImpersonateGroups {
			allowed = allowed && r.may(ctx, cluster.Action{Verb: "impersonate", Resource: "groups", Name: group})
		}
		if name, isNode := strings.CutPrefix(user.Impersonate, cluster.NodePrefix); !allowed {
			missing := []Command{}
			if isNode {
				missing = append(missing, r.missing(ctx, cluster.Access{Join: cluster.Impersonate, NodeName: name}, false)...)
			}
			return r.verdict(missing, "", "may not act as "+user.Impersonate, "allow it")
		}
		r.who.name, r.who.impersonates = user.Impersonate, true
	}
	_, name, _ := strings.Cut(r.who.name, cluster.NodePrefix)
	if r.missing(ctx, cluster.Access{Join: cluster.Direct, NodeName: name}, false) == nil {
		return passed(r.who.name + " may join directly, with this file as kubelet's --kubeconfig")
	}
	return r.verdict(r.missing(ctx, cluster.Access{Join: cluster.Bootstrap}, false), "may join by TLS bootstrap, with this file as kubelet's --bootstrap-kubeconfig",
		"has no role with which to join", "allow TLS bootstrap (for another way, see 'arclogin help rbac')")
}

// checkRoles asks for the roles of the way that kubelet really joins by.
func (d Doctor) checkRoles(ctx context.Context, f clusterFiles) Check {
	r, access := &reviewer{api: f.token.api, who: f.who}, cluster.Access{Join: d.join(f), NodeName: d.kubelet.NodeName()}
	if name, isNode := strings.CutPrefix(f.who.name, cluster.NodePrefix); isNode && name != access.NodeName {
		return failed(advice.BadInput, "the cluster knows this machine as the node "+name+", but kubelet's name is "+access.NodeName, "run setup again with --node-name "+name)
	}
	if access.Join == cluster.Kubeadm && d.kubelet.hasJoined {
		access.Join = cluster.Bootstrap // kubeadm has read all that it needs
	}
	way := "join by " + string(access.Join)
	check := r.verdict(r.missing(ctx, access, false), "may "+way, "lacks a role to "+way, "grant it")
	if check.Commands != nil && f.hasValidCertificate() {
		return warned(check.Detail+", so it could not replace an expired certificate", check.Remedy, check.Commands...)
	}
	return check
}
