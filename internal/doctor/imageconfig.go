package doctor

import (
	"context"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	configv1 "k8s.io/kubelet/config/v1"

	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/compat"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/node"
	"github.com/arclogin/arclogin/internal/safetext"
)

// checkImageConfig also returns the provider, if the config has arclogin pull as the node.
func (r round) checkImageConfig(ctx context.Context) (Check, *acr.Provider) {
	version, errVersion := node.FindVersion(ctx, r.KubeletVersion)
	image, repository, _ := r.registryTarget()
	if repository != "" {
		image += "/" + repository
	}
	refused := func(err error) Check {
		check := explained(err)
		if check.Remedy == node.Rewrite {
			// Not with --out: the file may hold other providers.
			rewrite := append(command("arclogin", "acr-config"), command(r.Registries.Args()...)...)
			if errVersion == nil {
				rewrite = append(rewrite, "--kubelet-version="+version.String())
			}
			check.Remedy, check.Commands = check.Remedy+":", []Command{rewrite}
		}
		return check
	}

	entries, err := node.Installation{Config: r.ImageConfig, BinDir: r.ImageBinDir, Version: version}.Check(image)
	if err != nil {
		return refused(err), nil
	}
	var names []string
	var asNode *acr.Provider
	for _, entry := range entries {
		names = append(names, safetext.Excerpt(entry.Name))
		if !isArclogin(filepath.Join(r.ImageBinDir, entry.Name)) {
			continue
		}
		provider, err := parseProvider(entry, r.Client.Getenv)
		if err != nil {
			return refused(err), nil
		}
		if asNode == nil && provider.Password == nil && entry.TokenAttributes == nil && (image == "" || node.Matches(entry, image)) {
			asNode = &provider
		}
	}
	if errVersion != nil {
		return warned("the newest kubelet would load "+strings.Join(names, ", ")+", but this one's version is unknown: "+errVersion.Error(), "give --kubelet-version"), asNode
	}
	return passed("kubelet " + version.String() + " can load " + strings.Join(names, ", ")), asNode
}

// parseProvider reads an entry's arguments as the acr command would.
func parseProvider(entry configv1.CredentialProvider, getenv func(string) string) (acr.Provider, error) {
	set := pflag.NewFlagSet("acr", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	flags := compat.AddProviderFlags(set)
	if args := compat.Args(entry.Name, entry.Args); len(args) == 0 || args[0] != "acr" || set.Parse(args[1:]) != nil || set.NArg() > 1 {
		return acr.Provider{}, input.Errorf("the args of the provider %q are not the word acr and its flags, so every pull would fail", entry.Name).WithFix(node.Rewrite)
	}
	// The shell's choice of identity is not kubelet's. Its address for the VM service is no choice.
	env := []clientcmdv1.ExecEnvVar{{Name: "ARCLOGIN_VM_ENDPOINT", Value: getenv("ARCLOGIN_VM_ENDPOINT")}}
	for _, variable := range entry.Env {
		env = append(env, clientcmdv1.ExecEnvVar(variable))
	}
	return flags.Resolve(compat.Getenv(env), func(string) {})
}
