//go:build e2e && linux

package e2e

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/testhost"
)

func TestTooManyGroupsIsNo401(t *testing.T) {
	const audience = "api://edge"
	isolated(t, noKubelet, func(t *testing.T) {
		l := newLab(t, emulator.Options{})
		config := l.Exec("arclogin", "apiserver-config", "--server-id", audience)
		l.StartControlPlaneWith(config)
		var groups []string
		for i := range 201 {
			groups = append(groups, fmt.Sprint("group-", i))
		}
		few, many := emulator.Machine(emulator.ResourceGroup, "few", groups[:2]...), emulator.Machine(emulator.ResourceGroup, "many", groups...)

		l.Expect(l.enrol(few, audience).whoami(), few.ObjectID+` ["group-0","group-1","system:authenticated"]`)
		l.Expect(l.enrol(many, audience).whoami(), many.ObjectID+` ["system:authenticated"]`)

		// The control: with groups as a plain claim, the server refuses that token.
		plainClaim := regexp.MustCompile(`groups: \{expression.*`).ReplaceAllString(config, `groups: {claim: groups, prefix: ""}`)
		testhost.Write(t, "authentication.yaml", plainClaim)
		l.AwaitOutput(unauthorized, whoami("whoami.conf")...)
		l.AwaitLog("apiserver", "distributed claim")
	})
}
