package doctor

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safetext"
)

// splitImage splits --registry, which may well be a pasted image reference or URL.
func splitImage(image string) (host, repository, reference string) {
	host, repository, _ = strings.Cut(strings.TrimSuffix(strings.TrimPrefix(image, "https://"), "/"), "/")
	repository, digest, _ := strings.Cut(repository, "@")
	repository, tag, _ := strings.Cut(repository, ":")
	return host, repository, cmp.Or(digest, tag)
}

// registryTarget returns the login server and the repository that --registry names.
func (d Doctor) registryTarget() (server, repository string, err error) {
	if d.Registry == "" {
		return "", "", nil
	}
	host, repository, _ := splitImage(d.Registry)
	registries, err := d.Pull.Registries()
	if err != nil {
		return "", "", err
	}
	if server = registries.LoginServer(host); server == "" || repository != "" && !acr.IsRepository(repository) {
		return "", "", badinput.Errorf("--registry does not name an Azure Container Registry").WithFix("give NAME.azurecr.io or NAME.azurecr.io/REPOSITORY; a private cloud also needs --registry-suffix")
	}
	return server, repository, nil
}

func (d Doctor) checkRegistry(ctx context.Context, c *chain) {
	server, repository, _ := d.registryTarget() // Validate has seen to the error
	registry := acr.Registry{LoginServer: server, Network: acr.NewNetwork(d.Dial, d.Env.Get, d.Log)}
	ctx, cancel := context.WithTimeout(ctx, d.Token.Timeout.Value)
	defer cancel()
	var objectID, refreshToken string
	verdict := func(err error, success string) Check {
		if err == nil {
			return passed(success)
		}
		check := explained(err)
		if failure, ok := errors.AsType[*acr.Error](err); ok && failure.Reason == acr.NoRole && failure.LayerHost == "" {
			check.Remedy = "the identity probably lacks a role that covers the repository. The first command shows the registry's mode: " +
				"for AbacRepositoryPermissions run the second, and otherwise the third; " + grantsTakeTime
			check.Commands = pullRoleCommands(objectID, server)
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
			_, _, reference := splitImage(d.Registry)
			layerHost, err := registry.CheckPull(ctx, refreshToken, repository, reference)
			layers := "layers come from " + layerHost
			if layerHost == "" {
				layers = "no such image is there, so no layer was tried"
			}
			return verdict(err, objectID+" may pull "+repository+"\n"+layers)
		})
	}
}

func pullRoleCommands(objectID, server string) []Command {
	// A registry's name has no hyphen: one in the login server starts a hash.
	name := server[:strings.IndexAny(server, ".-")]
	show := func(field string) Command {
		return command("az", "acr", "show", "--name", name, "--query", field, "--output", "tsv")
	}
	assign := func(role string) Command {
		return Command{"az", "role", "assignment", "create", "--role=" + safetext.Quote(role), "--assignee-object-id=" + safetext.Quote(objectID),
			"--assignee-principal-type=ServicePrincipal", `--scope="$(` + strings.Join(show("id"), " ") + `)"`}
	}
	return []Command{show("roleAssignmentMode"), assign(acr.ABACPullRole), assign(acr.PullRole)}
}
