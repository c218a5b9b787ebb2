package main

import (
	"context"
	"runtime"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/safefile"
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
				return answer(ctx, sys, pull, answerKubelet)
			}
		},
	}
}

func answerKubelet(ctx context.Context, sys system, provider acr.Provider, data []byte) error {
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

// responder answers one request, in kubelet's protocol or Docker's.
type responder func(ctx context.Context, sys system, provider acr.Provider, request []byte) error

// answer readies the provider, and hands it to respond with the request on stdin.
func answer(ctx context.Context, sys system, pull *invocation.Pull, respond responder) error {
	if err := sys.warnAbout(pull.Resolve(sys.env.Get)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, pull.Timeout.Value)
	defer cancel()
	provider, err := pull.Provider(ctx, sys.env.Get)
	if err != nil {
		return err
	}
	runtime.GOMAXPROCS(2) // or loading the trust store would hold up the requests for the token
	provider.Identity = sys.identityClient(pull.Identity)
	provider.Network = acr.NewNetwork(sys.dial, sys.env.Get, sys.log(pull.Verbose.Value))
	request, err := safefile.ReadStdin(ctx, sys.stdin)
	if err != nil {
		return err
	}
	return respond(ctx, sys, provider, request)
}
