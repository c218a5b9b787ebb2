package credential

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	k8sjson "k8s.io/apimachinery/pkg/util/json"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Kubeconfig is a kubeconfig file with one context picked out.
//
// It uses clientcmd's types and not its loader, which would add over a millisecond
// to the start of every run and drops the fields that it does not know.
type Kubeconfig struct {
	// Cluster and User are the picked context's. Marshal includes changes to them.
	Cluster *clientcmdv1.Cluster
	User    *clientcmdv1.AuthInfo

	config clientcmdv1.Config
	// original is the file as read, and decoded is the part of it that config held.
	original, decoded json.RawMessage
}

// NewKubeconfig returns a kubeconfig for cluster with a user who has no credentials yet.
func NewKubeconfig(cluster clientcmdv1.Cluster) *Kubeconfig {
	const name = "default"
	k := &Kubeconfig{config: clientcmdv1.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters:  []clientcmdv1.NamedCluster{{Name: name, Cluster: cluster}},
		AuthInfos: []clientcmdv1.NamedAuthInfo{{Name: name}},
		Contexts:  []clientcmdv1.NamedContext{{Name: name, Context: clientcmdv1.Context{Cluster: name, AuthInfo: name}}},
	}}
	k.Cluster, k.User = &k.config.Clusters[0].Cluster, &k.config.AuthInfos[0].AuthInfo
	return k
}

// ParseKubeconfig reads the file called name and picks a context: by default the current one.
// If that context has no user, it is given one.
func ParseKubeconfig(name string, data []byte, context string) (*Kubeconfig, error) {
	original, err := input.ToJSON(name, data)
	if err != nil {
		return nil, err
	}
	name = safetext.Line(name)
	k := &Kubeconfig{original: original}
	// Unlike the standard decoder, client-go's minds the case of keys.
	if err := k8sjson.Unmarshal(original, &k.config); err != nil {
		return nil, input.Errorf("%s has a value of the wrong kind%s", name, input.MismatchedField(err)).WithFix("quote names that look like numbers, and check that each *-data field is base64")
	}
	if kind := k.config.Kind; kind != "" && kind != "Config" || len(k.config.Contexts) == 0 {
		return nil, input.Errorf("%s is not a kubeconfig with a context", name).WithFix("check that it is the right file")
	}
	if k.decoded, err = json.Marshal(k.config); err != nil {
		return nil, err
	}
	return k, k.pick(name, cmp.Or(context, k.config.CurrentContext))
}

func (k *Kubeconfig) pick(file, contextName string) error {
	c := &k.config
	contexts := names(c.Contexts, func(e clientcmdv1.NamedContext) string { return e.Name })
	clusters := names(c.Clusters, func(e clientcmdv1.NamedCluster) string { return e.Name })
	users := names(c.AuthInfos, func(e clientcmdv1.NamedAuthInfo) string { return e.Name })
	for _, list := range [][]string{contexts, clusters, users} {
		if len(slices.Compact(slices.Sorted(slices.Values(list)))) != len(list) {
			return input.Errorf("%s has two contexts, clusters or users of the same name", file).WithFix("rename or remove one: client-go refuses such a file")
		}
	}

	at := slices.Index(contexts, contextName)
	if at < 0 {
		problem := input.Errorf("%s has no context %q", file, contextName)
		if contextName == "" {
			problem = input.Errorf("%s has no current context", file)
		}
		return problem.WithFix("set current-context, or when converting give --context; it has: " + safetext.Excerpt(strings.Join(contexts, ", ")))
	}
	context := &c.Contexts[at].Context
	if at = slices.Index(clusters, context.Cluster); at < 0 {
		return input.Errorf("%s has no cluster %q", file, context.Cluster).WithFix("add the cluster that its context names")
	}
	k.Cluster = &c.Clusters[at].Cluster

	if context.AuthInfo == "" {
		for context.AuthInfo = "node"; slices.Contains(users, context.AuthInfo); {
			context.AuthInfo += "-1"
		}
	}
	if at = slices.Index(users, context.AuthInfo); at < 0 {
		at, c.AuthInfos = len(users), append(c.AuthInfos, clientcmdv1.NamedAuthInfo{Name: context.AuthInfo})
	}
	k.User = &c.AuthInfos[at].AuthInfo
	return nil
}

func names[Entry any](entries []Entry, name func(Entry) string) []string {
	list := make([]string, len(entries))
	for i, entry := range entries {
		list[i] = name(entry)
	}
	return list
}

// RemoveOtherCredentials leaves User with no credential but its exec stanza, which a token or
// a certificate would silently turn off. It returns the names of the fields that it removed.
func (k *Kubeconfig) RemoveOtherCredentials() (removed []string) {
	u := k.User
	for name, present := range map[string]bool{
		"token": u.Token != "", "tokenFile": u.TokenFile != "", "username": u.Username != "", "password": u.Password != "",
		"client-certificate": u.ClientCertificate != "", "client-certificate-data": len(u.ClientCertificateData) > 0,
		"client-key": u.ClientKey != "", "client-key-data": len(u.ClientKeyData) > 0, "auth-provider": u.AuthProvider != nil,
	} {
		if present {
			removed = append(removed, name)
		}
	}
	u.Token, u.TokenFile, u.Username, u.Password, u.ClientCertificate, u.ClientKey = "", "", "", "", "", ""
	u.ClientCertificateData, u.ClientKeyData, u.AuthProvider = nil, nil, nil
	slices.Sort(removed)
	return removed
}

// ResolvePaths makes absolute every path that client-go would take relative to dir.
func (k *Kubeconfig) ResolvePaths(dir string) {
	var paths []*string
	for i := range k.config.Clusters {
		paths = append(paths, &k.config.Clusters[i].Cluster.CertificateAuthority)
	}
	for i := range k.config.AuthInfos {
		user := &k.config.AuthInfos[i].AuthInfo
		paths = append(paths, &user.ClientCertificate, &user.ClientKey, &user.TokenFile)
		// A bare command is looked up in PATH.
		if user.Exec != nil && strings.ContainsRune(user.Exec.Command, filepath.Separator) {
			paths = append(paths, &user.Exec.Command)
		}
	}
	for _, path := range paths {
		if *path != "" && !input.IsAbs(*path) {
			*path = filepath.Join(dir, *path)
		}
	}
}

// Marshal returns the file as YAML. Comments and the order of keys are not kept.
func (k *Kubeconfig) Marshal() ([]byte, error) {
	changed, err := json.Marshal(k.config)
	if err != nil {
		return nil, err
	}
	merged, err := input.Overlay(k.original, k.decoded, changed)
	if err != nil {
		return nil, err
	}
	// JSON input may hold escapes that the YAML library cannot read, so it is decoded here.
	var tree map[string]any
	if err := k8sjson.Unmarshal(merged, &tree); err != nil {
		return nil, err
	}
	return yaml.Marshal(tree)
}
