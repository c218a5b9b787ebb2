package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/arclogin/arclogin/arc"
	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/advice"
	"github.com/arclogin/arclogin/internal/safetext"
)

// checkIdentity gets one real token, and reports how far that went. It returns the chain as it ends.
func (d Doctor) checkIdentity(ctx context.Context, c *chain) chain {
	who, client := d.Token, d.identityClient()
	ctx, cancel := context.WithTimeout(ctx, d.Token.Timeout.Value)
	defer cancel()

	source := identity.Source{Kind: identity.Entra}
	var token identity.Token
	var err error
	if who.Login.IsApplication() {
		source.Endpoint, source.Evidence = who.Login.AuthorityURL(), "the kubeconfig's exec stanza"
		token, err = who.Get(ctx, client)
	} else if source, err = who.Discover(ctx, client); err == nil {
		token, err = client.Token(ctx, source, who.Selector.Value, who.ServerID.Value)
	}

	// step passes a check, unless it is the one at which the attempt stopped.
	stoppedAt := stageOf(err)
	step := func(name string, kinds []identity.Kind, pass func() Check) {
		c.check(name, func() Check {
			switch {
			case name == stoppedAt:
				return identityFailure(err, name)
			case kinds != nil && !slices.Contains(kinds, source.Kind):
				return notNeeded("not needed for this source")
			}
			return pass()
		})
	}
	onlyArc, managed := []identity.Kind{identity.Arc}, []identity.Kind{identity.Arc, identity.VM}
	step("source", nil, func() Check {
		return passed(strings.Join(append([]string{source.String() + "\nfrom " + source.Evidence}, source.Looked...), "\n  "))
	})
	step("settings", managed, func() Check {
		if ignored := slices.Concat(source.Ignored, d.Overruled); len(ignored) > 0 {
			return warned(strings.Join(ignored, "\n"), "remove what is not meant, so that every way of starting arclogin agrees")
		}
		return passed("none is ignored or overridden")
	})
	step("enrolment", onlyArc, func() Check {
		if err == nil {
			return passed("the agent has an identity")
		}
		return passed("no sign that the agent is not enrolled; the checks below will tell")
	})
	step("agent", managed, func() Check { return passed(source.String() + " answers") })
	step("key", onlyArc, func() Check { return passed("readable as " + currentUser()) })
	step("token", nil, func() Check { return describeToken(token) })
	return *c
}

// stageOf names the check that err belongs to.
func stageOf(err error) string {
	failure, ok := errors.AsType[*identity.Error](err)
	switch {
	case err == nil:
		return ""
	case !ok, failure.Source.Kind == identity.Entra, failure.KeyRead:
		return "token"
	case failure.Reason == identity.NoSource, failure.Reason == identity.BadSetting:
		return "source"
	case failure.Reason == identity.NotEnrolled:
		return "enrolment"
	case failure.Reason == identity.KeyUnreadable, errors.Is(err, arc.ErrBadChallenge):
		return "key"
	case failure.Source.Kind == identity.VM && failure.Reason != identity.Unreachable && failure.Reason != identity.Unavailable:
		return "token"
	}
	return "agent"
}

func identityFailure(err error, stage string) Check {
	check := explained(err)
	if stage != "source" {
		check.Detail = err.Error() // the evidence has been shown
	}
	if stage == "key" {
		check.Detail += " (as " + currentUser() + ")"
	}
	return check
}

func describeToken(token identity.Token) Check {
	claims, err := safetext.ParseClaims(token.Value)
	if err != nil {
		return warned(err.Error(), explained(err).Remedy)
	}
	check := passed(claims.String())
	if _, clockWarning := advice.Life(token, time.Now()); clockWarning != "" {
		check = warned(check.Detail+"\n"+clockWarning, advice.ClockHint)
	}
	check.facts = Facts{ObjectID: claims.ObjectID, Tenant: claims.Tenant}
	return check
}

func currentUser() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return fmt.Sprint("uid ", os.Getuid())
}
