package advice

import (
	"errors"

	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/wire"
)

// forBinding treats the token proxy as a source of identity.
func forBinding(failure *acr.BindingError) (Code, string) {
	if cause, ok := errors.AsType[*wire.Error](failure); ok && cause.Problem == wire.CertificateDates {
		return Untrusted, ClockHint
	}
	switch failure.Reason {
	case acr.Unreachable:
		return Unreachable, "check --ib-apiserver-ip, which this machine must reach on port 443 without a proxy; " +
			"if it is only busy, try again later"
	case acr.Refused:
		return SourceRefused, "check that the identity has a binding to this cluster, and that the pod's service account " +
			"has the verb use-managed-identity on its client ID"
	}
	return Untrusted, "check --ib-sni-name and --ib-apiserver-ip, and that " + acr.BindingCAFile +
		" is the cluster's present CA"
}
