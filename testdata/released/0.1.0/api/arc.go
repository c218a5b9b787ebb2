package arc

import "net/url"

const DefaultEndpoint = "http://localhost:40342/metadata/identity/oauth2/token"

var ErrBadChallenge error

func ParseEndpoint(value string) (*url.URL, error)

type Host struct {
	Binary, Config, KeyDir string

	_ func() // the private fields made it incomparable
}

func NewHost(getenv func(string) string) Host
func NewLinuxHost(root string, getenv func(string) string) Host
func (h Host) AssetTag() string
func (h Host) NeverEnrolled() bool
func (h Host) Settings() (Settings, error)
func (h Host) VetChallenge(header string) (string, error)

type Settings struct {
	Endpoint, Origin, APIVersion string
	Looked, Ignored              []string
}
