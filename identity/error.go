package identity

import "fmt"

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
