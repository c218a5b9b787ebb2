package doctor

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	configv1 "k8s.io/kubelet/config/v1"
	providerv1 "k8s.io/kubelet/pkg/apis/credentialprovider/v1"

	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/kubelet"
	"github.com/arclogin/arclogin/internal/processenv"
	"github.com/arclogin/arclogin/internal/program"
	"github.com/arclogin/arclogin/internal/provider"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
)

// pullChecks are about kubelet's credential providers.
type pullChecks struct {
	// config is the verdict on the file, or zero if there is none to check.
	config Check
	// entry is arclogin's own, if it has one, and pull what that asks for. No other vendor's is ever run.
	entry *configv1.CredentialProvider
	pull  *invocation.Pull
	// asProvider has the entry's environment and, if it pulls as the node, its identity.
	asProvider Doctor
	asNode     bool
	image      string
}

func (d Doctor) openProvider(ctx context.Context) *pullChecks {
	p := &pullChecks{asProvider: d}
	server, repository, _ := d.registryTarget()
	switch p.image = strings.TrimSuffix(server+"/"+repository, "/"); {
	case d.Node && (d.ImageConfig == "" || d.ImageBinDir == "" || d.kubelet.Embedded && !safefile.Exists(d.ImageConfig)):
		p.config = d.lacksProvider()
	case d.ImageConfig != "":
		p.config = p.load(ctx, d)
	}
	if trust := p.asProvider.Env; d.Registry != "" {
		// Go reads its trust store once, from these.
		defer processenv.Override(map[string]string{"SSL_CERT_FILE": trust.Get("SSL_CERT_FILE"), "SSL_CERT_DIR": trust.Get("SSL_CERT_DIR")})()
		_, _ = x509.SystemCertPool()
	}
	return p
}

var setupPulls = Command{"arclogin", "setup", "--restart"}

// lacksProvider tells a node that is not meant to pull from one whose flags never reached kubelet.
func (d Doctor) lacksProvider() Check {
	const consequence = ", so private pulls get 401"
	k := d.kubelet
	switch {
	case k.PID != 0 && k.installed.Flag(kubelet.ProviderConfigFlag) != "" && k.installed.Flag(kubelet.ProviderDirFlag) != "" && (!k.Embedded || safefile.Exists(k.installed.Flag(kubelet.ProviderConfigFlag))):
		return failed(advice.BadInput, "kubelet was started before it had the provider's flags"+consequence, "restart it", command("systemctl", "daemon-reload"), d.restartCommand())
	case safefile.Exists(provider.DefaultPath) && !k.Embedded:
		return failed(advice.BadInput, provider.DefaultPath+" is there, but the two --image-credential-provider flags never reach kubelet"+consequence,
			"have setup add them", setupPulls)
	case d.ImageConfig+d.ImageBinDir != "" || d.Registry != "":
		return failed(advice.BadInput, "kubelet has no credential provider"+consequence, "set one up", setupPulls)
	}
	return notNeeded("kubelet has no credential provider; 'arclogin setup' adds one")
}

func (p *pullChecks) load(ctx context.Context, d Doctor) Check {
	in := provider.Installation{Config: d.ImageConfig, BinDir: d.ImageBinDir}
	var k kubelet.Kubelet
	if d.Node {
		if k = d.kubelet.Kubelet; !k.Embedded {
			in.Gates = d.kubelet.config.FeatureGates
		}
	}
	version, errVersion := d.Machine.Version(ctx, k, d.KubeletVersion)
	in.Version = version
	entries, err := in.Check()
	if err == nil {
		err = p.pick(ctx, d, entries)
	}
	if err != nil {
		check := explained(err)
		rewrite := command(append([]string{"arclogin", "acr-config"}, d.Pull.Args()[1:]...)...)
		if errVersion == nil {
			rewrite = append(rewrite, "--kubelet-version="+version.String())
		}
		if d.Node {
			rewrite = setupPulls
		}
		if _, ok := errors.AsType[provider.ConfigError](err); ok || d.Node && !safefile.Exists(filepath.Join(d.ImageBinDir, "arclogin")) && mentionsArclogin(d.ImageConfig) {
			check.Commands = []Command{rewrite}
		}
		return check
	}
	var names []string
	for _, entry := range entries {
		names = append(names, safetext.Excerpt(entry.Name))
	}
	if errVersion != nil {
		return warned("the newest kubelet would load "+strings.Join(names, ", ")+", but this one's version is unknown: "+errVersion.Error(), "give --kubelet-version")
	}
	return passed("kubelet " + version.String() + " can load " + strings.Join(names, ", "))
}

func mentionsArclogin(path string) bool {
	text, _ := safefile.ReadText(path)
	return strings.Contains(text, "arclogin")
}

// pick finds arclogin's entry, and what would make its pulls fail though kubelet starts.
func (p *pullChecks) pick(ctx context.Context, d Doctor, entries []configv1.CredentialProvider) error {
	matches := func(entry configv1.CredentialProvider) bool { return p.image == "" || provider.Matches(entry, p.image) }
	for _, entry := range entries {
		if !program.IsArclogin(filepath.Join(d.ImageBinDir, entry.Name)) {
			continue
		}
		for _, pattern := range entry.MatchImages {
			if strings.Contains(pattern, "://") {
				return provider.InEntry(entry.Name, provider.BadConfig("the pattern %q matches no image, because it has a scheme", pattern))
			} else if _, path, _ := strings.Cut(pattern, "/"); strings.Contains(path, "*") {
				return provider.InEntry(entry.Name, provider.BadConfig("the pattern %q matches no image: a path is a plain prefix, and takes no globs", pattern))
			}
		}
		env := d.Env
		if !d.Node {
			env = env.Without("AZURE_CLIENT_ID", "ARCLOGIN_SOURCE") // the shell's choice of identity is not kubelet's
		}
		for _, variable := range entry.Env {
			env = append(slices.Clip(env), clientcmdv1.ExecEnvVar(variable))
		}
		pull, err := invocation.ParsePull(entry.Name, entry.Args, env.Get)
		if err != nil {
			return provider.InEntry(entry.Name, provider.BadConfig("the provider %q cannot run, so every pull would fail: %v", entry.Name, err))
		}
		answerer, err := pull.Provider(ctx, env.Get)
		if err != nil {
			return err
		}
		if !p.asNode && matches(entry) {
			p.entry, p.pull, p.asProvider.Env, p.asNode = &entry, pull, env, answerer.Password == nil && entry.TokenAttributes == nil
		}
	}
	if p.asNode && !d.namesIdentity() {
		as := &p.asProvider
		as.Token, as.Pull, as.Overruled = invocation.NewToken(), new(*d.Pull), nil
		if as.Token.Identity, as.Pull.Audience = p.pull.Identity, p.pull.Audience; d.Token.Timeout.Origin.Layer == invocation.Flag {
			as.Token.Timeout = d.Token.Timeout
		}
	}
	if !slices.ContainsFunc(entries, matches) {
		return provider.BadConfig("%s has no matchImages pattern for %s, so kubelet would skip the plugin (a * stands for one label)", d.ImageConfig, p.image)
	}
	return nil
}

// run runs the entry as kubelet would. Without a registry to ask for, it gets the token that one would be sent.
func (p *pullChecks) run(ctx context.Context) Check {
	d, image := p.asProvider, "example.invalid/app"
	logsIn := p.image != "" && p.entry.TokenAttributes == nil
	if logsIn {
		image = p.image + "/app"
	}
	request, _ := json.Marshal(providerv1.CredentialProviderRequest{TypeMeta: metav1.TypeMeta{APIVersion: p.entry.APIVersion, Kind: "CredentialProviderRequest"}, Image: image})
	path, _ := filepath.Abs(filepath.Join(d.ImageBinDir, p.entry.Name))
	// kubelet kills a provider after a minute.
	stdout, failure := plugin{path: path, args: p.entry.Args, env: d.Env}.run(ctx, request, time.Minute, "as kubelet runs it")
	if failure != nil {
		return *failure
	}
	var response providerv1.CredentialProviderResponse
	switch {
	case json.Unmarshal(stdout, &response) != nil || response.APIVersion != p.entry.APIVersion:
		return failed(advice.Untrusted, path+" printed no CredentialProviderResponse", "put arclogin there again")
	case logsIn && len(response.Auth) == 0:
		return failed(advice.BadInput, path+" has no credentials for "+p.image, "give its entry the same --registry-suffix")
	case logsIn:
		return passed(path + " gives kubelet a login for " + p.image)
	case p.asNode:
		ctx, cancel := context.WithTimeout(ctx, d.Token.Timeout.Value)
		defer cancel()
		if _, err := p.pull.GetFor(ctx, d.identityClient(), p.pull.Audience.Value); err != nil {
			return explained(err)
		}
		return passed(path + " answers, and its identity gets a token for registries")
	}
	return passed(path + " answers")
}
