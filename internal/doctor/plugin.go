package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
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
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
)

// servicePath is all the environment that systemd gives kubelet.
const servicePath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// plugin is an exec stanza whose command has been found.
type plugin struct {
	path    string
	stanza  *clientcmdv1.ExecConfig
	cluster *clientcmdv1.Cluster
}

func findPlugin(config *credential.Kubeconfig) (plugin, error) {
	name := config.User.Exec.Command
	candidates := []string{name}
	if filepath.Base(name) == name && runtime.GOOS != "windows" {
		candidates = nil
		for _, dir := range filepath.SplitList(servicePath) {
			candidates = append(candidates, filepath.Join(dir, name))
		}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return plugin{path, config.User.Exec, config.Cluster}, nil
		}
	}
	return plugin{}, fmt.Errorf("runs %q, which a service would not find or could not execute", name)
}

// isArclogin also knows this program behind a link with another tool's name.
func isArclogin(path string) bool {
	self, err := os.Executable()
	return input.Program(path) == "arclogin" || err == nil && input.SameFile(path, self)
}

// run runs the stanza as client-go would, in a bare environment.
func (p plugin) run(ctx context.Context, limit time.Duration) (token string, check Check) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	request := clientauthv1.ExecCredential{TypeMeta: metav1.TypeMeta{APIVersion: p.stanza.APIVersion, Kind: "ExecCredential"}}
	if p.stanza.ProvideClusterInfo {
		request.Spec.Cluster = &clientauthv1.Cluster{Server: p.cluster.Server, CertificateAuthorityData: p.cluster.CertificateAuthorityData}
	}
	info, err := json.Marshal(request)
	if err != nil {
		return "", explained(err)
	}
	var stdout, stderr boundedBuffer
	cmd := exec.CommandContext(ctx, p.path, p.stanza.Args...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, 100*time.Millisecond
	cmd.Env = []string{"KUBERNETES_EXEC_INFO=" + string(info)}
	if runtime.GOOS != "windows" {
		cmd.Env = append(cmd.Env, "PATH="+servicePath)
	}
	for _, variable := range p.stanza.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}

	const useOurs = "make the stanza work without a login shell's variables, or convert the file with 'arclogin kubeconfig --from'"
	if err := cmd.Run(); err != nil {
		said, hint, _ := strings.Cut(stderr.text.String(), "\nhint: ")
		said = safetext.Excerpt(said, p.secrets()...)
		if ctx.Err() != nil {
			return "", failed(advice.Unreachable, fmt.Sprintf("gave no credential within %s: %s", limit, said), "kubelet would wait too: check what the stanza's source is waiting for")
		}
		// Only our own exit codes and hints mean what doctor's do.
		if code := advice.Code(cmd.ProcessState.ExitCode()); isArclogin(p.path) && code > advice.OK && code <= advice.TokenRefused {
			return "", failed(code, "failed in a bare environment: "+said, cmp.Or(strings.TrimSpace(hint), useOurs))
		}
		return "", failed(advice.Other, fmt.Sprintf("failed in a bare environment (%v): %s", err, said), useOurs)
	}

	var reply clientauthv1.ExecCredential
	switch {
	case json.Unmarshal([]byte(stdout.text.String()), &reply) != nil || reply.Status == nil || !safetext.IsToken(reply.Status.Token):
		return "", failed(advice.Untrusted, "printed no ExecCredential with a token", useOurs)
	case reply.APIVersion != p.stanza.APIVersion:
		return "", failed(advice.Untrusted, fmt.Sprintf("answered in %q, not in the stanza's version", safetext.Excerpt(reply.APIVersion)), useOurs)
	}
	return reply.Status.Token, passed("gives a token in a bare environment")
}

// secrets guesses which of the stanza's values must not be shown if the plugin repeats them.
func (p plugin) secrets() (values []string) {
	named := slices.Clone(p.stanza.Env)
	// A whole shell command may be one argument.
	args := strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(strings.Join(p.stanza.Args, " ")))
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
	b.text.Write(data[:min(len(data), input.MaxSize-b.text.Len())])
	return len(data), nil
}
