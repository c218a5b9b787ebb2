package kubelet

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"strconv"
	"strings"

	k8sjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/document"
	"github.com/arclogin/arclogin/internal/safefile"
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
		object, _, err := ReadAsKubelet(path, nil)
		if err != nil {
			return config, err
		}
		if err := k8sjson.Unmarshal(object, &config); err != nil {
			return config, badinput.Errorf("%s has a value of the wrong kind%s", safetext.Line(path), document.MismatchedField(err)).WithFix("correct it")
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

// ReadAsKubelet returns a config file, or planned content for it, as JSON. kubelet forgives less
// than we do: a file that starts with a brace must be plain JSON, and any other plain YAML.
func ReadAsKubelet(path string, data []byte) (object []byte, repeatsKey bool, err error) {
	if data == nil {
		if data, err = safefile.ReadRegular(path, safefile.MaxSize); err != nil {
			return nil, false, err
		}
	}
	if object, err = document.ToJSON(path, data); err != nil {
		return nil, false, err
	}
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		err = json.Unmarshal(data, new(json.RawMessage))
	} else if _, err = yaml.YAMLToJSON(data); err == nil {
		_, errStrict := yaml.YAMLToJSONStrict(data)
		repeatsKey = errStrict != nil
	}
	if err != nil {
		return nil, false, badinput.Errorf("%s is saved in a form that kubelet cannot read", safetext.Line(path)).WithFix("save it as block YAML, or as JSON without comments or trailing commas")
	}
	return object, repeatsKey, nil
}
