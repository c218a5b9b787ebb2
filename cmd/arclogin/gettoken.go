package main

import (
	"context"
	"time"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/safetext"
)

func getTokenCommand() command {
	return command{
		name:    "get-token",
		summary: "print an ExecCredential with this machine's token (the default)",
		examples: `  arclogin get-token               # what kubelet runs
  sudo arclogin -o claims          # who is this machine?
  sudo arclogin -v -o claims       # and how was that found out?`,
		declare: func(set *invocation.FlagSet) action {
			run := invocation.NewToken()
			run.AddFlags(set)
			return func(ctx context.Context, sys system) error { return getToken(ctx, sys, run) }
		},
	}
}

func getToken(ctx context.Context, sys system, run *invocation.Token) error {
	if err := sys.warnAbout(run.Resolve(sys.env)); err != nil {
		return err
	}
	version, err := credential.ParseExecInfo(sys.env.Get("KUBERNETES_EXEC_INFO"))
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, run.Timeout.Value)
	defer cancel()
	token, err := run.Get(ctx, sys.identityClient(run.Identity))
	if err != nil {
		return err
	}
	now := time.Now()
	life, clockWarning := advice.Life(token, now)
	if clockWarning != "" {
		sys.stderr.warn(clockWarning)
	}

	switch run.Output.Value {
	case invocation.OutputToken:
		return sys.print(token.Value + "\n")
	case invocation.OutputClaims, invocation.OutputClaimsJSON:
		claims, err := safetext.ParseClaims(token.Value)
		if err != nil {
			return err
		}
		if run.Output.Value == invocation.OutputClaimsJSON {
			return printJSON(sys, claims)
		}
		return sys.print(claims.Long() + "\n")
	}
	document, err := credential.MarshalExec(version, token.Value, credential.EarlyExpiry(now, life))
	if err != nil {
		return err
	}
	return sys.print(string(document))
}
