// Package identity picks a machine's source of Azure identity and gets a token from it.
//
// Call Client.Discover, then Client.Token. Both end with their context, which should
// have a deadline: a source that is not up yet is waited for.
package identity

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"sync"

	"github.com/arclogin/arclogin/arc"
	"github.com/arclogin/arclogin/internal/wire"
)

// Client reaches identity sources. Its zero value uses this machine and says nothing.
type Client struct {
	// Getenv is the environment. The default is os.Getenv.
	Getenv func(string) string
	// Host is where to look for the agent. The default is this machine.
	Host *arc.Host
	// Dial makes every connection. The default uses the real network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Trace is given a line for each step. No line holds a secret.
	Trace func(string)
	// Notify is given what a person should hear even without a trace, such as a long wait.
	// Both may be called from another goroutine, one at a time, until the call returns.
	Notify func(string)
}

func (c Client) withDefaults() Client {
	if c.Getenv == nil {
		c.Getenv = os.Getenv
	}
	if c.Host == nil {
		c.Host = new(arc.NewHost(c.Getenv))
	}
	if c.Dial == nil {
		c.Dial = wire.Dial
	}
	// Tries run side by side, and the callbacks need not expect that.
	var speaking sync.Mutex
	inTurn := func(say func(string)) func(string) {
		return func(line string) {
			if say != nil {
				speaking.Lock()
				defer speaking.Unlock()
				say(line)
			}
		}
	}
	c.Trace, c.Notify = inTurn(c.Trace), inTurn(c.Notify)
	return c
}

// Kind is a kind of identity source.
type Kind string

const (
	// Auto asks Discover to choose between Arc and VM.
	Auto Kind = "auto"
	// Arc is the Azure Arc agent.
	Arc Kind = "arc"
	// VM is the metadata service of an Azure virtual machine.
	VM Kind = "vm"
	// Entra is Microsoft Entra ID, for an Application. Discover never chooses it.
	Entra Kind = "entra"
)

// Source is a place to get tokens, and how it was chosen.
type Source struct {
	Kind Kind
	// Endpoint is the token URL.
	Endpoint string
	// APIVersion overrides the Arc api-version.
	APIVersion string
	// Evidence says why this source was chosen.
	Evidence string
	// Looked lists each place that was looked at and what it held.
	Looked []string
	// Ignored lists the settings that were found and not used, with the reason.
	Ignored []string
}

// String names the source as the subject of a sentence.
func (s Source) String() string {
	name := "Microsoft Entra"
	switch s.Kind {
	case Arc:
		name = "the Arc agent"
	case VM:
		name = "the VM metadata service"
	}
	return fmt.Sprintf("%s at %s", name, origin(s.Endpoint))
}

// origin returns the scheme and host of a URL.
func origin(endpoint string) string {
	if u, err := url.Parse(endpoint); err == nil {
		return u.Scheme + "://" + u.Host
	}
	return "an invalid address"
}

// Reason says why there is no token.
type Reason int

const (
	// BadSetting is a bad variable, settings file or argument.
	BadSetting Reason = iota + 1
	// NoSource means that the host is neither an Arc machine nor an Azure VM.
	NoSource
	// Unreachable means that the source gave no answer until the deadline.
	Unreachable
	// Unavailable means that the source was busy or failing until the deadline.
	Unavailable
	// KeyUnreadable means that the agent's challenge key is missing or forbidden.
	KeyUnreadable
	// NotEnrolled means that the agent was never connected to Azure.
	NotEnrolled
	// UnknownIdentity means that the source lacks the identity, or cannot tell which is meant.
	UnknownIdentity
	// Refused is any other refusal.
	Refused
	// WrongIdentity means that the token is not for the identity that was asked for.
	WrongIdentity
	// Untrusted is a reply that the real source would not send.
	Untrusted
)

// Error is how this package fails, unless the context was cancelled. Its text holds no secret.
type Error struct {
	Reason Reason
	// Source is as much of the source as was known.
	Source Source
	// KeyRead is set if the Arc agent's challenge had been answered.
	KeyRead bool
	// Err is the cause.
	Err error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// errorf returns an Error whose text has s as its subject.
func (s Source) errorf(reason Reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Source: s, Err: fmt.Errorf("%s %w", s, fmt.Errorf(format, args...))}
}
