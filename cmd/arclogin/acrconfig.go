package main

import (
	"cmp"
	"context"
	"runtime"
	"time"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/node"
)

func acrConfigCommand() command {
	return command{
		name:    "acr-config",
		summary: "print the CredentialProviderConfig that makes kubelet run acr",
		examples: `  sudo arclogin acr-config --out /etc/kubernetes/credential-providers.yaml
  arclogin acr-config --kubelet-version 1.29 --os windows`,
		declare: func(set *pflag.FlagSet) action {
			config := node.Provider{OS: "linux", Pull: invocation.NewPull()}
			if runtime.GOOS == "windows" {
				config.OS = "windows"
			}
			version := addKubeletVersionFlag(set)
			set.StringVar(&config.OS, "os", config.OS, "the node's `OS`: linux or windows")
			set.BoolVar(&config.PerPod, "per-pod", false, "pull with each pod's identity instead of the node's (kubelet 1.33 on)")
			out := addOutFlag(set)
			options := config.Pull.Options().AddTo(set)

			return func(ctx context.Context, sys system) (err error) {
				if err := cmp.Or(sys.warnAbout(config.Pull.Resolve(sys.getenv)), sys.warnAbout(config.Pull.ForFile(options))); err != nil {
					return err
				}
				if config.Pull.Timeout.Value >= time.Minute {
					sys.stderr.warn("kubelet kills a provider after 60s, whatever its --timeout")
				}
				if config.Version, err = node.FindVersion(ctx, *version); err != nil {
					return err
				}
				document, err := config.Marshal()
				if err != nil {
					return err
				}
				return sys.deliver(*out, document)
			}
		},
	}
}

func addKubeletVersionFlag(set *pflag.FlagSet) *string {
	return set.String("kubelet-version", "", "kubelet's `version`, if not that of the kubelet on PATH")
}
