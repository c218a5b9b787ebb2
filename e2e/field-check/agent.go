package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/arclogin/arclogin/arc"
	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/safefile"
)

var errNotAnObject = errors.New("the file is not a JSON object")

// agentFile is one of the agent's JSON files, with its keys in lower case.
type agentFile map[string]json.RawMessage

func (p *prober) readAgentFile(name string) (agentFile, error) {
	text, err := safefile.ReadText(filepath.Join(filepath.Dir(p.host.Config), name))
	if err != nil {
		return nil, err
	}
	var asWritten agentFile
	if err := json.Unmarshal([]byte(text), &asWritten); err != nil {
		return nil, errNotAnObject
	}
	file := agentFile{}
	for key, value := range asWritten {
		file[strings.ToLower(key)] = value
	}
	return file, nil
}

func (f agentFile) keys() string { return strings.Join(slices.Sorted(maps.Keys(f)), ", ") }

// text returns "" for a value that is absent, or is not a string.
func (f agentFile) text(key string) string {
	var text string
	if err := json.Unmarshal(f[key], &text); err != nil {
		return ""
	}
	return text
}

func (p *prober) agentConfig(context.Context) finding {
	file, err := p.readAgentFile("agentconfig.json")
	isInstalled := safefile.Exists(p.host.Binary)
	switch {
	case errors.Is(err, errNotAnObject), errors.Is(err, fs.ErrNotExist) && isInstalled:
		return differs("%v", err)
	case err != nil:
		return notTried("%v", err)
	case p.host.NeverEnrolled():
		return notTried("the machine is not enrolled")
	}
	for _, key := range []string{"resourcename", "resourcegroup", "subscriptionid", "tenantid", "cloud"} {
		if file.text(key) == "" {
			return differs("it has no %s; its keys are %s", key, file.keys())
		}
	}
	if _, isKnown := acr.CloudNamed(file.text("cloud")); !isKnown {
		return differs("the cloud is %q", file.text("cloud"))
	}
	return holds()
}

func (p *prober) agentProxy(context.Context) finding {
	file, err := p.readAgentFile("localconfig.json")
	switch {
	case errors.Is(err, errNotAnObject):
		return differs("%v", err)
	case err != nil:
		return notTried("%v", err)
	case file.text("proxy.url") != "":
		return holds()
	}
	for _, value := range file {
		if strings.Contains(string(value), "://") {
			return differs("it has a URL, but its keys are %s", file.keys())
		}
	}
	return notTried("the agent has no proxy")
}

func (p *prober) agentDropIn(context.Context) finding {
	if runtime.GOOS != "linux" || !safefile.Exists(p.host.Binary) {
		return notTried("this is not a Linux host with the agent installed")
	}
	settings, err := arc.NewHost(func(string) string { return "" }).Settings()
	switch {
	case err != nil:
		return differs("%v", err)
	case strings.Contains(settings.Origin, "/etc/default/himds"):
		return notTried("/etc/default/himds overrides it")
	case !strings.Contains(settings.Origin, "/system.conf.d/"):
		return differs("%s", strings.Join(settings.Looked, "; "))
	}
	return holds()
}

func (p *prober) challengeNamesKey(ctx context.Context) finding {
	reply, key, err := p.handshake(ctx, tokenQuery(invocation.AKSServerID))
	switch {
	case errors.Is(err, arc.ErrBadChallenge):
		return differs("%v", err)
	case err != nil:
		return notTried("%v", err)
	case key == "" && reply.Status == http.StatusOK:
		return differs("the agent answered 200 without a challenge")
	case key == "":
		return notTried("the agent answered %s", reply.Message())
	case reply.Status == http.StatusUnauthorized:
		return differs("the agent refused the file's content: %s", reply.Message())
	}
	return holds()
}

func (p *prober) singleUseKey(ctx context.Context) finding {
	query := tokenQuery(invocation.AKSServerID)
	first, key, err := p.handshake(ctx, query)
	if err != nil || key == "" || first.Status != http.StatusOK {
		return notTried("no key has worked once")
	}
	second, err := p.get(ctx, p.endpoint.Path, query, key)
	switch {
	case err != nil:
		return notTried("%v", err)
	case second.Status != http.StatusUnauthorized:
		return differs("its second use got %s", second.StatusLine())
	}
	return holds()
}

func (p *prober) apiVersions(ctx context.Context) finding {
	const vmVersion = "2018-02-01"
	var surprises []string
	for _, version := range []string{vmVersion, "2019-08-15", "2019-11-01", usualAPIVersion, "2021-02-01"} {
		query, want := tokenQuery(invocation.AKSServerID), http.StatusOK
		query.Set("api-version", version)
		if version == vmVersion {
			want = http.StatusBadRequest
		}
		reply, _, err := p.handshake(ctx, query)
		switch {
		case err != nil:
			return notTried("%v", err)
		case reply.Busy():
			return notTried("the agent answered %s", reply.StatusLine())
		case reply.Status != want:
			surprises = append(surprises, fmt.Sprintf("%s got %s", version, reply.StatusLine()))
		}
	}
	if surprises != nil {
		return differs("%s", strings.Join(surprises, "; "))
	}
	return holds()
}

func (p *prober) unknownIdentity(ctx context.Context) finding {
	query := tokenQuery(invocation.AKSServerID)
	query.Set("client_id", uuid.NewString())
	reply, _, err := p.handshake(ctx, query)
	switch {
	case err != nil:
		return notTried("%v", err)
	case reply.Busy():
		return notTried("the agent answered %s", reply.StatusLine())
	case reply.Status == http.StatusOK:
		return differs("the agent sent a token, as one from before user-assigned identities does")
	case reply.Status != http.StatusNotFound || !reply.Says("identity_not_found"):
		return differs("%s", reply.Message())
	}
	return holds()
}

func (p *prober) notEnrolled(ctx context.Context) finding {
	if !p.host.NeverEnrolled() {
		return notTried("run it also before 'azcmagent connect'")
	}
	reply, _, err := p.handshake(ctx, tokenQuery(invocation.AKSServerID))
	switch {
	case err != nil:
		return notTried("%v", err)
	case reply.Status != http.StatusServiceUnavailable || !reply.Says("missing required agent config"):
		return differs("%s", reply.Message())
	}
	return holds()
}

func (p *prober) instanceCloud(ctx context.Context) finding {
	reply, err := p.get(ctx, "/metadata/instance", url.Values{"api-version": {"2019-11-01"}}, "")
	if err != nil {
		return notTried("%v", err)
	}
	if reply.Busy() {
		return notTried("the agent answered %s", reply.StatusLine())
	}
	var instance struct {
		Compute struct{ AzEnvironment string }
	}
	if err := json.Unmarshal(reply.Body, &instance); err != nil || instance.Compute.AzEnvironment == "" {
		return differs("%s, with no compute.azEnvironment", reply.StatusLine())
	}
	if _, isKnown := acr.CloudNamed(instance.Compute.AzEnvironment); !isKnown {
		return differs("the cloud is %q", instance.Compute.AzEnvironment)
	}
	return holds()
}
