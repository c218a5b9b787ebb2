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
	original document.Document
	decoded  json.RawMessage
}

// NewKubeconfig returns a kubeconfig for cluster with a user who has no credentials yet.
func NewKubeconfig(cluster clientcmdv1.Cluster) *Kubeconfig {
	const name = "default"
	context := clientcmdv1.Context{Cluster: name, AuthInfo: name}
	k := &Kubeconfig{config: clientcmdv1.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters:  []clientcmdv1.NamedCluster{{Name: name, Cluster: cluster}},
		AuthInfos: []clientcmdv1.NamedAuthInfo{{Name: name}},
		Contexts:  []clientcmdv1.NamedContext{{Name: name, Context: context}},
	}}
	k.Cluster, k.User = &k.config.Clusters[0].Cluster, &k.config.AuthInfos[0].AuthInfo
	return k
}

// ParseKubeconfig reads the file called name and picks a context: by default the current one.
// A file with one cluster and no context is given one, and so is a context with no user.
func ParseKubeconfig(name string, data []byte, context string) (*Kubeconfig, error) {
	original, err := document.Parse(name, data)
	if err != nil {
		return nil, err
	}
	k := &Kubeconfig{original: original}
	if err := k.load(safetext.Line(name), context); err != nil {
		// A repeated key, as after a missing dash, is the likelier cause of whatever is wrong.
		return nil, cmp.Or(k.CheckUnambiguous(), err)
	}
	return k, nil
}

// CheckUnambiguous returns an error if the file has a repeated key or a second document, which Marshal would lose.
func (k *Kubeconfig) CheckUnambiguous() error { return k.original.CheckUnambiguous() }

func (k *Kubeconfig) load(file, context string) error {
	c := &k.config
	// Unlike the standard decoder, client-go's minds the case of keys.
	if err := k8sjson.Unmarshal(k.original.JSON, c); err != nil {
		return badinput.Errorf("%s has a value of the wrong kind%s", file, document.MismatchedField(err)).
			WithFix("quote names that look like numbers, and check that each *-data field is base64")
	}
	isOtherKind := c.Kind != "" && c.Kind != "Config"
	canPick := len(c.Contexts) > 0 || len(c.Clusters) == 1
	if isOtherKind || !canPick {
		return badinput.Errorf("%s is not a kubeconfig with a context", file).WithFix("check that it is the right file")
	}
	decoded, err := json.Marshal(c)
	if err != nil {
		return err
	}
	k.decoded = decoded
	if len(c.Contexts) == 0 {
		addOnlyContext(c, cmp.Or(context, c.CurrentContext, "default"))
	}
	if hasRepeats(contextNames(c)) || hasRepeats(clusterNames(c)) || hasRepeats(userNames(c)) {
		return badinput.Errorf("%s has two contexts, clusters or users of the same name", file).
			WithFix("rename or remove one: client-go refuses such a file")
	}
	return k.pick(file, cmp.Or(context, c.CurrentContext))
}

// addOnlyContext gives a file that has one cluster a context for it, with the only user if there is one.
func addOnlyContext(c *clientcmdv1.Config, name string) {
	c.Clusters[0].Name = cmp.Or(c.Clusters[0].Name, "default")
	context := clientcmdv1.Context{Cluster: c.Clusters[0].Name}
	if len(c.AuthInfos) == 1 {
		context.AuthInfo = c.AuthInfos[0].Name
	}
	c.Contexts = []clientcmdv1.NamedContext{{Name: name, Context: context}}
	c.CurrentContext = name
}

func (k *Kubeconfig) pick(file, contextName string) error {
	c := &k.config
	contextIndex := slices.Index(contextNames(c), contextName)
	if contextIndex < 0 {
		problem := badinput.Errorf("%s has no context %q", file, contextName)
		if contextName == "" {
			problem = badinput.Errorf("%s has no current context", file)
		}
		known := safetext.Excerpt(strings.Join(contextNames(c), ", "))
		return problem.WithFix("set current-context, or when converting give --context; it has: " + known)
	}
	picked := &c.Contexts[contextIndex]
	context := &picked.Context

	clusterIndex := slices.Index(clusterNames(c), context.Cluster)
	if clusterIndex < 0 {
		return badinput.Errorf("%s has no cluster %q", file, context.Cluster).
			WithFix("add the cluster that its context names")
	}
	k.Cluster = &c.Clusters[clusterIndex].Cluster

	if context.AuthInfo == "" {
		context.AuthInfo = unusedUserName(c, "node")
	}
	if !slices.Contains(userNames(c), context.AuthInfo) {
		c.AuthInfos = append(c.AuthInfos, clientcmdv1.NamedAuthInfo{Name: context.AuthInfo})
	}
	k.User = userNamed(c, context.AuthInfo)
	sharesUser := func(other clientcmdv1.NamedContext) bool {
		return other.Name != contextName && other.Context.AuthInfo == context.AuthInfo
	}
	if slices.ContainsFunc(c.Contexts, sharesUser) {
		k.sharing = picked
		k.User = k.User.DeepCopy()
	}
	return nil
}

// withUser returns the config in which a shared user, if it has changed, has become the picked context's own.
func (k *Kubeconfig) withUser() clientcmdv1.Config {
	c := k.config
	if k.sharing == nil {
		return c
	}
	shared := k.sharing.Context.AuthInfo
	if reflect.DeepEqual(userNamed(&c, shared), k.User) {
		return c
	}
	own := unusedUserName(&c, shared+"-"+k.sharing.Name)
	c.AuthInfos = append(slices.Clip(c.AuthInfos), clientcmdv1.NamedAuthInfo{Name: own, AuthInfo: *k.User})
	c.Contexts = slices.Clone(c.Contexts)
	c.Contexts[slices.Index(contextNames(&c), k.sharing.Name)].Context.AuthInfo = own
	return c
}

// RemoveOtherCredentials leaves User with no credential but its exec stanza, which a token or
// a certificate would silently turn off. It returns the names of the fields that it removed.
func (k *Kubeconfig) RemoveOtherCredentials() (removed []string) {
	u := k.User
	for name, present := range map[string]bool{
		"auth-provider":           u.AuthProvider != nil,
		"client-certificate":      u.ClientCertificate != "",
		"client-certificate-data": len(u.ClientCertificateData) > 0,
		"client-key":              u.ClientKey != "",
		"client-key-data":         len(u.ClientKeyData) > 0,
		"password":                u.Password != "",
		"token":                   u.Token != "",
		"tokenFile":               u.TokenFile != "",
		"username":                u.Username != "",
	} {
		if present {
			removed = append(removed, name)
		}
	}
	u.AuthProvider = nil
	u.ClientCertificate, u.ClientCertificateData = "", nil
	u.ClientKey, u.ClientKeyData = "", nil
	u.Token, u.TokenFile = "", ""
	u.Username, u.Password = "", ""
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
	merged, err := document.Overlay(k.original.JSON, k.decoded, changed)
	if err != nil {
		return nil, err
	}
	return document.ToYAML(merged)
}
