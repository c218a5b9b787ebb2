package cluster

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safetext"
)

// More versions take v1beta1 than v1, which came with 1.34.
const trust = `# For kube-apiserver's --authentication-config, from Kubernetes 1.30 on.
apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthenticationConfiguration
jwt:
- issuer:
    url: %q
    audiences: [%q]
`

const asObjectID = `  claimMappings:
    username: {claim: oid, prefix: ""}
    groups: {claim: groups, prefix: ""}
  userValidationRules:
  - expression: '!user.username.startsWith("system:") && !user.groups.exists(g, g.startsWith("system:"))'
    message: a token may not name one of Kubernetes' own users or groups
`

const asNode = `  # Whoever can enrol a machine in this resource group chooses a node's name, and gets that node's Secrets.
  claimValidationRules:
  - expression: '%s'
    message: not an Arc machine of the cluster's resource group
  claimMappings:
    username: {expression: '"` + NodePrefix + `" + claims.xms_mirid.split("/")[8].lowerAscii()'}
    groups: {expression: '["` + NodeGroup + `"]'}
    uid: {claim: oid}
`

// Authentication returns an AuthenticationConfiguration that trusts tokens like this one.
// As on AKS, the user is the object ID and the groups are the token's.
func Authentication(token safetext.Claims) (string, error) { return authentication(token, asObjectID) }

func authentication(token safetext.Claims, mapping string) (string, error) {
	if !strings.HasPrefix(token.Issuer, "https://") || !safetext.IsToken(token.Issuer) || !safetext.IsToken(token.Audience) {
		return "", badinput.Errorf("the token does not have an https:// issuer and one audience, but %q and %q", token.Issuer, token.Audience).
			WithFix("Entra's tokens do: check which program is answering, with -v")
	}
	return fmt.Sprintf(trust, token.Issuer, token.Audience) + mapping, nil
}

// Machine is an Arc machine, as its token names it.
type Machine struct {
	ResourceGroup string
	// NodeName is the Azure resource's name in lower case, which may differ from the host's.
	NodeName string
}

// NodeAuthentication returns an AuthenticationConfiguration under which each Arc machine
// in the resource group of this token's machine is the node of its own name.
func NodeAuthentication(token safetext.Claims) (config string, own Machine, err error) {
	if token.ResourceID == "" {
		return "", own, badinput.Errorf("the token has no resource ID (xms_mirid), so it cannot name a node").
			WithFix("Entra is reported to leave it out unless --server-id is a Microsoft service, such as https://management.azure.com; or drop --as-node and use 'arclogin rbac'")
	}
	part := strings.Split(token.ResourceID, "/")
	if len(part) != 9 || !strings.EqualFold(strings.Join([]string{part[0], part[1], part[3], part[5], part[6], part[7]}, "/"), "/subscriptions/resourcegroups/providers/Microsoft.HybridCompute/machines") {
		return "", own, badinput.Errorf("--as-node is for an Arc machine's own identity, and this token is for %s", token.ResourceID).
			WithFix("run it on an Arc machine in the nodes' resource group, with no user-assigned identity chosen")
	}
	own = Machine{ResourceGroup: part[4], NodeName: strings.ToLower(part[8])}
	rule := `has(claims.xms_mirid) && claims.xms_mirid.split("/").size() == 9 && claims.xms_mirid` + startsWithFold(strings.Join(part[:8], "/")+"/")
	config, err = authentication(token, fmt.Sprintf(asNode, strings.ReplaceAll(rule, "'", "''")))
	return config, own, err
}

// startsWithFold returns CEL calls that test for prefix in any letter case. A regular
// expression's (?i) would also take lookalikes, such as the Kelvin sign for a k.
func startsWithFold(prefix string) string {
	calls := ".lowerAscii()"
	prefix = strings.Map(func(r rune) rune {
		lower, upper := unicode.ToLower(r), unicode.ToUpper(r)
		if lower == upper || unicode.ToLower(upper) != lower || unicode.ToUpper(lower) != upper {
			return r
		}
		if call := fmt.Sprintf(`.replace("%c", "%c")`, upper, lower); r > unicode.MaxASCII && !strings.Contains(calls, call) {
			calls += call
		}
		return lower
	}, prefix)
	return calls + ".startsWith(" + strconv.Quote(prefix) + ")" // Go's escapes are also CEL's
}
