package main

import (
	"context"
	"slices"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/internal/compat"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/login"
	"github.com/arclogin/arclogin/internal/safetext"
)

func getTokenCommand() command {
	return command{
		name:    "get-token",
		summary: "print an ExecCredential with this machine's token (the default)",
		examples: `  arclogin get-token               # what kubelet runs
  sudo arclogin -o claims          # who is this machine?
  sudo arclogin -v -o claims       # and how was that found out?`,
		setup: func(set *pflag.FlagSet) action {
			output := set.StringP("output", "o", "json", "`format`: json (an ExecCredential), token, claims or claims-json")
			flags := compat.AddTokenFlags(set)
			return func(ctx context.Context, sys system) error {
				options, err := flags.Resolve(sys.getenv, sys.stderr.warn)
				if err != nil {
					return err
				}
				return getToken(ctx, sys, options, *output)
			}
		},
	}
}

func getToken(ctx context.Context, sys system, options login.Options, output string) error {
	if !slices.Contains([]string{"json", "token", "claims", "claims-json"}, output) {
		return input.Errorf("unknown output format %q", output).WithFix("give -o json, -o token, -o claims or -o claims-json")
	}
	version, err := credential.ParseExecInfo(sys.getenv("KUBERNETES_EXEC_INFO"))
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	token, err := options.Token(ctx, sys.identityClient(options.Verbose))
	if err != nil {
		return err
	}
	now := sys.now()
	life, clockWarning := login.Life(token, now)
	if clockWarning != "" {
		sys.stderr.warn(clockWarning)
	}

	switch output {
	case "token":
		return sys.print(token.Value + "\n")
	case "claims", "claims-json":
		decoded, err := safetext.ParseClaims(token.Value)
		if err != nil {
			return err
		}
		if output == "claims-json" {
			return printJSON(sys, decoded)
		}
		return sys.print(decoded.Long() + "\n")
	}
	document, err := credential.MarshalExec(version, token.Value, credential.EarlyExpiry(now, life))
	if err != nil {
		return err
	}
	return sys.print(string(document))
}
