package main

import (
	"context"
	"runtime"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/invocation"
)

func acrCommand() command {
	return command{
		name:    "acr",
		operand: "azure.json",
		summary: "answer kubelet's request for Azure Container Registry credentials",
		examples: `  echo '{"apiVersion": "credentialprovider.kubelet.k8s.io/v1",
         "kind": "CredentialProviderRequest",
         "image": "myregistry.azurecr.io/app"}' | sudo arclogin acr -v >/dev/null`,
		declare: func(set *invocation.FlagSet) action {
			pull := invocation.NewPull()
			pull.AddFlags(set)
			return func(ctx context.Context, sys system) error {
				pull.AzureJSON = set.Arg(0)
				return answerKubelet(ctx, sys, pull)
			}
		},
	}
}

func answerKubelet(ctx context.Context, sys system, pull *invocation.Pull) error {
	if err := sys.warnAbout(pull.Resolve(sys.env.Get)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, pull.Timeout.Value)
	defer cancel()
	provider, data, err := startLogin(ctx, sys, pull)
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

// startLogin returns the provider, and the request on stdin.
func startLogin(ctx context.Context, sys system, pull *invocation.Pull) (provider acr.Provider, request []byte, err error) {
	if provider, err = pull.Provider(ctx, sys.env.Get); err != nil {
		return provider, nil, err
	}
	runtime.GOMAXPROCS(2) // or loading the trust store would hold up the requests for the token
	provider.Identity, provider.Network = sys.identityClient(pull.Identity), acr.NewNetwork(sys.dial, sys.env.Get, sys.log(pull.Verbose.Value))
	request, err = input.ReadStdin(ctx, sys.stdin)
	return provider, request, err
}
