package credential

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	k8sjson "k8s.io/apimachinery/pkg/util/json"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/document"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Kubeconfig is a kubeconfig file with one context picked out.
//
// It uses clientcmd's types and not its loader, which drops the fields that it does not know.
type Kubeconfig struct {
	// Cluster and User are the picked context's. Marshal includes changes to them.
	// If another context shares the user, it keeps the old one, and this context gets its own.
	Cluster *clientcmdv1.Cluster
	User    *clientcmdv1.AuthInfo

	config clientcmdv1.Config
	// sharing is the picked context, if another has the same user. User is then a copy.
	sharing *clientcmdv1.NamedContext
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
// A file with one cluster and no context is given one, and so is a context with no user.
func ParseKubeconfig(name string, data []byte, context string) (*Kubeconfig, error) {
	original, err := document.ToJSON(name, data)
	if err != nil {
		return nil, err
	}
	name = safetext.Line(name)
	k := &Kubeconfig{original: original}
	// Unlike the standard decoder, client-go's minds the case of keys.
	if err := k8sjson.Unmarshal(original, &k.config); err != nil {
		return nil, badinput.Errorf("%s has a value of the wrong kind%s", name, document.MismatchedField(err)).WithFix("quote names that look like numbers, and check that each *-data field is base64")
	}
	if kind := k.config.Kind; kind != "" && kind != "Config" || len(k.config.Contexts) == 0 && len(k.config.Clusters) != 1 {
		return nil, badinput.Errorf("%s is not a kubeconfig with a context", name).WithFix("check that it is the right file")
	}
	if k.decoded, err = json.Marshal(k.config); err != nil {
		return nil, err
	}
	if c := &k.config; len(c.Contexts) == 0 {
		c.Clusters[0].Name, c.CurrentContext = cmp.Or(c.Clusters[0].Name, "default"), cmp.Or(context, c.CurrentContext, "default")
		c.Contexts = []clientcmdv1.NamedContext{{Name: c.CurrentContext, Context: clientcmdv1.Context{Cluster: c.Clusters[0].Name}}}
		if len(c.AuthInfos) == 1 {
			c.Contexts[0].Context.AuthInfo = c.AuthInfos[0].Name
		}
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
			return badinput.Errorf("%s has two contexts, clusters or users of the same name", file).WithFix("rename or remove one: client-go refuses such a file")
		}
	}

	at := slices.Index(contexts, contextName)
	if at < 0 {
		problem := badinput.Errorf("%s has no context %q", file, contextName)
		if contextName == "" {
			problem = badinput.Errorf("%s has no current context", file)
		}
		return problem.WithFix("set current-context, or when converting give --context; it has: " + safetext.Excerpt(strings.Join(contexts, ", ")))
	}
	picked := &c.Contexts[at]
	context := &picked.Context
	if at = slices.Index(clusters, context.Cluster); at < 0 {
		return badinput.Errorf("%s has no cluster %q", file, context.Cluster).WithFix("add the cluster that its context names")
	}
	k.Cluster = &c.Clusters[at].Cluster

	if context.AuthInfo == "" {
		context.AuthInfo = k.unusedUserName("node")
	}
	if at = slices.Index(users, context.AuthInfo); at < 0 {
		at, c.AuthInfos = len(users), append(c.AuthInfos, clientcmdv1.NamedAuthInfo{Name: context.AuthInfo})
	}
	k.User = &c.AuthInfos[at].AuthInfo
	if slices.ContainsFunc(c.Contexts, func(e clientcmdv1.NamedContext) bool {
		return e.Name != contextName && e.Context.AuthInfo == context.AuthInfo
	}) {
		k.sharing, k.User = picked, k.User.DeepCopy()
	}
	return nil
}

// unusedUserName also avoids a name that a context uses and another file may define.
func (k *Kubeconfig) unusedUserName(name string) string {
	taken := append(names(k.config.AuthInfos, func(e clientcmdv1.NamedAuthInfo) string { return e.Name }),
		names(k.config.Contexts, func(e clientcmdv1.NamedContext) string { return e.Context.AuthInfo })...)
	for slices.Contains(taken, name) {
		name += "-1"
	}
	return name
}

// withUser returns the config in which a shared user, if it has changed, has become the picked context's own.
func (k *Kubeconfig) withUser() clientcmdv1.Config {
	c := k.config
	if k.sharing == nil || slices.ContainsFunc(c.AuthInfos, func(e clientcmdv1.NamedAuthInfo) bool {
		return e.Name == k.sharing.Context.AuthInfo && reflect.DeepEqual(e.AuthInfo, *k.User)
	}) {
		return c
	}
	own := clientcmdv1.NamedAuthInfo{Name: k.unusedUserName(k.sharing.Context.AuthInfo + "-" + k.sharing.Name), AuthInfo: *k.User}
	c.AuthInfos, c.Contexts = append(slices.Clip(c.AuthInfos), own), slices.Clone(c.Contexts)
	c.Contexts[slices.IndexFunc(c.Contexts, func(e clientcmdv1.NamedContext) bool { return e.Name == k.sharing.Name })].Context.AuthInfo = own.Name
	return c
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
	var users []*clientcmdv1.AuthInfo
	for i := range k.config.AuthInfos {
		users = append(users, &k.config.AuthInfos[i].AuthInfo)
	}
	if k.sharing != nil {
		users = append(users, k.User)
	}
	for _, user := range users {
		paths = append(paths, &user.ClientCertificate, &user.ClientKey, &user.TokenFile)
		// A bare command is looked up in PATH.
		if user.Exec != nil && strings.ContainsRune(user.Exec.Command, filepath.Separator) {
			paths = append(paths, &user.Exec.Command)
		}
	}
	for _, path := range paths {
		if *path != "" && !safefile.IsAbs(*path) {
			*path = filepath.Join(dir, *path)
		}
	}
}

// Marshal returns the file as YAML. Comments and the order of keys are not kept.
func (k *Kubeconfig) Marshal() ([]byte, error) {
	changed, err := json.Marshal(k.withUser())
	if err != nil {
		return nil, err
	}
	merged, err := document.Overlay(k.original, k.decoded, changed)
	if err != nil {
		return nil, err
	}
	return document.ToYAML(merged)
}
