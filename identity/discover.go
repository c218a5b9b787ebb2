package identity

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/arclogin/arclogin/arc"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/wire"
)

const (
	// azureAssetTag is the only proof of Azure: the vendor name is that of any Hyper-V guest.
	azureAssetTag = "7783-7084-3265-9085-8269-3286-77"
	probeLimit    = 500 * time.Millisecond

	defaultVMEndpoint = "http://169.254.169.254"
	vmTokenPath       = "/metadata/identity/oauth2/token"
	vmAPIVersion      = "2018-02-01"
	arcAPIVersion     = "2020-06-01"
)

// Preference steers Discover. Its zero value leaves the choice open.
type Preference struct {
	// Kind is Auto, Arc or VM.
	Kind Kind
	// VMEndpoint is another base URL for the VM metadata service. It never affects the choice.
	VMEndpoint string
}

// Discover chooses the source. It picks the VM metadata service only if the firmware
// says Azure or the preference demands it: elsewhere that address is someone else's.
func (c Client) Discover(ctx context.Context, prefer Preference) (Source, error) {
	d := discovery{Client: c.withDefaults()}
	err := d.choose(ctx, prefer)
	for _, line := range d.source.Looked {
		d.Trace("looked at " + line)
	}
	for _, line := range d.source.Ignored {
		d.Trace("ignored: " + line)
	}
	switch {
	case errors.Is(err, errNoSource):
		return Source{}, &Error{Reason: NoSource, Source: d.source, Err: err}
	case err != nil:
		return Source{}, &Error{Reason: BadSetting, Source: d.source, Err: err}
	}
	if d.isBoth(ctx) {
		both := "this machine is both an Azure VM and enrolled in Arc; the identity from " + d.source.String() + " is used, and the other is not"
		if d.source.Ignored = append(d.source.Ignored, both); prefer.Kind != d.source.Kind {
			d.Notify("warning: " + both)
		}
	}
	d.Trace("source: " + d.source.String() + ", from " + d.source.Evidence)
	return d.source, nil
}

var errNoSource = errors.New("this host has no Azure Arc agent and is not an Azure VM")

type discovery struct {
	Client
	source Source
}

func (d *discovery) choose(ctx context.Context, prefer Preference) error {
	vmEndpoint, err := vmTokenURL(prefer.VMEndpoint)
	if err != nil {
		return err
	}
	switch prefer.Kind {
	case VM:
		d.source = Source{Kind: VM, Endpoint: vmEndpoint, Evidence: "the choice of source vm"}
		return nil
	case Arc, Auto, "":
	default:
		return badinput.Errorf("unknown source %q", prefer.Kind).WithFix("use auto, arc or vm")
	}

	settings, err := safefile.Await(ctx, "one of the Arc agent's settings files", d.Host.Settings)
	d.source = Source{Looked: settings.Looked, Ignored: settings.Ignored}
	if err != nil {
		return err
	}
	kind, evidence := Arc, cmp.Or(settings.Origin, "the choice of source arc")
	if prefer.Kind != Arc {
		kind, evidence = d.applyRules(ctx, settings.Origin)
	}
	d.source.Kind, d.source.Evidence = kind, evidence
	switch kind {
	case Arc:
		d.source.Endpoint, d.source.APIVersion = cmp.Or(settings.Endpoint, arc.DefaultEndpoint), settings.APIVersion
	case VM:
		d.source.Endpoint = vmEndpoint
	default:
		return errNoSource
	}
	return nil
}

// applyRules takes the first that matches. agent says where an Arc endpoint was set, if one was.
func (d *discovery) applyRules(ctx context.Context, agent string) (kind Kind, evidence string) {
	if agent == "" && d.exists(d.Host.Binary) {
		agent = "the agent's program " + d.Host.Binary
	}
	switch {
	// VM images often carry an agent that nobody connected.
	case agent != "" && d.neverEnrolled(ctx) && d.inAzure():
		d.source.Ignored = append(d.source.Ignored, agent+": the agent was never enrolled")
		return VM, "Azure's mark in the firmware and an Arc agent that was never enrolled"
	case agent != "":
		return Arc, agent
	case d.inAzure():
		return VM, "Azure's mark in the firmware"
	case d.exists(d.Host.KeyDir):
		return Arc, "the key directory " + d.Host.KeyDir
	case d.Host.KeyDir != "" && d.answersLikeAgent(ctx, arc.DefaultEndpoint):
		return Arc, "an answer on the agent's default port"
	}
	return "", ""
}

// isBoth finds a machine with two identities, whose roles are easily given to the wrong one.
func (d *discovery) isBoth(ctx context.Context) bool {
	return safefile.Exists(d.Host.Config) && d.Host.AssetTag() == azureAssetTag && !d.neverEnrolled(ctx)
}

// note records what a look at place found, and passes the result on.
func (d *discovery) note(place string, found bool, yes, no string) bool {
	if found {
		no = yes
	}
	d.source.Looked = append(d.source.Looked, place+": "+no)
	return found
}

func (d *discovery) exists(path string) bool {
	if path == "" {
		return false
	}
	_, err := os.Stat(path)
	if errors.Is(err, os.ErrPermission) {
		return d.note(path, false, "", "permission denied")
	}
	return d.note(path, err == nil, "present", "absent")
}

func (d *discovery) inAzure() bool {
	return d.note("the firmware's asset tag", d.Host.AssetTag() == azureAssetTag, "Azure's", "not Azure's")
}

// answersLikeAgent finds the agent from a container that has none of its files.
func (d *discovery) answersLikeAgent(ctx context.Context, endpoint string) bool {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	like := false
	query := "?api-version=" + arcAPIVersion + "&resource=https%3A%2F%2Fmanagement.azure.com%2F"
	if req, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint+query, nil); err == nil {
		req.Header.Set("Metadata", "true")
		transport := wire.Direct(dialOnly(d.Dial, req.URL))
		defer transport.CloseIdleConnections()
		if reply, err := wire.Send(transport, req); err == nil {
			challenge := reply.Header.Get("Www-Authenticate")
			challenges := strings.HasPrefix(challenge, "Basic realm=") && strings.HasSuffix(challenge, ".key")
			like = challenges || reply.Status == http.StatusServiceUnavailable && reply.Says("service_unavailable")
		}
	}
	return d.note(origin(endpoint), like, "answers like the agent", "no agent answers")
}

func vmTokenURL(base string) (string, error) {
	base = cmp.Or(base, defaultVMEndpoint)
	endpoint, err := url.Parse(base)
	if err != nil || endpoint.Scheme != "http" || endpoint.Hostname() == "" || endpoint.User != nil || strings.ContainsAny(base, "?#") {
		return "", badinput.Errorf("the VM endpoint is not a plain http:// URL").WithFix("set --vm-endpoint or ARCLOGIN_VM_ENDPOINT to http://HOST[:PORT], or remove it")
	}
	return strings.TrimSuffix(strings.TrimRight(base, "/"), vmTokenPath) + vmTokenPath, nil
}
