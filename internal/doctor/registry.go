package doctor

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/wire"
)

// registryTarget splits --registry, which may well be a pasted image reference or URL.
func (d Doctor) registryTarget() (server, repository string, err error) {
	if d.Registry == "" {
		return "", "", nil
	}
	host, repository, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(d.Registry, "https://"), "/"), "/")
	if end := strings.IndexAny(repository, ":@"); end >= 0 {
		repository = repository[:end]
	}
	registries, err := d.Pull.Registries()
	if err != nil {
		return "", "", err
	}
	if server = registries.LoginServer(host); server == "" || repository != "" && !acr.IsRepository(repository) {
		return "", "", input.Errorf("--registry does not name an Azure Container Registry").WithFix("give NAME.azurecr.io or NAME.azurecr.io/REPOSITORY; a private cloud also needs --registry-suffix")
	}
	return server, repository, nil
}

func (d Doctor) checkRegistry(ctx context.Context, c *chain) {
	server, repository, _ := d.registryTarget() // Validate has seen to the error
	registry := acr.Registry{LoginServer: server, Transport: wire.Proxied(d.Dial, d.Getenv), Log: d.Log}
	ctx, cancel := context.WithTimeout(ctx, d.Token.Timeout.Value)
	defer cancel()
	var objectID, refreshToken string
	verdict := func(err error, success string) Check {
		if err == nil {
			return passed(success)
		}
		check := explained(err)
		if failure, ok := errors.AsType[*acr.Error](err); ok && failure.Reason == acr.Refused {
			check.Remedy = "give the identity the role AcrPull, in the registry's own tenant; " + grantsTakeTime + ":"
			check.Commands = []Command{assignPullRole(objectID, server)}
		}
		return check
	}

	c.check("registry", func() Check {
		token, err := d.Token.GetFor(ctx, d.identityClient(), d.Pull.Audience.Value)
		if err != nil {
			return explained(err)
		}
		decoded, _ := safetext.ParseClaims(token.Value)
		objectID = cmp.Or(decoded.ObjectID, "OBJECT_ID")
		refreshToken, err = registry.Exchange(ctx, token.Value)
		return verdict(err, server+" accepts the token of "+objectID)
	})
	if repository != "" {
		c.check("pull", func() Check {
			return verdict(registry.CheckPull(ctx, refreshToken, repository), objectID+" may pull "+repository)
		})
	}
}

func assignPullRole(objectID, server string) Command {
	// A registry's name has no hyphen: one in the login server starts a hash.
	name := server[:strings.IndexAny(server, ".-")]
	return append(command("az", "role", "assignment", "create", "--role=AcrPull", "--assignee-object-id="+objectID, "--assignee-principal-type=ServicePrincipal"),
		`--scope="$(az acr show --name `+safetext.Quote(name)+` --query id --output tsv)"`)
}
