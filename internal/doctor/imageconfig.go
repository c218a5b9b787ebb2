package doctor

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	configv1 "k8s.io/kubelet/config/v1"

	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/node"
	"github.com/arclogin/arclogin/internal/safetext"
)

// checkImageConfig also returns the provider, if the config has arclogin pull as the node.
func (d Doctor) checkImageConfig(ctx context.Context) (Check, *invocation.Pull) {
	version, errVersion := node.Machine{}.Version(ctx, node.Kubelet{}, d.KubeletVersion)
	image, repository, _ := d.registryTarget()
	if repository != "" {
		image += "/" + repository
	}
	refused := func(err error) Check {
		check := explained(err)
		if _, ok := errors.AsType[node.ConfigError](err); ok {
			// Not with --out: the file may hold other providers.
			rewrite := append(command("arclogin", "acr-config"), command(d.Pull.Args()[1:]...)...)
			if errVersion == nil {
				rewrite = append(rewrite, "--kubelet-version="+version.String())
			}
			check.Remedy, check.Commands = check.Remedy+":", []Command{rewrite}
		}
		return check
	}

	entries, err := node.Installation{Config: d.ImageConfig, BinDir: d.ImageBinDir, Version: version}.Check()
	if err == nil && image != "" && !slices.ContainsFunc(entries, func(p configv1.CredentialProvider) bool { return node.Matches(p, image) }) {
		err = node.BadConfig("%s has no matchImages pattern for %s, so kubelet would skip the plugin (a * stands for one label)", d.ImageConfig, image)
	}
	if err != nil {
		return refused(err), nil
	}
	var names []string
	var asNode *invocation.Pull
	for _, entry := range entries {
		names = append(names, safetext.Excerpt(entry.Name))
		if !isArclogin(filepath.Join(d.ImageBinDir, entry.Name)) {
			continue
		}
		// The shell's choice of identity is not kubelet's. Its address for the VM service is no choice.
		env := invocation.Env{}.With("ARCLOGIN_VM_ENDPOINT", d.Getenv("ARCLOGIN_VM_ENDPOINT"))
		for _, variable := range entry.Env {
			env = append(env, clientcmdv1.ExecEnvVar(variable))
		}
		pull, err := invocation.ParsePull(entry.Name, entry.Args, env.Get)
		if err != nil {
			return refused(node.BadConfig("the provider %q cannot run, so every pull would fail: %v", entry.Name, err)), nil
		}
		provider, err := pull.Provider(ctx, env.Get)
		if err != nil {
			return refused(err), nil
		}
		if asNode == nil && provider.Password == nil && entry.TokenAttributes == nil && (image == "" || node.Matches(entry, image)) {
			asNode = pull
		}
	}
	if errVersion != nil {
		return warned("the newest kubelet would load "+strings.Join(names, ", ")+", but this one's version is unknown: "+errVersion.Error(), "give --kubelet-version"), asNode
	}
	return passed("kubelet " + version.String() + " can load " + strings.Join(names, ", ")), asNode
}
