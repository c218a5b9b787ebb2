package login

import (
	"context"
	"fmt"
	"time"

	"github.com/arclogin/arclogin/identity"
)

// The sign-in URLs of the three clouds.
const (
	PublicAuthority     = "https://login.microsoftonline.com/"
	GovernmentAuthority = "https://login.microsoftonline.us/"
	ChinaAuthority      = "https://login.chinacloudapi.cn/"
)

// ClockTolerance is how far clocks may differ before Entra and Kubernetes object.
const ClockTolerance = 5 * time.Minute

// Options says which identity to be.
type Options struct {
	identity.Preference
	identity.Selector
	Audience string
	Timeout  time.Duration
	Verbose  bool
	// SystemOnly means that the system-assigned identity was asked for, and is not just the default.
	SystemOnly bool
	// Overridden lists the variables that lost to a flag.
	Overridden []string
	// Application, if set, signs in instead of the managed identity.
	Application *identity.Application
}

// Token gets the identity's token.
func (o Options) Token(ctx context.Context, client identity.Client) (identity.Token, error) {
	if o.Application != nil {
		return client.ApplicationToken(ctx, *o.Application, o.Audience)
	}
	source, err := client.Discover(ctx, o.Preference)
	if err != nil {
		return identity.Token{}, err
	}
	return client.Token(ctx, source, o.Selector, o.Audience)
}

// Args returns the identity flags that give o, leaving out defaults.
func (o Options) Args() []string {
	var args []string
	add := func(flag, value, unset string) {
		if value != "" && value != unset {
			args = append(args, flag, value)
		}
	}
	add("--source", string(o.Kind), string(identity.Auto))
	if o.SystemOnly {
		args = append(args, "--client-id=")
	}
	add("--client-id", o.ClientID, "")
	add("--object-id", o.ObjectID, "")
	add("--identity-resource-id", o.ResourceID, "")
	if o.Kind != identity.Arc {
		add("--vm-endpoint", o.VMEndpoint, "")
	}
	add("--timeout", o.Timeout.String(), DefaultTimeout.String())
	return args
}

// Life returns how long a token that was just issued has left.
// If that shows this machine's clock to be wrong, clockWarning says so.
func Life(token identity.Token, now time.Time) (life time.Duration, clockWarning string) {
	life = token.ExpiresOn.Sub(now)
	clock := now.UTC().Format(time.RFC3339)
	switch {
	case life <= 0:
		return life, fmt.Sprintf("this machine's clock (%s) seems to be ahead: by it, a fresh token expired %s ago", clock, -life.Round(time.Second))
	case token.Lifetime > 0 && life > token.Lifetime+ClockTolerance:
		return token.Lifetime, fmt.Sprintf("this machine's clock (%s) seems to be about %s behind", clock, (life - token.Lifetime).Round(time.Minute))
	}
	return life, ""
}
