package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/internal/compat"
	"github.com/arclogin/arclogin/internal/input"
)

func acrCommand() command {
	return command{
		name:    "acr",
		operand: "azure.json",
		summary: "answer kubelet's request for Azure Container Registry credentials",
		examples: `  echo '{"apiVersion": "credentialprovider.kubelet.k8s.io/v1",
         "kind": "CredentialProviderRequest",
         "image": "myregistry.azurecr.io/app"}' | sudo arclogin acr -v >/dev/null`,
		setup: func(set *pflag.FlagSet) action {
			flags := compat.AddProviderFlags(set)
			return func(ctx context.Context, sys system) error {
				provider, err := flags.Resolve(sys.getenv, sys.stderr.warn)
				if err != nil {
					return err
				}
				provider.Client, provider.Now = sys.identityClient(provider.Node.Verbose), sys.now
				ctx, cancel := context.WithTimeout(ctx, provider.Node.Timeout)
				defer cancel()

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
		},
	}
}
