package identity

import (
	"context"
	"net"
	"time"

	"github.com/arclogin/arclogin/arc"
)

type Application struct {
	Authority                string
	TenantID, ClientID       string
	Assertion                string
	Certificate              []byte
	CertificatePassword      string
	Secret                   string
	DisableInstanceDiscovery bool
}

type Client struct {
	Getenv func(string) string
	Host   *arc.Host
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
	Trace  func(string)
	Notify func(string)
}

func (c Client) ApplicationToken(ctx context.Context, app Application, audience string) (Token, error)
func (c Client) Discover(ctx context.Context, prefer Preference) (Source, error)
func (c Client) Token(ctx context.Context, source Source, selector Selector, audience string) (Token, error)

type Error struct {
	Reason  Reason
	Source  Source
	KeyRead bool
	Err     error
}

func (e *Error) Error() string
func (e *Error) Unwrap() error

type Kind string

const (
	Auto  Kind = "auto"
	Arc   Kind = "arc"
	VM    Kind = "vm"
	Entra Kind = "entra"
)

type Preference struct {
	Kind       Kind
	VMEndpoint string
}

type Reason int

const (
	BadSetting Reason = iota + 1
	NoSource
	Unreachable
	Unavailable
	KeyUnreadable
	NotEnrolled
	UnknownIdentity
	Refused
	WrongIdentity
	Untrusted
)

type Selector struct {
	ClientID, ObjectID, ResourceID string
}

type Source struct {
	Kind       Kind
	Endpoint   string
	APIVersion string
	Evidence   string
	Looked     []string
	Ignored    []string
}

func (s Source) String() string

type Token struct {
	Value     string
	ExpiresOn time.Time
	Lifetime  time.Duration
}
