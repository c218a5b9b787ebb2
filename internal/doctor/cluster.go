package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/kubelet"
	"github.com/arclogin/arclogin/internal/safetext"
)

// clusterFiles are the kubeconfigs by which a node joins. Either may be nil.
type clusterFiles struct {
	// token gets the node in, and issued has the certificate that it then got.
	token, issued *kubeconfigFile
	// who bears the stanza's token, once that has run.
	who caller
}

func (f *clusterFiles) add(k *kubeconfigFile) {
	if k.isIssued() {
		f.issued = k
	} else {
		f.token = k
	}
}

func (f *clusterFiles) hasValidCertificate() bool {
	return f.issued != nil && f.issued.certificate != nil && time.Now().Before(f.issued.certificate.NotAfter)
}

// checkCluster follows the files from their form to the right to stay in the cluster.
func (d Doctor) checkCluster(ctx context.Context, c *chain, afterToken chain, f *clusterFiles) {
	// With a certificate in hand, a bad bootstrap file does no harm yet. The bootstrap check reports it.
	token := f.token
	if d.Node && token != nil && (!token.hasStanza() && token.config != nil || f.issued != nil && token.verdict.Status == Fail) {
		token = nil
	}
	inUse := cmp.Or(f.issued, token)
	c.check("kubeconfig", func() Check {
		switch {
		case inUse != nil:
			return inUse.verdict
		case f.token.otherCredentials == nil:
			return f.token.verdict
		case f.token.path == d.kubelet.File(kubelet.BootstrapFlag):
			return failed(advice.BadInput, "kubelet has no certificate yet, and "+f.token.path+" does not run arclogin", "if its token is good, wait; or use this machine's identity", f.token.verdict.Commands...)
		}
		return warned(f.token.path+" has a "+f.token.otherCredentials[0]+" of its own, so joining was not checked", "")
	})
	if inUse == nil && c.brokenAt == "" {
		c.brokenAt = "an exec stanza or a certificate"
	}
	if d.Node {
		c.check("join", func() Check { return d.checkJoin(*f) })
	}
	if c.brokenAt == "" && token != nil {
		*c = afterToken
	}

	withToken := func(name string, run func() Check) {
		c.check(name, func() Check {
			if token == nil {
				return notNeeded("not needed with a certificate")
			}
			return run()
		})
	}
	withToken("stanza", func() (check Check) {
		f.who.token, check = token.plugin.credential(ctx, d.Token.Timeout.Value)
		return check
	})
	c.check("api-server", func() Check { return inUse.api.checkReachable(ctx) })
	c.check("clock", func() Check { return inUse.api.checkClock(time.Now()) })
	withToken("authentication", func() (check Check) {
		f.who.name, check = token.api.whoIs(ctx, f.who.token)
		return check
	})
	withToken("authorization", func() Check {
		if !d.Node {
			return token.api.mayJoin(ctx, f.who, token.config.User)
		}
		return d.checkRoles(ctx, *f)
	})
	if f.issued != nil || d.Node && d.join(*f).UsesCertificate() {
		d.checkCertificates(ctx, c, *f)
	}
}

// checkNode reads the Node object as kubelet would.
func (d Doctor) checkNode(ctx context.Context, f clusterFiles) Check {
	file, who, name := f.issued, caller{}, d.kubelet.NodeName()
	if file == nil {
		if file, who = f.token, (caller{token: f.who.token, impersonates: true}); who.token == "" {
			return notNeeded("needs an exec stanza or a certificate")
		}
	}
	reply, failure := file.api.send(ctx, who, "/api/v1/nodes/"+url.PathEscape(name), "")
	if failure != nil {
		return *failure
	}
	var object struct {
		Metadata struct{ Labels map[string]string }
		Status   struct {
			Conditions []struct {
				Type, Status, Message string
				LastHeartbeatTime     time.Time
			}
		}
	}
	if reply.Status != http.StatusOK || json.Unmarshal(reply.Body, &object) != nil {
		return failed(advice.BadInput, name+" is not registered: "+reply.Message(), "if kubelet has just started, wait; otherwise read 'journalctl -u kubelet', and restart it")
	}

	if stanza, ok := f.token.stanza(); ok && stanza.IsForAKS() && d.isArc(ctx, stanza) {
		var commands []Command
		if key, value, _ := strings.Cut(kubelet.UnmanagedLabel, "="); object.Metadata.Labels[key] != value {
			commands = []Command{command("kubectl", "label", "--overwrite", "node", name, kubelet.UnmanagedLabel)}
		}
		if !d.kubelet.HasLabel(kubelet.UnmanagedLabel) {
			commands = append(commands, d.setupCommand(f, "--restart")...)
		}
		if commands != nil {
			return warned("the label "+kubelet.UnmanagedLabel+" is missing from the node or from kubelet's flags; without it, AKS deletes a node that is NotReady",
				"add it, with kubectl as a cluster admin", commands...)
		}
	}
	why := "it has no status yet"
	for _, condition := range object.Status.Conditions {
		switch {
		case condition.Type != "Ready":
		case d.kubelet.startedAfter(condition.LastHeartbeatTime):
			return failed(advice.BadInput, "kubelet has just started, and has not reported to the cluster yet", "wait; --wait sits this out")
		case condition.Status == "True":
			return passed(name + " is Ready")
		default:
			why = safetext.Excerpt(condition.Message)
		}
	}
	return warned(name+" is registered, but not Ready: "+why, "its credentials work; a new node needs a moment, and a CNI config")
}

func (d Doctor) isArc(ctx context.Context, stanza invocation.Stanza) bool {
	source, _ := stanza.Discover(ctx, d.identityClient())
	return source.Kind == identity.Arc && !stanza.Login.IsApplication()
}
