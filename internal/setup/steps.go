package setup

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/cluster"
	"github.com/arclogin/arclogin/internal/provider"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/wire"
)

const rejoinCommand = "arclogin setup --rejoin --restart"

// headline returns what must be read before the list of files, or nil.
func (d decision) headline() *Step {
	m := d.membership
	switch m.verdict {
	case otherCluster:
		return &Step{
			What: "The node has not moved: " + safetext.Excerpt(d.spec.Join.Cluster.Server) + " does not accept kubelet's " +
				"certificate, so it is another cluster, or has a new CA. kubelet keeps to the server and the CA in " +
				m.own.path + ". To join the cluster that you named, once this machine has its roles there",
			Command: rejoinCommand,
		}
	case rejected:
		return &Step{What: "Warning: the node has not moved, and its join is left as it was, because " + m.cause.Error() +
			". To prepare for a new CA, give a file with the old one and the new"}
	case unverified:
		if !m.own.isInUse() {
			return &Step{What: "Warning: " + m.cause.Error()}
		}
		return &Step{
			What: "Warning: the node has not moved, because " + m.cause.Error() + ". kubelet keeps to the server and the CA in " +
				m.own.path + ". Once that server answers, run",
			Command: rejoinCommand,
		}
	}
	return nil
}

// stepsAfterSetup returns what is left for people to do, starting with the cluster admin.
func (r Runner) stepsAfterSetup(ctx context.Context, n node, d decision, out rendering, q Request) []Step {
	var steps []Step
	perPod := d.site.pulls != nil && provider.IsPerPod(d.spec.Pulls.Entry)
	switch {
	case d.site.join != nil && d.mayNeedRoles(q):
		steps = append(steps, r.grantStep(ctx, *d.spec.Join, perPod, q))
	case perPod:
		steps = append(steps, Step{
			What:    "As a cluster admin, once for the cluster, let nodes ask for their pods' tokens",
			Command: shellCommands(cluster.Access{PerPod: true}.Grants()[0].Commands()),
		})
	}
	if isWritableByUsers(n.self) {
		steps = append(steps, Step{What: "kubelet will run " + n.self + " as root, and not start without it. " +
			"Install it where only root can write, and run setup from there"})
	}
	if d.site.join != nil {
		steps = slices.Concat(steps, r.aksSteps(ctx, n, d), r.modeChangeSteps(ctx, n, d, q), n.joinSteps(d, out))
	}

	switch {
	case out.unknown != "":
		steps = append(steps, addFlagsStep(out.unknown, out.flags))
	case len(out.flags) > 0 && !n.machine.IsEnabled(n.base.Unit):
		steps = append(steps, Step{What: "Have kubelet start at boot", Command: shellCommand("systemctl", "enable", n.base.Unit)})
	}
	return steps
}

func isWritableByUsers(path string) bool {
	return slices.ContainsFunc([]string{"/tmp/", "/var/tmp/", "/run/", "/home/"}, func(dir string) bool {
		return strings.HasPrefix(path, dir)
	})
}

func addFlagsStep(why string, flags []string) Step {
	step := Step{
		What: "setup does not know how to give this kubelet its flags. Add these, and restart it. " +
			"If it has one of them already, start it as it is and run setup again. (" + safetext.Line(why) + ")",
		Command: shellCommand(flags...),
	}
	if runtime.GOOS == "windows" {
		// A POSIX shell's quotes would become part of the paths.
		words := slices.Clone(flags)
		for i, word := range words {
			if strings.Contains(word, " ") {
				words[i] = `"` + word + `"`
			}
		}
		step.Command = strings.Join(words, " ")
	}
	return step
}

// mayNeedRoles reports whether the run may have changed who the machine is to its cluster.
func (d decision) mayNeedRoles(q Request) bool {
	// The server has just shown that it knows the node, or that it would let it in.
	verdict := d.membership.verdict
	if q.Rejoin || verdict == rejected || verdict == sameCluster && d.earlier.Stanza != nil && !q.namesIdentity() {
		return false
	}
	return q.namesWholeCluster() || q.givesAny("server", "join", "node-name") || q.identityIsForJoin() && q.namesIdentity()
}

func (r Runner) grantStep(ctx context.Context, join Join, perPod bool, q Request) Step {
	const what = "As a cluster admin, give this machine its roles, unless a group has them"
	if objectID := r.quickObjectID(ctx, join, q); objectID != "" {
		return Step{What: what, Command: rbacCommand(join, perPod, "--user", objectID)}
	}
	var identityFlags []string
	if token, err := tokenOf(join.Stanza); err == nil {
		identityFlags = token.IdentityArgs()
	}
	return Step{
		What:    what + ". Run arclogin rbac on the node, once it is enrolled, and kubectl as an admin",
		Command: rbacCommand(join, perPod, identityFlags...),
	}
}

func rbacCommand(join Join, perPod bool, subject ...string) string {
	words := []string{"arclogin", "rbac", "--join", string(join.Mode)}
	if join.Mode == cluster.Impersonate {
		words = append(words, "--node-name", join.Impersonates)
	}
	if perPod {
		words = append(words, "--per-pod")
	}
	return shellCommand(append(words, subject...)...) + " | kubectl apply -f -"
}

// quickObjectID returns "" rather than wait for a source that is down: setup does not need one.
func (r Runner) quickObjectID(ctx context.Context, join Join, q Request) string {
	run, err := tokenOf(join.Stanza)
	if err != nil {
		return ""
	}
	if run.Source.Value == identity.VM && !r.isOnAzureVM(ctx, q) {
		return ""
	}
	ctx, cancel := context.WithTimeout(wire.WithPatience(ctx, 0), 10*time.Second)
	defer cancel()
	token, err := r.getToken(ctx, join, run)
	if err != nil {
		return ""
	}
	claims, err := safetext.ParseClaims(token)
	if err != nil {
		return ""
	}
	return claims.ObjectID
}

// isOnAzureVM is false unless discovery finds that by itself. With --source vm this may be
// an image builder, whose metadata service must not be asked.
func (r Runner) isOnAzureVM(ctx context.Context, q Request) bool {
	if q.Given("source") || r.Identity.Getenv("ARCLOGIN_SOURCE") != "" {
		return false
	}
	source, err := r.Identity.Discover(ctx, identity.Preference{})
	return err == nil && source.Kind == identity.VM
}

// aksSteps say what will stand in the node's way.
func (r Runner) aksSteps(ctx context.Context, n node, d decision) []Step {
	if d.described == nil {
		return nil
	}
	version, err := n.machine.Version(ctx, n.base, "")
	if err != nil && d.spec.Pulls != nil {
		version = d.spec.Pulls.Version
	}
	obstacles := d.described.Obstacles(version)
	// A joined node's server has been asked already.
	if why := d.described.WhyUnreachable(); why != "" && !d.described.Stopped && d.membership.cause == nil {
		if _, err := r.probe(ctx, n, d.spec.Join.Cluster, issued{}, false); err != nil {
			obstacles = append(obstacles, err.Error()+". "+why)
		}
	}
	var steps []Step
	for _, obstacle := range obstacles {
		steps = append(steps, Step{What: "Warning: " + strings.TrimSuffix(obstacle, ".")})
	}
	return steps
}

// modeChangeSteps name what the earlier join mode leaves behind.
func (r Runner) modeChangeSteps(ctx context.Context, n node, d decision, q Request) []Step {
	before, join, own := d.earlier, *d.spec.Join, d.membership.own
	if before.Stanza == nil || before.Mode == join.Mode {
		return nil
	}
	var steps []Step
	if own.namesCertificate() && !join.Mode.UsesCertificate() {
		files, err := n.clientCertificates(own)
		if err != nil {
			files = nil // the kubeconfig, at least, is known
		}
		steps = append(steps, Step{
			What: "kubelet's old certificate remains, and lets whoever has it act as the node until it expires. " +
				"Once the node works without it, remove it",
			Command: shellCommand(slices.Concat([]string{"rm", "--", own.path}, files)...),
		})
	}

	user := cmp.Or(r.quickObjectID(ctx, before, q), "OBJECT_ID")
	bindings := func(j Join) [][]string {
		return cluster.Access{Join: j.Mode, NodeName: n.nodeName(j), Users: []string{user}}.DeleteCommands()
	}
	stillNeeded := bindings(join)
	unused := slices.DeleteFunc(bindings(before), func(command []string) bool {
		return slices.ContainsFunc(stillNeeded, func(other []string) bool { return slices.Equal(command, other) })
	})
	if len(unused) > 0 {
		steps = append(steps, Step{
			What: "The machine's bindings for --join " + string(before.Mode) + " remain. Once the node works, remove them " +
				"as a cluster admin; if a group has them, take the machine out of it",
			Command: shellCommands(unused),
		})
	}
	return steps
}

// joinSteps say what kubelet's own files leave to do.
func (n node) joinSteps(d decision, out rendering) []Step {
	var steps []Step
	add := func(what, command string) { steps = append(steps, Step{What: what, Command: command}) }
	join, m := d.spec.Join, d.membership
	name := n.nodeName(*join)
	keepsCertificate := join.Mode.UsesCertificate() && m.own.isInUse() && m.verdict != mustBootstrap
	hasKubeadmsConfig := out.config != nil && out.kubeletConfig == ""

	switch {
	case !join.Mode.UsesCertificate() || m.verdict == mustBootstrap || join.Former != nil:
	case keepsCertificate && m.own.certificate.Subject.CommonName != cluster.NodePrefix+name:
		add("kubelet's certificate is for "+safetext.Excerpt(m.own.certificate.Subject.CommonName)+
			", so it cannot register as "+name+". Have it bootstrap again", rejoinCommand)
	case m.verdict == sameCluster && m.own.losesItsIssuer(join.Cluster.CertificateAuthorityData):
		add("kubelet's certificate is from the CA that is being dropped. When the API server stops accepting it, run", rejoinCommand)
	case m.own.config != nil && !m.own.namesCertificate():
		add("kubelet will write over the credential in "+m.own.path+" when it bootstraps; keep a copy if you want one", "")
	case join.Mode == cluster.Kubeadm && !m.own.file.Exists && !hasKubeadmsConfig:
		add("Once it has its roles, join it",
			shellCommand("kubeadm", "join", "--discovery-file", defaultPaths.kubeconfig, "--node-name", name))
	}

	if commands := registrationCommands(name, d.earlier, *join); m.present != nil && commands != nil {
		add("kubelet applies labels and taints only when it registers, and "+name+" has registered already. "+
			"As a cluster admin, apply them", shellCommands(commands))
	}
	if out.config != nil && len(out.config.ClusterDNS) == 0 {
		add("Pods get no cluster DNS. For that, run setup again with --cluster-dns and the address that this shows",
			"kubectl get service -n kube-system kube-dns")
	}
	if out.config != nil && out.config.OpenToAnyone() {
		add("Warning: anyone who can reach kubelet's port may run commands in its pods. setup leaves that as it is. To close it, "+
			"turn authentication.anonymous off and set authorization.mode to Webhook, in kubelet's config or its flags", "")
	}
	return steps
}

// registrationCommands give a Node that exists the labels and taints that have changed.
func registrationCommands(name string, before, after Join) [][]string {
	var commands [][]string
	for _, kind := range []struct {
		verb          string
		before, after []string
		id            func(string) string
	}{
		{verb: "label", before: before.Labels, after: after.Labels, id: labelKey},
		{verb: "taint", before: before.Taints, after: after.Taints, id: taintID},
	} {
		items := without(kind.after, kind.before)
		for _, old := range kind.before {
			if !slices.ContainsFunc(kind.after, func(item string) bool { return kind.id(item) == kind.id(old) }) {
				items = append(items, kind.id(old)+"-")
			}
		}
		if items != nil {
			commands = append(commands, slices.Concat([]string{"kubectl", kind.verb, "--overwrite", "node", name}, items))
		}
	}
	return commands
}

func labelKey(label string) string {
	key, _, _ := strings.Cut(label, "=")
	return key
}
