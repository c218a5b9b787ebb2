package main

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/login"
	"github.com/arclogin/arclogin/internal/node"
)

func acrConfigCommand() command {
	return command{
		name:    "acr-config",
		summary: "print the CredentialProviderConfig that makes kubelet run acr",
		examples: `  sudo arclogin acr-config --out /etc/kubernetes/credential-providers.yaml
  arclogin acr-config --kubelet-version 1.29 --os windows`,
		setup: func(set *pflag.FlagSet) action {
			config := node.Config{OS: "linux"}
			if runtime.GOOS == "windows" {
				config.OS = "windows"
			}
			version := addKubeletVersionFlag(set)
			set.StringVar(&config.OS, "os", config.OS, "the node's `OS`: linux or windows")
			set.BoolVar(&config.PerPod, "per-pod", false, "pull with each pod's identity instead of the node's (kubelet 1.33 on)")
			out := addOutFlag(set)
			registryFlags := acr.AddFlags(set).WithProviderFlags(set)
			identityFlags := login.AddFlags(set)

			return func(ctx context.Context, sys system) error {
				who, err := identityFlags.ResolveForFile(sys.getenv, sys.stderr.warn)
				if err != nil {
					return err
				}
				if who.Timeout >= time.Minute {
					sys.stderr.warn("kubelet kills a provider after 60s, whatever its --timeout")
				}
				registries, err := registryFlags.Resolve()
				if err != nil {
					return err
				}
				if config.Version, err = node.FindVersion(ctx, *version); err != nil {
					return err
				}
				config.Args, config.MatchImages = slices.Concat([]string{"acr"}, who.Args(), registries.Args()), registries.Patterns()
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
