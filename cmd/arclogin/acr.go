package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/wire"
)

func acrCommand() command {
	return command{
		name:    "acr",
		operand: "azure.json",
		summary: "answer kubelet's request for Azure Container Registry credentials",
		examples: `  echo '{"apiVersion": "credentialprovider.kubelet.k8s.io/v1",
         "kind": "CredentialProviderRequest",
         "image": "myregistry.azurecr.io/app"}' | sudo arclogin acr -v >/dev/null`,
		declare: func(set *pflag.FlagSet) action {
			pull := invocation.NewPull()
			pull.AddAllFlags(set)
			return func(ctx context.Context, sys system) error {
				pull.AzureJSON = set.Arg(0)
				return answerKubelet(ctx, sys, pull)
			}
		},
	}
}

func answerKubelet(ctx context.Context, sys system, pull *invocation.Pull) error {
	if err := sys.warnAbout(pull.Resolve(sys.getenv)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, pull.Timeout.Value)
	defer cancel()
	provider, err := pull.Provider(ctx, sys.getenv)
	if err != nil {
		return err
	}
	provider.Identity, provider.Log = sys.identityClient(pull.Identity), sys.log(pull.Verbose.Value)
	provider.Transport = wire.Proxied(sys.dial, sys.getenv)

	data, err := input.ReadStdin(ctx, sys.stdin)
	if err != nil {
		return err
	}
	request, err := credential.ParseImageRequest(data)
	if err != nil {
		return err
	}
	response, err := provider.Answer(ctx, request)
	if err != nil {
		return err
	}
	document, err := credential.MarshalImageResponse(request, response)
	if err != nil {
		return err
	}
	return sys.print(string(document))
}
