package main

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"strings"

	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/safetext"
)

// dockerNotFound must be all of stdout: clients compare it, and then go on without a login.
const dockerNotFound = "credentials not found in native keychain\n"

func dockerCredentialCommand() command {
	return command{
		name:    "docker-credential",
		operand: "ACTION",
		summary: "give docker, podman, helm and others a login to Azure Container Registry",
		examples: `  echo '{"credHelpers": {"myregistry.azurecr.io": "arclogin"}}' >~/.docker/config.json
  echo myregistry.azurecr.io | sudo arclogin docker-credential get -v >/dev/null`,
		errorsOnStdout: true,
		declare: func(set *invocation.FlagSet) action {
			pull := invocation.NewPull()
			append(pull.Identity.Options(), pull.RegistryOptions()...).AddTo(set)
			return func(ctx context.Context, sys system) error {
				return runDockerAction(ctx, sys, pull, set.Arg(0))
			}
		},
	}
}

func runDockerAction(ctx context.Context, sys system, pull *invocation.Pull, action string) error {
	switch action {
	case "get":
		return answer(ctx, sys, pull, answerDocker)
	case "list":
		return sys.print("{}\n")
	case "erase":
		return nil
	case "version":
		return dispatch(ctx, []string{"arclogin", "version"}, sys)
	case "store":
		return badinput.Errorf("this credential helper stores nothing").
			WithFix("pull without logging in; to use another login, take the registry out of credHelpers, " +
				"and do not name arclogin as credsStore, which is asked about every registry")
	}
	return badinput.Errorf("docker-credential needs an action").
		WithFix("give get, with the registry's name on stdin, or list, erase or version")
}

// alsoOnStdout prints err where the helper protocol has it. Most clients show a helper's stdout, and drop its stderr.
func alsoOnStdout(sys system, err error) error {
	if _, isReported := errors.AsType[reported](err); err == nil || isReported {
		return err
	}
	explained := advice.For(err, runtime.GOOS)
	// If stdout cannot be written, stderr still gets the error.
	_ = sys.print(safetext.Lines("arclogin: "+explained.Cause+advice.HintPrefix+explained.Hint) + "\n")
	return err
}

func answerDocker(ctx context.Context, sys system, provider acr.Provider, data []byte) error {
	serverURL := strings.TrimSpace(string(data))
	if serverURL == "" {
		return badinput.Errorf("stdin names no registry").WithFix("send one, such as myregistry.azurecr.io")
	}
	host, _, _ := strings.Cut(strings.TrimPrefix(serverURL, "https://"), "/")
	server := provider.LoginServer(host)
	if server == "" {
		return cmp.Or(sys.print(dockerNotFound), error(reported(advice.Other)))
	}
	login, err := provider.ForNode(ctx, server)
	if err != nil {
		return err
	}
	return printJSON(sys, struct{ ServerURL, Username, Secret string }{serverURL, login.Username, login.Password})
}
