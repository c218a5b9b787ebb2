package main

import (
	"cmp"
	"context"
	"net"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/cluster"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/setup"
	"github.com/arclogin/arclogin/internal/wire"
)

func setupCommand() command {
	return command{
		name:    "setup",
		summary: "wire this machine's kubelet to arclogin, to join a cluster and to pull from ACR",
		examples: `  sudo arclogin setup --server https://api.example:443 --certificate-authority ca.crt --restart
  sudo arclogin setup --from admin.conf --join impersonate --dry-run
  sudo arclogin setup --restart    # pulls alone
  sudo arclogin setup --undo`,
		declare: func(set *invocation.FlagSet) action {
			s := setup.Setup{Cluster: addClusterFlags(set)}
			set.StringVar(&s.Cluster.From, "from", "", "take the server and the CA, and nothing else, from this kubeconfig `file`")
			join := addJoinFlag(set)
			set.StringVar(&s.NodeName, "node-name", "", "the node's `name`, if not the host's")
			set.StringSliceVar(&s.ClusterDNS, "cluster-dns", nil, "the `address` of the cluster's DNS service, for pods")
			noACR := set.Bool("no-acr", false, "leave pulls as they are")
			undo := set.Bool("undo", false, "take back what setup wrote")
			dryRun := set.Bool("dry-run", false, "show the plan, and write nothing")
			restart := set.Bool("restart", false, "restart kubelet, unless it already runs as planned")
			output := addOutputFlag(set)
			s.Provider = addProviderFlags(set)
			version := addKubeletVersionFlag(set)
			options := append(s.Cluster.Token.Options(), s.Provider.Pull.ProviderOptions()...).AddTo(set)

			return func(ctx context.Context, sys system) (err error) {
				if set.Changed("join") {
					s.Join = *join
				}
				if err := cmp.Or(checkNodeName(set, s.NodeName), checkSetupFlags(set, s), sys.warnAbout(options.ApplyVariables(sys.env.Get))); err != nil {
					return err
				}
				ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
				defer cancel()
				token := s.Cluster.Token
				s.Machine, s.KubeletVersion, s.Given = setup.Machine{Machine: sys.machine}, *version, set.Changed
				s.Cluster.Client, s.Provider.Pull.Identity = sys.identityClient(token.Identity), token.Identity
				s.Cluster.Client.Notify = onceEach(sys.stderr.say)
				s.Provider.Notify = s.Cluster.Client.Notify
				if s.Cluster.Server+s.Cluster.From == "" {
					s.Cluster = nil
				}
				if *noACR {
					s.Provider = nil
				}

				var plan *setup.Plan
				if *undo {
					plan, err = s.Undo()
				} else {
					plan, err = planSetup(ctx, sys, &s)
				}
				if err != nil {
					return err
				}
				if err := plan.Apply(ctx, *dryRun, *restart); err != nil {
					return err
				}
				if !*undo && runtime.GOOS == "linux" {
					plan.Then("Check the node. Add --registry NAME.azurecr.io/REPOSITORY for the command that lets it pull", "arclogin", "doctor", "--node")
				}
				if *output == "json" {
					return printJSON(sys, plan)
				}
				if *dryRun {
					sys.stderr.say("this is a dry run: nothing was written")
				}
				return sys.print(plan.String())
			}
		},
	}
}

// checkSetupFlags refuses a flag that would have no effect.
func checkSetupFlags(set *invocation.FlagSet, s setup.Setup) (err error) {
	hasCluster := set.Changed("server") || set.Changed("certificate-authority") || set.Changed("from")
	isOn := func(name string) bool { return set.Lookup(name).Value.String() == "true" }
	set.Visit(func(flag *pflag.Flag) {
		switch {
		case isOn("undo") && !slices.Contains([]string{"undo", "dry-run", "restart", "output", "verbose"}, flag.Name):
			err = badinput.Errorf("--undo takes no --%s", flag.Name).WithFix("leave it out: --undo takes back all that setup wrote")
		case !hasCluster && slices.Contains([]string{"join", "node-name", "cluster-dns", "server-id"}, flag.Name):
			err = badinput.Errorf("--%s needs a cluster", flag.Name).WithFix("give --server URL --certificate-authority FILE, or --from FILE")
		}
	})
	if k := s.Cluster; hasCluster && (k.From == "" && (k.Server == "" || k.CAFile == "") || k.From != "" && k.Server+k.CAFile != "") {
		return badinput.Errorf("the cluster is named in part, or twice").WithFix("give --server URL --certificate-authority FILE, or else --from FILE")
	}
	for _, address := range s.ClusterDNS {
		if net.ParseIP(address) == nil {
			return badinput.Errorf("--cluster-dns is not an IP address").WithFix("give that of the service kube-dns, such as 10.0.0.10")
		}
	}
	return err
}

// planSetup puts the cluster admin's step first.
func planSetup(ctx context.Context, sys system, s *setup.Setup) (*setup.Plan, error) {
	plan, err := s.Plan(ctx)
	if err != nil {
		return nil, err
	}
	later, perPod := plan.Next, s.Provider != nil && s.Provider.PerPod
	plan.Next = []setup.Step{}
	if s.Cluster != nil {
		what, command := "As a cluster admin, give this machine its roles, unless a group has them", []string{"arclogin", "rbac", "--join", string(s.Join)}
		if s.Join == cluster.Impersonate {
			command = append(command, "--node-name", s.NodeName)
		}
		if perPod {
			command = append(command, "--per-pod")
		}
		if objectID := quickObjectID(ctx, sys, s.Cluster.Token); objectID != "" {
			command = append(command, "--user", objectID)
		} else {
			what, command = what+". The first half must run on the machine, once it is enrolled", append(command, s.Cluster.Token.IdentityArgs()...)
		}
		plan.Then(what, append(command, "|", "kubectl", "apply", "-f", "-")...)
	} else if perPod {
		var line []string
		for _, command := range (cluster.Access{PerPod: true}).Grants()[0].Commands() {
			line = append(append(line, "&&"), command...)
		}
		plan.Then("As a cluster admin, once for the cluster, let nodes ask for their pods' tokens", line[1:]...)
	}
	plan.Next = append(plan.Next, later...)
	return plan, nil
}

// quickObjectID returns "" rather than wait for a source that is down: setup does not need one.
func quickObjectID(ctx context.Context, sys system, token *invocation.Token) string {
	// A VM's source that was only named may be someone else's, as in an image build.
	if token.Source.Value == identity.VM && token.Source.Origin.Layer != invocation.Default {
		return ""
	}
	ctx, cancel := context.WithTimeout(wire.WithPatience(ctx, 0), min(token.Timeout.Value, 10*time.Second))
	defer cancel()
	got, _ := token.Get(ctx, sys.identityClient(token.Identity))
	claims, _ := safetext.ParseClaims(got.Value)
	return claims.ObjectID
}

// onceEach drops a line that has been said, as a warning about both of setup's files would be.
func onceEach(say func(string)) func(string) {
	said := map[string]bool{}
	return func(line string) {
		if !said[line] {
			said[line] = true
			say(line)
		}
	}
}
