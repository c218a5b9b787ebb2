package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/doctor"
	"github.com/arclogin/arclogin/internal/invocation"
)

func doctorCommand() command {
	return command{
		name:    "doctor",
		summary: "say why this node cannot authenticate, or wait until it can",
		examples: `  sudo arclogin doctor --node
  sudo arclogin doctor --kubeconfig /etc/kubernetes/bootstrap-kubelet.conf --wait 5m
  sudo arclogin doctor --registry myregistry.azurecr.io/app`,
		declare: func(set *invocation.FlagSet) action {
			d := doctor.Doctor{Token: invocation.NewToken(), Pull: invocation.NewPull()}
			set.BoolVar(&d.Node, "node", false, "find kubelet, and check what it really runs with")
			set.StringVar(&d.Kubeconfig, "kubeconfig", "", "check this `file`'s stanza or certificate, and ask its API server whether the node may join")
			set.StringVar(&d.Registry, "registry", "", "check the sign-in to `HOST[/REPO]`, and the right to pull")
			set.StringVar(&d.ImageConfig, "image-config", "", "check kubelet's credential provider config `file`")
			set.StringVar(&d.ImageBinDir, "image-bin-dir", "", "kubelet's credential provider `directory`")
			version := addKubeletVersionFlag(set)
			wait := set.Duration("wait", 0, "repeat for up to this long until nothing fails")
			output := addOutputFlag(set)
			options := append(d.Pull.RegistryOptions(), d.Token.Options()...).AddTo(set)

			return func(ctx context.Context, sys system) (err error) {
				if *wait < 0 {
					return badinput.Errorf("--wait is negative").WithFix("give a duration such as --wait 5m")
				}
				// The report has a check for these warnings.
				d.Overruled, err = options.ApplyVariables(sys.env.Get)
				if err := cmp.Or(err, d.Token.Check()); err != nil {
					return err
				}
				d.Overruled = append(d.Overruled, invocation.OnlyForGetToken(sys.env.Get)...)
				d.KubeletVersion, d.Env, d.Machine, d.Dial, d.Log = *version, sys.env, sys.machine, sys.dial, sys.log(d.Token.Verbose.Value)
				if err := d.Validate(); err != nil {
					return err
				}
				if d.Node {
					if cmd, err := sys.machine.InContainer(os.Args[1:]); cmd != nil {
						return cmp.Or(err, runInContainer(sys, cmd))
					}
				}

				report := d.Run(ctx, *wait, func(changed doctor.Report) {
					if *output == "text" {
						err = errors.Join(err, sys.print(changed.Text(sys.colour())))
					}
				})
				if *output == "json" {
					err = printJSON(sys, report.Document())
				} else {
					err = errors.Join(err, sys.print(report.Summary()+d.Unchecked()))
				}
				if err == nil && report.Code() != advice.OK {
					return reported(report.Code())
				}
				return err
			}
		},
	}
}

func runInContainer(sys system, cmd *exec.Cmd) error {
	sys.stderr.say("kubelet is in a container, so this is a report from inside it; run any systemctl, mv or arclogin command there")
	cmd.Stdout, cmd.Stderr = sys.stdout, sys.stderr.out
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return reported(max(exit.ExitCode(), 1))
	}
	return err
}
