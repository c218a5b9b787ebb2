package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/node"
)

func kubeconfigCommand() command {
	return command{
		name:    "kubeconfig",
		summary: "write a kubeconfig that runs this program, or convert one",
		examples: `  arclogin kubeconfig --server https://api.example:443 --certificate-authority ca.crt \
      --out /etc/kubernetes/bootstrap-kubelet.conf
  arclogin kubeconfig --from kubelet.conf --out kubelet.conf`,
		declare: func(set *pflag.FlagSet) action {
			stanza := node.Stanza{Token: invocation.NewToken()}
			server := set.String("server", "", "the API server's `URL`")
			ca := set.String("certificate-authority", "", "the cluster's CA `file`, to embed")
			from := set.String("from", "", "convert this kubeconfig `file` instead")
			contextName := set.String("context", "", "with --from, convert the context of this `name`, not the current one")
			set.StringVar(&stanza.NodeName, "node-name", "", "act as the node of this `name`, confined by the Node authorizer")
			set.StringVar(&stanza.Command, "command", "", "`path` of arclogin on the node, if not this program's")
			out := addOutFlag(set)
			options := stanza.Token.Options().AddTo(set)

			return func(ctx context.Context, sys system) (err error) {
				if err := sys.warnAbout(options.ApplyVariables(sys.getenv)); err != nil {
					return err
				}
				ctx, cancel := context.WithTimeout(ctx, stanza.Token.Timeout.Value)
				defer cancel()
				var config *credential.Kubeconfig
				switch {
				case *from != "" && *server+*ca == "":
					config, err = node.LoadKubeconfig(ctx, *from, *contextName, *out, sys.stderr.say)
				case *from+*contextName == "" && *server != "" && *ca != "":
					config, err = node.NewKubeconfig(ctx, *server, *ca)
				default:
					err = input.Errorf("kubeconfig either builds a file or converts one").WithFix("give --server URL --certificate-authority FILE, or else --from FILE [--context NAME]")
				}
				if err != nil {
					return err
				}
				stanza.Client = sys.identityClient(stanza.Token.Identity)
				if err := stanza.Apply(ctx, config); err != nil {
					return err
				}
				document, err := config.Marshal()
				if err != nil {
					return err
				}
				return sys.deliver(*out, document)
			}
		},
	}
}
