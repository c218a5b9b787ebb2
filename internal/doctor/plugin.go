package doctor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauthv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/program"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
)

// servicePath is all the environment that systemd gives kubelet.
const servicePath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// plugin is a program that kubelet runs, with its whole environment.
type plugin struct {
	path string
	args []string
	env  invocation.Env
	// request is what client-go would tell an exec stanza.
	request clientauthv1.ExecCredential
}

// findPlugin gives the stanza kubelet's environment, or without Node a bare one.
func (d Doctor) findPlugin(config *credential.Kubeconfig) (plugin, error) {
	stanza := config.User.Exec
	p := plugin{args: stanza.Args, request: clientauthv1.ExecCredential{TypeMeta: metav1.TypeMeta{APIVersion: stanza.APIVersion, Kind: "ExecCredential"}}}
	if stanza.ProvideClusterInfo {
		p.request.Spec.Cluster = &clientauthv1.Cluster{Server: config.Cluster.Server, CertificateAuthorityData: config.Cluster.CertificateAuthorityData}
	}
	if runtime.GOOS != "windows" {
		p.env = p.env.With("PATH", servicePath)
	}
	if d.Node {
		p.env = append(p.env, d.Env...)
	}
	candidates := []string{stanza.Command}
	if filepath.Base(stanza.Command) == stanza.Command && runtime.GOOS != "windows" {
		candidates = nil
		for _, dir := range filepath.SplitList(p.env.Get("PATH")) {
			candidates = append(candidates, filepath.Join(dir, stanza.Command))
		}
	}
	p.env = append(p.env, stanza.Env...)
	for _, candidate := range candidates {
		if p.path, _ = exec.LookPath(candidate); p.path != "" {
			return p, nil
		}
	}
	return p, fmt.Errorf("runs %q, which a service would not find or could not execute", safetext.Path(stanza.Command))
}

const useOurs = "make the stanza work without a login shell's variables, or convert the file with 'arclogin kubeconfig --from'"

// credential runs an exec stanza as client-go would.
func (p plugin) credential(ctx context.Context, limit time.Duration) (token string, check Check) {
	info, _ := json.Marshal(p.request)
	p.env = p.env.With("KUBERNETES_EXEC_INFO", string(info))
	stdout, failure := p.run(ctx, nil, limit, "in a service's environment")
	var reply clientauthv1.ExecCredential
	switch {
	case failure != nil:
		return "", *failure
	case json.Unmarshal(stdout, &reply) != nil || reply.Status == nil || !safetext.IsToken(reply.Status.Token):
		return "", failed(advice.Untrusted, "printed no ExecCredential with a token", useOurs)
	case reply.APIVersion != p.request.APIVersion:
		return "", failed(advice.Untrusted, fmt.Sprintf("answered in %q, not in the stanza's version", safetext.Excerpt(reply.APIVersion)), useOurs)
	}
	return reply.Status.Token, passed("gives a token in a service's environment")
}

func (p plugin) run(ctx context.Context, stdin []byte, limit time.Duration, how string) ([]byte, *Check) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var stdout, stderr boundedBuffer
	cmd := exec.CommandContext(ctx, p.path, p.args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env, cmd.WaitDelay = bytes.NewReader(stdin), &stdout, &stderr, []string{}, 100*time.Millisecond
	for _, variable := range p.env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	err := cmd.Run()
	if err == nil {
		return []byte(stdout.text.String()), nil
	}
	said, hint, _ := strings.Cut(stderr.text.String(), advice.HintPrefix)
	said = safetext.Excerpt(said, p.secrets()...)
	if ctx.Err() != nil {
		return nil, new(failed(advice.Unreachable, "gave no credential in time: "+said, "kubelet would wait too: check what its source is waiting for"))
	}
	// Only our own exit codes and hints mean what doctor's do.
	if code := advice.Code(cmd.ProcessState.ExitCode()); program.IsArclogin(p.path) && code > advice.OK && code <= advice.TokenRefused {
		return nil, new(failed(code, "failed "+how+": "+said, cmp.Or(strings.TrimSpace(hint), useOurs)))
	}
	return nil, new(failed(advice.Other, fmt.Sprintf("failed %s (%v): %s", how, err, said), useOurs))
}

// secrets guesses which of the stanza's values must not be shown if the plugin repeats them.
func (p plugin) secrets() (values []string) {
	named := slices.Clone(p.env)
	// A whole shell command may be one argument.
	args := strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(strings.Join(p.args, " ")))
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		if !joined && strings.HasPrefix(arg, "-") && i+1 < len(args) {
			value = args[i+1]
		}
		named = append(named, clientcmdv1.ExecEnvVar{Name: name, Value: value})
	}
	for _, entry := range named {
		if slices.ContainsFunc([]string{"secret", "pass", "token", "key"}, func(word string) bool { return strings.Contains(strings.ToLower(entry.Name), word) }) {
			values = append(values, entry.Value)
		}
	}
	return values
}

// boundedBuffer keeps the first MiB of what a plugin prints.
type boundedBuffer struct{ text strings.Builder }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	b.text.Write(data[:min(len(data), safefile.MaxSize-b.text.Len())])
	return len(data), nil
}
