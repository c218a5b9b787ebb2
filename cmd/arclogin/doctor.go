package main

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/compat"
	"github.com/arclogin/arclogin/internal/doctor"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/login"
)

func doctorCommand() command {
	return command{
		name:    "doctor",
		summary: "say why this node cannot authenticate, or wait until it can",
		examples: `  sudo arclogin doctor
  sudo arclogin doctor --kubeconfig /etc/kubernetes/bootstrap-kubelet.conf --wait 5m
  sudo arclogin doctor --registry myregistry.azurecr.io/app`,
		setup: func(set *pflag.FlagSet) action {
			var d doctor.Doctor
			set.StringVar(&d.Kubeconfig, "kubeconfig", "", "run this `file`'s stanza, and ask its API server whether the node may join")
			set.StringVar(&d.Registry, "registry", "", "check the sign-in to `HOST[/REPO]`, and the right to pull")
			set.StringVar(&d.ImageConfig, "image-config", "", "check kubelet's credential provider config `file`")
			set.StringVar(&d.ImageBinDir, "image-bin-dir", "", "kubelet's credential provider `directory`")
			version := addKubeletVersionFlag(set)
			wait := set.Duration("wait", 0, "repeat for up to this long until nothing fails")
			output := set.StringP("output", "o", "text", "`format`: text or json")
			registryFlags := acr.AddFlags(set)
			identityFlags := login.AddFlags(set).WithServerID()

			return func(ctx context.Context, sys system) (err error) {
				switch {
				case *output != "text" && *output != "json":
					return input.Errorf("unknown output format %q", *output).WithFix("give -o text or -o json")
				case *wait < 0:
					return input.Errorf("--wait is negative").WithFix("give a duration such as --wait 5m")
				}
				// The report has a check for these warnings.
				if d.Login, err = identityFlags.Resolve(sys.getenv, func(string) {}); err != nil {
					return err
				}
				if d.Registries, err = registryFlags.Resolve(); err != nil {
					return err
				}
				d.Login.Overridden = append(d.Login.Overridden, compat.OnlyForGetToken(sys.getenv)...)
				d.LoginGiven = identityFlags.NamesIdentity() || identityFlags.Given("source", "server-id")
				d.TimeoutGiven = identityFlags.Given("timeout")
				d.KubeletVersion, d.Client, d.Now = *version, sys.identityClient(d.Login.Verbose), sys.now
				if err := d.Validate(); err != nil {
					return err
				}

				report := d.Run(ctx, *wait, func(changed doctor.Report) {
					if *output == "text" {
						err = errors.Join(err, sys.print(changed.Text(sys.colour())))
					}
				})
				ending := report.Summary()
				if *output == "json" {
					ending, err = report.JSON()
				}
				if err = errors.Join(err, sys.print(ending)); err == nil && report.Code() != advice.OK {
					return reported(report.Code())
				}
				return err
			}
		},
	}
}
