package wire

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"

	"github.com/arclogin/arclogin/internal/safetext"
)

// Problem is why a request has no usable reply.
type Problem int

// Only the first three are worth another try.
const (
	NoConnection Problem = iota + 1
	Dropped
	Slow
	BadReply
	BadCertificate
	CertificateDates
	CertificateName
)

// Error is a Problem in words that complete a sentence starting with the server's name.
type Error struct {
	Problem Problem
	text    string
}

func (e *Error) Error() string { return e.text }

// Retryable reports whether another try may go better.
func (e *Error) Retryable() bool { return e.Problem <= Slow }

// ErrSlow is a server that took the connection, and had not answered when the deadline came.
var ErrSlow = &Error{Problem: Slow, text: "is running, but did not answer in time"}

// classify turns an error of net/http into a Problem.
func classify(ctx context.Context, err error, secrets []string) *Error {
	if ctx.Err() != nil {
		return ErrSlow
	}
	if fromProxy, ok := errors.AsType[*Error](err); ok {
		return fromProxy
	}
	words := safetext.Excerpt(err.Error(), secrets...)
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		const text = "has a certificate that is expired or not yet valid by this machine's clock: "
		return &Error{Problem: CertificateDates, text: text + safetext.Line(invalid.Detail)}
	}
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		names := safetext.Excerpt(wrong.Error())
		return &Error{Problem: CertificateName, text: "has a certificate for another name: " + names}
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &Error{Problem: BadCertificate, text: "has a certificate that is not trusted: " + words}
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "dial" || op.Op == "proxyconnect") {
		return &Error{Problem: NoConnection, text: "is unreachable: " + words}
	}
	return &Error{Problem: Dropped, text: "broke off the connection: " + words}
}
