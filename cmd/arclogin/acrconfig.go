package main

import (
	"context"
	"os/exec"
	"runtime"
	"time"

	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/node"
)

func acrConfigCommand() command {
	return command{
		name:    "acr-config",
		summary: "print the CredentialProviderConfig that makes kubelet run acr",
		examples: `  sudo arclogin acr-config --out /etc/kubernetes/credential-providers.yaml
  arclogin acr-config --kubelet-version 1.29 --os windows`,
		declare: func(set *invocation.FlagSet) action {
			provider := addProviderFlags(set)
			set.StringVar(&provider.OS, "os", provider.OS, "the node's `OS`: linux or windows")
			version, out := addKubeletVersionFlag(set), addOutFlag(set)
			provider.Pull.Options().AddTo(set)

			return func(ctx context.Context, sys system) (err error) {
				if err := sys.warnAbout(provider.Pull.Resolve(sys.env.Get)); err != nil {
					return err
				}
				// Only a kubelet that is not on PATH is looked for in the units.
				var kubelet node.Kubelet
				if _, err := exec.LookPath("kubelet"); err != nil {
					kubelet, _ = sys.machine.Installed()
				}
				if provider.Version, err = sys.machine.Version(ctx, kubelet, *version); err != nil {
					return err
				}
				ctx, cancel := context.WithTimeout(ctx, time.Minute)
				defer cancel()
				provider.Notify = sys.stderr.say
				return sys.deliver(provider.Write(ctx, *out))
			}
		},
	}
}

func addProviderFlags(set *invocation.FlagSet) *node.Provider {
	provider := &node.Provider{OS: "linux", Pull: invocation.NewPull()}
	if runtime.GOOS == "windows" {
		provider.OS = "windows"
	}
	set.BoolVar(&provider.PerPod, "per-pod", false, "pull with each pod's identity instead of the node's (kubelet 1.33 on)")
	set.StringVar(&provider.Proxy, "https-proxy", "", "reach registries through the proxy at this `URL`")
	set.StringVar(&provider.NoProxy, "no-proxy", "", "`hosts` to reach without the proxy, with commas between them")
	return provider
}

func addKubeletVersionFlag(set *invocation.FlagSet) *string {
	return set.String("kubelet-version", "", "kubelet's `version`, if not that of the kubelet on this machine")
}
