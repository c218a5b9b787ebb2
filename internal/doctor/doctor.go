// Package doctor walks the chain from the agent to the cluster and the registry as kubelet
// would, with the production code, and says what to fix. It changes nothing.
package doctor

import (
	"context"
	"runtime"
	"time"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/login"
	"github.com/arclogin/arclogin/internal/node"
	"github.com/arclogin/arclogin/internal/wire"
)

const (
	patience = 5 * time.Second
	pause    = 2 * time.Second
)

// Doctor says what to examine. The identity is always checked; the rest where it is named.
type Doctor struct {
	Login login.Options
	// LoginGiven keeps Login in force even if Kubeconfig or ImageConfig names another identity.
	LoginGiven bool
	// TimeoutGiven waits that long even for a server that is down.
	TimeoutGiven bool
	// Client lends its dialer, environment and voice, all of which must be set.
	Client identity.Client
	Now    func() time.Time

	Kubeconfig string
	// Registry is HOST or HOST/REPOSITORY.
	Registry   string
	Registries acr.Options

	ImageConfig, ImageBinDir, KubeletVersion string
}

// Validate checks the flags, which no amount of waiting would mend.
func (d Doctor) Validate() error {
	if (d.ImageConfig == "") != (d.ImageBinDir == "") || d.ImageConfig == "" && d.KubeletVersion != "" {
		return input.Errorf("checking a provider config takes both --image-config and --image-bin-dir").WithFix("give the values of kubelet's two --image-credential-provider-* flags")
	}
	if _, err := node.ParseVersion(d.KubeletVersion); err != nil && d.KubeletVersion != "" {
		return err
	}
	_, _, err := d.registryTarget()
	return err
}

// Run checks until nothing fails or wait is over, and returns the last report.
// After each round, progress is given the checks that have changed.
func (d Doctor) Run(ctx context.Context, wait time.Duration, progress func(Report)) Report {
	deadline := time.Now().Add(wait)
	var earlier Report
	if !d.TimeoutGiven {
		ctx = wire.WithPatience(ctx, patience)
	}
	for {
		report := round{Doctor: d, limit: d.Login.Timeout}.run(ctx)
		progress(report.Since(earlier))
		if report.Code() == advice.OK || !time.Now().Before(deadline) {
			return report
		}
		select {
		case <-time.After(min(pause, time.Until(deadline))):
		case <-ctx.Done():
			return report
		}
		earlier = report
		d.Client.Notify = func(string) {}
	}
}

// round is one pass through the checks.
type round struct {
	Doctor
	// limit bounds each wait.
	limit time.Duration
}

func (r round) run(ctx context.Context) Report {
	var report Report
	// The files are read first, because they say which identities kubelet will use.
	var imageConfig Check
	if r.ImageConfig != "" {
		var provider *acr.Provider
		if imageConfig, provider = r.checkImageConfig(ctx); provider != nil && !r.LoginGiven {
			r.Login, r.Registries.Audience = provider.Node, provider.Audience
		}
	}
	who, client := r.Login, r.Client
	var cluster *clusterChecks
	if r.Kubeconfig != "" {
		cluster = r.openKubeconfig()
		if !r.LoginGiven {
			who, client = cluster.stanzaLogin(who, client)
		}
	}
	afterToken := r.checkIdentity(ctx, &chain{report: &report}, who, client)
	if cluster != nil {
		cluster.check(ctx, &chain{report: &report}, afterToken)
	}
	if r.Registry != "" {
		r.checkRegistry(ctx, &afterToken)
	}
	if r.ImageConfig != "" {
		(&chain{report: &report}).check("image-config", func() Check { return imageConfig })
	}
	return report
}

// explained is the failure that the other commands would report for err.
func explained(err error) Check {
	a := advice.For(err, runtime.GOOS)
	return failed(a.Code, a.Cause, a.Hint)
}
