package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/cluster"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/safetext"
)

func rbacCommand() command {
	return command{
		name:    "rbac",
		summary: "print the roles and bindings that let machines join",
		examples: `  sudo arclogin rbac >rbac.yaml    # for this machine
  arclogin rbac --group GROUP_OBJECT_ID | kubectl apply -f -`,
		declare: func(set *invocation.FlagSet) action {
			var access cluster.Access
			join := addJoinFlag(set)
			set.StringVar(&access.NodeName, "node-name", "", "with --join impersonate, the node's `name`, if not this host's")
			set.StringArrayVar(&access.Users, "user", nil, "grant to the machine with this object `ID`, not to this one (repeatable)")
			set.StringArrayVar(&access.Groups, "group", nil, "grant to the Entra group with this object `ID` (repeatable)")
			set.BoolVar(&access.PerPod, "per-pod", false, "also let nodes pull with each pod's identity")
			token := invocation.NewToken()
			token.Options().AddTo(set)

			return func(ctx context.Context, sys system) (err error) {
				access.Join = *join
				named := slices.Concat(access.Users, access.Groups)
				switch impersonates := access.Join == cluster.Impersonate; {
				case !impersonates && access.NodeName != "":
					return badinput.Errorf("--node-name is only for --join impersonate: --join %s cannot tie a machine to one name", access.Join).WithFix("add --join impersonate, or leave --node-name out")
				case impersonates && access.NodeName == "" && len(access.Users) == 1:
					return badinput.Errorf("the name of another machine's node is not known here").WithFix("give --node-name NAME")
				case named != nil && token.Selector.Origin.Layer == invocation.Flag:
					return badinput.Errorf("%s chooses an identity of this machine, which --user and --group replace", token.Selector.Origin.Name).WithFix("give that identity's object ID as a --user")
				case named == nil:
					err = addThisMachine(ctx, sys, token, &access)
				}
				if err != nil {
					return err
				}
				manifest, err := access.Manifest()
				if err != nil {
					return err
				}
				for _, name := range named {
					if id, err := uuid.Parse(name); err != nil || id.String() != name {
						sys.stderr.warn(fmt.Sprintf("%q is not an object ID in lower case, which is how tokens name machines and groups", name))
					}
				}
				return sys.print(string(manifest))
			}
		},
	}
}

func addJoinFlag(set *invocation.FlagSet) *cluster.Join {
	join := cluster.Bootstrap
	invocation.ChoiceVar(set, &join, "join", "", "join `mode`", cluster.Joins()...)
	return &join
}

func addThisMachine(ctx context.Context, sys system, token *invocation.Token, access *cluster.Access) error {
	if access.Join == cluster.Impersonate && access.NodeName == "" {
		host, _ := os.Hostname() // an empty name is refused later
		access.NodeName = strings.ToLower(host)
	}
	claims, err := ownClaims(ctx, sys, token)
	if err != nil {
		sys.stderr.say("without --user or --group, rbac needs this machine's token")
	}
	access.Users = []string{claims.ObjectID}
	return err
}

// ownClaims gets this machine's token, and reads it.
func ownClaims(ctx context.Context, sys system, run *invocation.Token) (safetext.Claims, error) {
	if err := cmp.Or(sys.warnAbout(run.Options().ApplyVariables(sys.env.Get)), run.Check()); err != nil {
		return safetext.Claims{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, run.Timeout.Value)
	defer cancel()
	token, err := run.Get(ctx, sys.identityClient(run.Identity))
	if err != nil {
		return safetext.Claims{}, err
	}
	return safetext.ParseClaims(token.Value)
}
