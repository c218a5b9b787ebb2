// Package doctor walks the chain from the agent to the cluster and the registry as kubelet
// would, with the production code, and says what to fix. It changes nothing.
package doctor

import (
	"cmp"
	"context"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/kubelet"
	"github.com/arclogin/arclogin/internal/wire"
)

const (
	// patience is how long a server that is down is waited for, without --timeout.
	patience = 5 * time.Second
	pause    = 2 * time.Second
	// overrun is how far past --wait a round may go.
	overrun = 4 * time.Second
)

// Doctor says what to examine. The identity is always checked; the rest where it is named, or with Node where kubelet names it.
type Doctor struct {
	// Token and Pull are what doctor's own flags ask for. Overruled lists the variables that lost to them.
	Token     *invocation.Token
	Pull      *invocation.Pull
	Overruled []string

	// Env is the shell's environment.
	Env     invocation.Env
	Dial    wire.DialFunc
	Log     wire.Log
	Machine kubelet.Machine

	Node       bool
	Kubeconfig string
	// Registry is HOST or HOST/REPOSITORY.
	Registry string

	ImageConfig, ImageBinDir, KubeletVersion string

	// kubelet is set in a round with Node.
	kubelet *inspected
}

// Validate checks the flags, which no amount of waiting would mend.
func (d Doctor) Validate() error {
	switch {
	case d.Node && d.Kubeconfig+d.ImageConfig+d.ImageBinDir != "":
		return badinput.Errorf("--node checks the files that kubelet names").WithFix("leave out --kubeconfig, --image-config and --image-bin-dir, or else --node")
	case d.Node && (runtime.GOOS != "linux" || os.Geteuid() != 0):
		return badinput.Errorf("--node needs root, on Linux").WithFix("use sudo, or name kubelet's files with --kubeconfig, --image-config and --image-bin-dir")
	case (d.ImageConfig == "") != (d.ImageBinDir == "") || d.ImageConfig == "" && d.KubeletVersion != "" && !d.Node:
		return badinput.Errorf("checking a provider config takes both --image-config and --image-bin-dir").WithFix("give the values of kubelet's two --image-credential-provider-* flags")
	}
	if _, err := kubelet.ParseVersion(d.KubeletVersion); err != nil && d.KubeletVersion != "" {
		return err
	}
	_, _, err := d.registryTarget()
	return err
}

// Run checks until nothing fails or wait is over, and returns the last report.
// After each round, progress is given the checks that have changed.
func (d Doctor) Run(ctx context.Context, wait time.Duration, progress func(Report)) Report {
	deadline := time.Now().Add(wait)
	if wait > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(overrun))
		defer cancel()
	}
	if d.Token.Timeout.Origin.Layer != invocation.Flag {
		ctx = wire.WithPatience(ctx, patience)
	}
	var earlier Report
	for {
		report := d.round(ctx)
		if ctx.Err() != nil && earlier != nil && report.Code() != advice.OK {
			return earlier // a round that was cut short would blame whatever came last
		}
		progress(report.Since(earlier))
		if report.Code() == advice.OK || !time.Now().Before(deadline) {
			return report
		}
		time.Sleep(min(pause, time.Until(deadline)))
		earlier, d.Log.Notify = report, func(string) {}
	}
}

// round is one pass through the checks. It changes only its own copy of d.
func (d Doctor) round(ctx context.Context) Report {
	var report Report
	joining := chain{report: &report}
	// The files are read first, because they say which identities kubelet will use.
	var files clusterFiles
	if d.Node {
		if joining.check("kubelet", d.findKubelet); joining.brokenAt != "" {
			return report
		}
		if !d.kubelet.Embedded {
			files = d.openKubeletsFiles()
			joining.check("files", func() Check { return d.checkFiles(files) })
		}
	} else if d.Kubeconfig != "" {
		files.add(d.open(d.Kubeconfig))
	}
	pulls := d.openProvider(ctx)

	first := pulls.asProvider
	if files.token != nil && !d.namesIdentity() {
		first = files.token.asStanza(first)
	}
	afterToken := first.checkIdentity(ctx, &chain{report: &report})
	if d.Kubeconfig != "" || d.Node && !d.kubelet.Embedded {
		d.checkCluster(ctx, &joining, afterToken, &files)
	}
	if d.Registry != "" {
		pulls.asProvider.checkRegistry(ctx, &afterToken)
	}
	if pulls.config.Status != "" {
		loading := chain{report: &report}
		loading.check("image-config", func() Check { return pulls.config })
		if loading.brokenAt = cmp.Or(loading.brokenAt, afterToken.brokenAt); pulls.entry != nil {
			loading.check("provider", func() Check { return pulls.run(ctx) })
		}
	}
	if d.Node {
		// Last, because a kubelet that is down is most often the result of something above.
		last := chain{report: &report, brokenAt: append(report.with(Fail), "")[0]}
		last.check("running", func() Check { return d.checkRunning(ctx) })
		if !d.kubelet.Embedded {
			last.check("node", func() Check { return d.checkNode(ctx, files) })
		}
	}
	return report
}

// namesIdentity reports whether doctor's own flags choose the identity, whatever kubelet's files say.
func (d Doctor) namesIdentity() bool {
	return slices.Contains([]invocation.Layer{d.Token.Source.Origin.Layer, d.Token.Selector.Origin.Layer, d.Token.ServerID.Origin.Layer}, invocation.Flag)
}

// Unchecked says what a report leaves open.
func (d Doctor) Unchecked() string {
	switch {
	case d.Node && d.Registry != "":
		return ""
	case d.Node:
		return "Not checked: the right to pull. For that, add --registry NAME.azurecr.io/REPOSITORY.\n"
	}
	return "Not checked: whether kubelet runs, and with which flags and files. For that, run with --node.\n"
}

// explained is the failure that the other commands would report for err.
func explained(err error) Check {
	a := advice.For(err, runtime.GOOS)
	return failed(a.Code, a.Cause, a.Hint)
}

func (d Doctor) identityClient() identity.Client {
	return identity.Client{Getenv: d.Env.Get, Dial: d.Dial, Trace: d.Log.Trace, Notify: d.Log.Notify}
}
