// Package advice turns an error into its exit code and what to do about it.
// The commands and doctor share it, so that they never disagree.
package advice

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/aks"
	"github.com/arclogin/arclogin/internal/apiserver"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/wire"
)

// Code is an exit code. It names the class of a failure, since client-go shows nothing else.
type Code int

// The numbers are a promise to users.
const (
	OK            Code = 0
	Other         Code = 1
	BadInput      Code = 2
	NoSource      Code = 3
	Unreachable   Code = 4
	KeyUnreadable Code = 5
	SourceRefused Code = 6
	Untrusted     Code = 7
	TokenRefused  Code = 8
)

// Advice is an error, explained.
type Advice struct {
	Code Code
	// Cause and Hint may have several lines.
	Cause, Hint string
}

// HintPrefix parts the two on stderr, where doctor reads them from an arclogin that it has run.
const HintPrefix = "\nhint: "

const slowHint = "raise --timeout if the uplink is slow (kubelet allows a pull 60s), and check the link and any proxy"

// For explains err to someone on the operating system goos.
func For(err error, goos string) Advice {
	a := Advice{Code: Other, Cause: err.Error(), Hint: "run it again with -v to see how far it got"}
	if errors.Is(err, wire.ErrSlow) {
		a.Code, a.Hint = Unreachable, slowHint
	}
	if failure, ok := errors.AsType[*identity.Error](err); ok {
		a.Code, a.Hint = forIdentity(failure, goos)
		if failure.Reason == identity.NoSource {
			a.Cause += "; looked at\n  " + strings.Join(failure.Source.Looked, "\n  ")
		} else if failure.Source.Evidence != "" {
			a.Cause += "; source chosen from " + failure.Source.Evidence
		}
	}
	if failure, ok := errors.AsType[*acr.Error](err); ok {
		a.Code, a.Hint = forRegistry(failure)
	}
	if failure, ok := errors.AsType[*aks.Error](err); ok {
		a.Code, a.Hint = forResourceManager(failure)
	}
	if bad, ok := errors.AsType[*badinput.Error](err); ok {
		if a.Hint = bad.Fix; a.Code == Other {
			a.Code = BadInput
		}
	}
	if errors.Is(err, safetext.ErrNotJWT) {
		a.Code, a.Hint = Untrusted, "Azure issues JWTs: check which program is answering, with -v"
	}
	if failure, ok := errors.AsType[*wire.Error](err); ok {
		switch failure.Problem {
		case wire.CertificateDates:
			a.Hint = ClockHint
		case wire.CertificateName:
			a.Hint = "another server is answering, and no CA will help: check the name, and where DNS, /etc/hosts or a proxy sends it"
		case wire.BadCertificate:
			a.Hint = "if a proxy inspects TLS or this is a private cloud, add its CA to this machine's trust store; a minimal image needs the ca-certificates package"
		}
	}
	if failure, ok := errors.AsType[*acr.BindingError](err); ok {
		a.Code, a.Hint = forBinding(failure)
	}
	if failure, ok := errors.AsType[*apiserver.Error](err); ok {
		a.Code, a.Hint = forAPIServer(failure)
	}
	if bad, ok := errors.AsType[*badinput.Error](err); ok && bad.Fix != "" && apiserver.ReasonOf(err) != 0 {
		a.Hint = bad.Fix // the caller knows a more exact remedy
	}
	return a
}

// ClockTolerance is how far clocks may differ before Entra and Kubernetes object.
const ClockTolerance = 5 * time.Minute

// ClockHint is the remedy for a wrong clock.
const ClockHint = "set this machine's clock and keep it set with NTP; a board without a clock battery boots in the past"

// Life returns how long a token that was just issued has left.
// If that shows this machine's clock to be wrong, clockWarning says so.
func Life(token identity.Token, now time.Time) (life time.Duration, clockWarning string) {
	life = token.ExpiresOn.Sub(now)
	clock := now.UTC().Format(time.RFC3339)
	switch {
	case life <= 0:
		return life, fmt.Sprintf("this machine's clock (%s) seems to be ahead: by it, a fresh token expired %s ago", clock, safetext.Span(-life))
	case token.Lifetime > 0 && life > token.Lifetime+ClockTolerance:
		return token.Lifetime, fmt.Sprintf("this machine's clock (%s) seems to be about %s behind", clock, safetext.Span((life - token.Lifetime).Round(time.Minute)))
	}
	return life, ""
}
