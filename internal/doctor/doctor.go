// Package doctor walks the chain from the agent to the cluster and the registry as kubelet
// would, with the production code, and says what to fix. It changes nothing.
package doctor

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/node"
	"github.com/arclogin/arclogin/internal/wire"
)

const (
	patience = 5 * time.Second
	pause    = 2 * time.Second
)

// Doctor says what to examine. The identity is always checked; the rest where it is named.
type Doctor struct {
	// Token and Pull are what doctor's own flags ask for. Overruled lists the variables that lost to them.
	Token     *invocation.Token
	Pull      *invocation.Pull
	Overruled []string

	Getenv func(string) string
	Dial   wire.DialFunc
	Log    wire.Log

	Kubeconfig string
	// Registry is HOST or HOST/REPOSITORY.
	Registry string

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
	if d.Token.Timeout.Origin.Layer != invocation.Flag {
		ctx = wire.WithPatience(ctx, patience)
	}
	for {
		report := d.round(ctx)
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
		d.Log.Notify = func(string) {}
	}
}

// round is one pass through the checks.
func (d Doctor) round(ctx context.Context) Report {
	var report Report
	// The files are read first, because they say which identities kubelet will use. doctor's own flags beat them.
	given := slices.ContainsFunc([]invocation.Origin{d.Token.Source.Origin, d.Token.Selector.Origin, d.Token.ServerID.Origin},
		func(o invocation.Origin) bool { return o.Layer == invocation.Flag })
	var imageConfig Check
	if d.ImageConfig != "" {
		var pull *invocation.Pull
		if imageConfig, pull = d.checkImageConfig(ctx); pull != nil && !given {
			d.Token, d.Pull, d.Overruled = invocation.NewToken(), new(*d.Pull), nil
			d.Token.Identity, d.Pull.Audience = pull.Identity, pull.Audience
		}
	}
	asStanza := d
	var cluster *clusterChecks
	if d.Kubeconfig != "" {
		if cluster = d.openKubeconfig(); !given {
			asStanza = cluster.asStanza()
		}
	}
	afterToken := asStanza.checkIdentity(ctx, &chain{report: &report})
	if cluster != nil {
		cluster.check(ctx, &chain{report: &report}, afterToken)
	}
	if d.Registry != "" {
		d.checkRegistry(ctx, &afterToken)
	}
	if d.ImageConfig != "" {
		(&chain{report: &report}).check("image-config", func() Check { return imageConfig })
	}
	return report
}

// explained is the failure that the other commands would report for err.
func explained(err error) Check {
	a := advice.For(err, runtime.GOOS)
	return failed(a.Code, a.Cause, a.Hint)
}

func (d Doctor) identityClient() identity.Client {
	return identity.Client{Getenv: d.Getenv, Dial: d.Dial, Trace: d.Log.Trace, Notify: d.Log.Notify}
}
