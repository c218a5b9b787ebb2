package setup

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/arclogin/arclogin/credential"
	"github.com/arclogin/arclogin/internal/cluster"
	"github.com/arclogin/arclogin/internal/document"
	"github.com/arclogin/arclogin/internal/kubeconfig"
	"github.com/arclogin/arclogin/internal/kubelet"
	"github.com/arclogin/arclogin/internal/provider"
)

// site is all that render knows of the node.
type site struct {
	base kubelet.Kubelet
	// join and pulls are nil for a part whose files this run leaves alone. Its flags are then taken from earlierFlags.
	join         *joinSite
	pulls        *pullSite
	earlierFlags []string
}

// rendered is a file or a link as it should be.
type rendered struct {
	path    string
	role    Role
	content []byte
	mode    fs.FileMode
	link    string
	// keepsEdits says that content has the operator's additions in it.
	// overwritesEdits says that something in an edited file would be lost.
	keepsEdits, overwritesEdits bool
}

// rendering is the node as it should be.
type rendering struct {
	// files come before any that names them.
	files []rendered
	// flags are those that kubelet lacks. If unknown is set, it says why no drop-in can add them.
	flags   []string
	unknown string
	// config is what kubelet will run with, or nil if that is not known.
	config *kubelet.Config
	// kubeletConfig is the text of setup's own config, if it writes one.
	kubeletConfig string
	warnings      []string
}

// render returns the files and the flags for spec. It reads and writes nothing.
func render(spec Spec, s site) (rendering, error) {
	var out rendering
	var err error
	if s.join == nil {
		out.flags = without(joinFlags(s.earlierFlags), s.base.Args)
	} else {
		out, err = renderJoin(spec.Join, *s.join, s.base)
		if err != nil {
			return rendering{}, err
		}
	}

	flags := flagList{base: s.base, added: out.flags}
	if s.pulls == nil {
		flags.added = append(flags.added, without(pullFlags(s.earlierFlags), s.base.Args)...)
	} else {
		files, warnings, err := renderPulls(spec.Pulls, *s.pulls)
		if err != nil {
			return rendering{}, err
		}
		out.files = append(files, out.files...)
		out.warnings = append(out.warnings, warnings...)
		flags.set(kubelet.ProviderConfigFlag, s.pulls.config)
		flags.set(kubelet.ProviderDirFlag, s.pulls.binDir)
	}
	out.flags = flags.added

	if len(out.flags) > 0 {
		var dropIn rendered
		dropIn, out.unknown = renderDropIn(s.base, out.flags)
		if out.unknown == "" {
			out.files = append(out.files, dropIn)
		}
	}
	return out, nil
}

func renderDropIn(base kubelet.Kubelet, flags []string) (file rendered, unknown string) {
	const explanation = "# This is kubelet's command line as the other files give it, with arclogin's flags after it.\n" +
		"# If they change it, run setup again. Put settings of your own in another file.\n"
	if base.Unknown != "" {
		return rendered{}, base.Unknown
	}
	body, unknown := base.DropIn(flags)
	content := append([]byte(header+explanation), body...)
	return rendered{path: kubelet.DropInPath, role: roleDropIn, content: content, mode: 0o644, overwritesEdits: true}, unknown
}

func renderPulls(pulls *Pulls, site pullSite) (files []rendered, warnings []string, err error) {
	if site.linkTarget != "" {
		files = append(files, rendered{path: filepath.Join(site.binDir, "arclogin"), role: roleProviderLink, link: site.linkTarget})
	}
	old := withoutSignature(site.file.Content)
	merged, err := provider.Merge(pulls.Entry, site.path, old, header)
	if err != nil {
		return nil, nil, err
	}
	return append(files, rendered{
		path:            site.path,
		role:            roleProviderConfig,
		content:         merged.Content,
		mode:            0o600,
		keepsEdits:      merged.HasOthers,
		overwritesEdits: merged.Loses,
	}), merged.Warnings, nil
}

// tokenPath returns where the kubeconfig with the exec stanza goes.
func (s joinSite) tokenPath(mode cluster.Join) string {
	if mode == cluster.Bootstrap {
		return s.bootstrap
	}
	return defaultPaths.kubeconfig
}

func renderJoin(join *Join, site joinSite, base kubelet.Kubelet) (rendering, error) {
	token, err := tokenOf(join.Stanza)
	if err != nil {
		return rendering{}, err
	}
	flags := flagList{base: base}
	if join.NodeName != "" {
		flags.set("hostname-override", join.NodeName)
	}
	if join.Mode.UsesCertificate() {
		flags.set(kubelet.BootstrapFlag, site.tokenPath(join.Mode))
		flags.set(kubelet.KubeconfigFlag, site.issued)
	} else {
		flags.set(kubelet.BootstrapFlag, "")
		flags.set(kubelet.KubeconfigFlag, site.tokenPath(join.Mode))
	}
	if token.IsForAKS() {
		flags.addLabels(kubelet.UnmanagedLabel)
	}
	flags.addLabels(join.Labels...)

	out, err := renderKubeletConfig(join, site, flags)
	if err != nil {
		return rendering{}, err
	}
	file, err := renderKubeconfig(join, site.tokenPath(join.Mode))
	out.files = append(out.files, file)
	return out, err
}

func renderKubeconfig(join *Join, path string) (rendered, error) {
	config := credential.NewKubeconfig(join.Cluster)
	config.User.Exec = join.Stanza
	if join.Mode == cluster.Impersonate {
		config.User.Impersonate = cluster.NodePrefix + join.Impersonates
		config.User.ImpersonateGroups = []string{cluster.NodeGroup}
	}
	body, err := kubeconfig.Marshal(config, "", path)
	return rendered{path: path, role: roleKubeconfig, content: append([]byte(header), body...), mode: 0o600, overwritesEdits: true}, err
}

// renderKubeletConfig writes a config where kubelet has none. One that is not setup's gets flags instead, which beat it.
func renderKubeletConfig(join *Join, site joinSite, flags flagList) (rendering, error) {
	var out rendering
	var main *kubelet.ConfigFile
	base := flags.base
	// kubeadm writes its own, and kubelet must not start before that.
	lacksConfig := base.Unknown == "" && !site.config.Exists && join.Mode != cluster.Kubeadm
	isKnown := true
	switch {
	case site.configIsRecorded || lacksConfig:
		file, text, err := renderOwnConfig(join, site, base)
		if err != nil {
			return rendering{}, err
		}
		out.files = []rendered{file}
		out.kubeletConfig = text
		main = &kubelet.ConfigFile{Path: file.path, Content: file.content}
		flags.set(kubelet.ConfigFlag, file.path)
	case site.config.Exists:
		main = &kubelet.ConfigFile{Path: site.configPath, Content: site.config.Content}
	default:
		// Only a running kubelet shows that it has no config at all.
		isKnown = base.PID != 0 && site.configPath == ""
	}
	config, err := base.EffectiveConfig(main, site.configDropIns)
	if err != nil {
		return rendering{}, err
	}

	out.warnings = flags.override(config, isKnown, join)
	if isKnown && config.ClientCAFile == "" {
		flags.set("client-ca-file", defaultPaths.ca)
	}
	config, err = base.With(flags.added...).EffectiveConfig(main, site.configDropIns)
	if err != nil {
		return rendering{}, err
	}
	if config.ClientCAFile == defaultPaths.ca {
		ca := append([]byte(header), join.clientCA()...)
		out.files = slices.Insert(out.files, 0,
			rendered{path: defaultPaths.ca, role: roleClientCA, content: ca, mode: 0o644, overwritesEdits: true})
	}
	if isKnown {
		out.config = &config
	}
	out.flags = flags.added
	return out, nil
}

func renderOwnConfig(join *Join, site joinSite, base kubelet.Kubelet) (file rendered, text string, err error) {
	start := join.KubeletConfig
	if start == "" {
		start = newKubeletConfig(base)
	}
	text, err = updateKubeletConfig(start, join, site.resolvConf)
	if err != nil {
		return rendered{}, "", err
	}
	content := []byte(text)
	if !document.IsJSON(content) {
		content = append([]byte(header), content...)
	}
	_, _, errOnDisk := parseKubeletConfig(site.configPath, site.config.Content)
	isDamaged := errOnDisk != nil
	return rendered{
		path:            site.configPath,
		role:            roleKubeletConfig,
		content:         content,
		mode:            0o644,
		keepsEdits:      !isDamaged || hasAdditions(content),
		overwritesEdits: isDamaged,
	}, text, nil
}

// matches reports whether the file that is there will do as it is. Its comments and layout do not count.
func (r rendered) matches(now state) bool {
	switch {
	case !now.Exists:
		return false
	case r.link != "" || now.Link != "":
		return r.link == now.Link
	case r.role == roleDropIn:
		return bytes.Equal(r.content, now.Content)
	case r.role == roleClientCA:
		return bytes.Equal(withoutSignature(r.content), withoutSignature(now.Content))
	}
	return sameDocument(r.content, now.Content)
}

func sameDocument(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	canonical := func(content []byte) []byte {
		object, repeatsKey, err := kubelet.ReadAsKubelet("", append([]byte{}, content...))
		if err != nil || repeatsKey {
			return nil
		}
		sorted, err := document.ToYAML(json.RawMessage(object))
		if err != nil {
			return nil
		}
		return sorted
	}
	first := canonical(a)
	return first != nil && bytes.Equal(first, canonical(b))
}
