package compat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
)

// azureConfig is what we use of the cloud provider's azure.json.
type azureConfig struct {
	managedIdentity                       bool
	userAssigned, clientID, secret, cloud string
}

func parseAzureConfig(name string, data []byte) (c azureConfig, err error) {
	file, err := parseLoose(name, data)
	if err != nil {
		return c, err
	}
	c = azureConfig{
		managedIdentity: file.boolean("useManagedIdentityExtension"),
		userAssigned:    strings.TrimSpace(file.text("userAssignedIdentityID")),
		clientID:        strings.TrimSpace(file.text("aadClientId")),
		secret:          file.text("aadClientSecret"),
		cloud:           strings.TrimSpace(file.text("cloud")),
	}
	if _, err := authorityOf(c.cloud); err != nil && !c.isCustomCloud() {
		file.reject("cloud", "AzurePublicCloud, AzureUSGovernmentCloud, AzureChinaCloud or AzureStackCloud")
	}
	return c, file.err
}

func (c azureConfig) isCustomCloud() bool { return strings.EqualFold(c.cloud, "AzureStackCloud") }

// identity returns values for our identity flags.
func (c azureConfig) identity() map[string]string {
	if strings.Contains(strings.ToLower(c.userAssigned), "/subscriptions/") {
		return map[string]string{"client-id": "", "identity-resource-id": c.userAssigned}
	}
	return map[string]string{"client-id": c.userAssigned}
}

// endpoints returns the sign-in URL of the cloud, if it names one, and a custom cloud's registry suffix.
func (c azureConfig) endpoints(getenv func(string) string) (authority string, suffixes []string, err error) {
	if c.cloud == "" {
		return "", nil, nil
	}
	if !c.isCustomCloud() {
		authority, err = authorityOf(c.cloud)
		return authority, nil, err
	}
	path := getenv("AZURE_ENVIRONMENT_FILEPATH")
	if path == "" {
		return "", nil, input.Errorf("the cloud is AzureStackCloud, and AZURE_ENVIRONMENT_FILEPATH is not set").WithFix("set it in the provider's env to the file that describes the cloud")
	}
	data, err := input.ReadRegularFile(path)
	if err != nil {
		return "", nil, err
	}
	file, err := parseLoose(path, data)
	if err != nil {
		return "", nil, err
	}
	return file.text("activeDirectoryEndpoint"), strings.Fields(file.text("containerRegistryDNSSuffix")), file.err
}

// looseFile is a flat object whose keys may be in any case. err is its first bad value.
type looseFile struct {
	name, source string
	values       map[string]json.RawMessage
	err          error
}

func parseLoose(name string, data []byte) (*looseFile, error) {
	object, err := input.ToJSON(name, data)
	if err != nil {
		return nil, err
	}
	file := &looseFile{name: safetext.Line(name), source: input.Text(data)}
	return file, json.Unmarshal(object, &file.values)
}

func (f *looseFile) value(key string) (found json.RawMessage) {
	for name, value := range f.values {
		if !strings.EqualFold(name, key) {
			continue
		}
		if found != nil && string(found) != string(value) {
			f.reject(key, "given once")
		}
		found = value
	}
	return found
}

func (f *looseFile) text(key string) (text string) {
	// A bare number is refused: YAML would already have changed one such as 0123.
	if value := f.value(key); value != nil && json.Unmarshal(value, &text) != nil {
		f.reject(key, "text in quotes")
	}
	return text
}

func (f *looseFile) boolean(key string) bool {
	word := strings.ToLower(strings.Trim(string(f.value(key)), `" `))
	on, err := strconv.ParseBool(word)
	if err != nil && word != "" && word != "null" {
		f.reject(key, "true or false")
	}
	return on
}

func (f *looseFile) reject(key, want string) {
	where := f.name
	spaced := strings.NewReplacer(`"`, " ", "'", " ", "{", " ", ",", " ", ":", " : ").Replace(strings.ToLower(f.source))
	for number, line := range strings.Split(spaced, "\n") {
		if strings.Contains(" "+strings.Join(strings.Fields(line), " "), " "+strings.ToLower(key)+" :") {
			where = fmt.Sprintf("%s:%d", f.name, number+1)
		}
	}
	f.err = cmp.Or(f.err, error(input.Errorf("%s has a bad value for %s", where, key).WithFix("it must be "+want)))
}
