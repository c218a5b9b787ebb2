package node

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	k8sjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/arclogin/arclogin/internal/cluster"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Config is what we use of kubelet's configuration.
type Config struct {
	RotateCertificates bool            `json:"rotateCertificates"`
	FeatureGates       map[string]bool `json:"featureGates"`
	ClusterDNS         []string        `json:"clusterDNS"`
	TLSCertFile        string          `json:"tlsCertFile"`
	TLSKeyFile         string          `json:"tlsPrivateKeyFile"`
	Authentication     struct {
		X509 struct {
			ClientCAFile string `json:"clientCAFile"`
		} `json:"x509"`
	} `json:"authentication"`
}

// Config reads k's config file and its drop-ins, and applies the flags that beat them.
func (m Machine) Config(k Kubelet) (Config, error) {
	config := Config{FeatureGates: map[string]bool{}}
	var files []string
	if path := k.File(ConfigFlag); path != "" {
		files = []string{m.Root + path}
	}
	if dir := k.File("config-dir"); dir != "" {
		dropIns, _ := filepath.Glob(m.Root + dir + "/*.conf")
		files = append(files, dropIns...)
	}
	for _, path := range files {
		object, _, err := readAsKubelet(path, nil)
		if err != nil {
			return config, err
		}
		if err := k8sjson.Unmarshal(object, &config); err != nil {
			return config, input.Errorf("%s has a value of the wrong kind%s", safetext.Line(path), input.MismatchedField(err)).WithFix("correct it")
		}
	}
	if on, err := strconv.ParseBool(k.Flag("rotate-certificates")); err == nil {
		config.RotateCertificates = on
	}
	for gate := range strings.SplitSeq(strings.Join(k.flags("feature-gates"), ","), ",") {
		if name, value, ok := strings.Cut(gate, "="); ok && config.FeatureGates != nil {
			config.FeatureGates[strings.TrimSpace(name)], _ = strconv.ParseBool(strings.TrimSpace(value))
		}
	}
	return config, nil
}

// readAsKubelet returns a config file, or planned content for it, as JSON. kubelet forgives less
// than we do: a file that starts with a brace must be plain JSON, and any other plain YAML.
func readAsKubelet(path string, data []byte) (object []byte, repeatsKey bool, err error) {
	if data == nil {
		if data, err = input.ReadRegular(path, input.MaxSize); err != nil {
			return nil, false, err
		}
	}
	if object, err = input.ToJSON(path, data); err != nil {
		return nil, false, err
	}
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		err = json.Unmarshal(data, new(json.RawMessage))
	} else if _, err = yaml.YAMLToJSON(data); err == nil {
		_, errStrict := yaml.YAMLToJSONStrict(data)
		repeatsKey = errStrict != nil
	}
	if err != nil {
		return nil, false, input.Errorf("%s is saved in a form that kubelet cannot read", safetext.Line(path)).WithFix("save it as block YAML, or as JSON without comments or trailing commas")
	}
	return object, repeatsKey, nil
}

// planConfig writes a config where kubelet has none. One that is not ours gets flags instead, which beat it.
func (s *Setup) planConfig(p *Plan, k *missingFlags, now Kubelet, ca []byte) error {
	rotate := s.Join.UsesCertificate() // otherwise kubelet would use the token only to ask for a certificate
	wantFlags := func(rotation, dns bool) {
		if rotation {
			k.want("rotate-certificates", strconv.FormatBool(rotate))
		}
		if dns && s.ClusterDNS != nil {
			k.want("cluster-dns", strings.Join(s.ClusterDNS, ","))
		}
	}
	if s.ClusterDNS == nil && now.Flag("cluster-dns") != k.Flag("cluster-dns") {
		s.ClusterDNS = strings.Split(now.Flag("cluster-dns"), ",")
	}
	// kubeadm writes its own, and kubelet must not start before that.
	if k.Program == "" || s.Join == cluster.Kubeadm {
		wantFlags(true, true)
		return nil
	}

	path := cmp.Or(k.Flag(ConfigFlag), now.Flag(ConfigFlag), at.config)
	if k.Flag(ConfigFlag)+now.Flag(ConfigFlag) == "" && s.exists(path) {
		path = at.otherConfig // kubelet does not use that one, and may not be meant to
	}
	k.want(ConfigFlag, path)
	file, _ := input.ReadRegular(s.Root+path, input.MaxSize)
	earlier, err := s.Config(Kubelet{Args: append(slices.Clone(k.Args), "--config="+path)})
	if _, _, ours := unstamp(file); !ours && !errors.Is(err, fs.ErrNotExist) {
		wantFlags(earlier.RotateCertificates != rotate, true)
		return err
	}
	if s.ClusterDNS == nil {
		s.ClusterDNS = earlier.ClusterDNS
	}
	wantFlags(k.Flag("rotate-certificates") != "", k.Flag("cluster-dns") != "")

	body := "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n" +
		"authentication: {anonymous: {enabled: false}, webhook: {enabled: true}, x509: {clientCAFile: " + at.ca + "}}\n" +
		"authorization: {mode: Webhook}\nreadOnlyPort: 0\nrotateCertificates: " + strconv.FormatBool(rotate) + "\n"
	// kubeadm's choice, unless kubelet has been running on flags alone with the other default.
	if k.Flag(ConfigFlag) != "" || len(k.Args) == 0 {
		body += "cgroupDriver: systemd\n"
	}
	// A pod cannot reach systemd-resolved's stub on the host's loopback.
	if target, _ := os.Readlink(s.Root + "/etc/resolv.conf"); strings.HasSuffix(target, "/stub-resolv.conf") {
		body += "resolvConf: /run/systemd/resolve/resolv.conf\n"
	}
	if s.ClusterDNS != nil {
		body += "clusterDomain: cluster.local\nclusterDNS: [\"" + strings.Join(s.ClusterDNS, `", "`) + "\"]\n"
	} else if k.Flag("cluster-dns") == "" {
		p.Then("Pods get no cluster DNS. For that, run setup again with --cluster-dns and the address that this shows", "kubectl", "get", "service", "-n", "kube-system", "kube-dns")
	}
	return cmp.Or(p.writeAll(at.ca, 0o644, ca), p.writeAll(path, 0o644, []byte(body)))
}
