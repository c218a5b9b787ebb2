package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/doctor"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/invocation"
)

func doctorCommand() command {
	return command{
		name:    "doctor",
		summary: "say why this node cannot authenticate, or wait until it can",
		examples: `  sudo arclogin doctor
  sudo arclogin doctor --kubeconfig /etc/kubernetes/bootstrap-kubelet.conf --wait 5m
  sudo arclogin doctor --registry myregistry.azurecr.io/app`,
		declare: func(set *pflag.FlagSet) action {
			d := doctor.Doctor{Token: invocation.NewToken(), Pull: invocation.NewPull()}
			set.StringVar(&d.Kubeconfig, "kubeconfig", "", "run this `file`'s stanza, and ask its API server whether the node may join")
			set.StringVar(&d.Registry, "registry", "", "check the sign-in to `HOST[/REPO]`, and the right to pull")
			set.StringVar(&d.ImageConfig, "image-config", "", "check kubelet's credential provider config `file`")
			set.StringVar(&d.ImageBinDir, "image-bin-dir", "", "kubelet's credential provider `directory`")
			version := addKubeletVersionFlag(set)
			wait := set.Duration("wait", 0, "repeat for up to this long until nothing fails")
			output := set.StringP("output", "o", "text", "`format`: text or json")
			options := append(d.Pull.RegistryOptions(), d.Token.Options()...).AddTo(set)

			return func(ctx context.Context, sys system) (err error) {
				if *wait < 0 {
					return input.Errorf("--wait is negative").WithFix("give a duration such as --wait 5m")
				}
				// The report has a check for these warnings.
				d.Overruled, err = options.ApplyVariables(sys.getenv)
				if err := cmp.Or(err, d.Token.Check(), checkOutput(*output, "text", "json")); err != nil {
					return err
				}
				d.Overruled = append(d.Overruled, invocation.OnlyForGetToken(sys.getenv)...)
				d.KubeletVersion, d.Getenv, d.Dial, d.Log = *version, sys.getenv, sys.dial, sys.log(d.Token.Verbose.Value)
				if err := d.Validate(); err != nil {
					return err
				}

				report := d.Run(ctx, *wait, func(changed doctor.Report) {
					if *output == "text" {
						err = errors.Join(err, sys.print(changed.Text(sys.colour())))
					}
				})
				if *output == "json" {
					err = printJSON(sys, report.Document())
				} else {
					err = errors.Join(err, sys.print(report.Summary()))
				}
				if err == nil && report.Code() != advice.OK {
					return reported(report.Code())
				}
				return err
			}
		},
	}
}
