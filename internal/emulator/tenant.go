package emulator

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Where the tenant's machines are. Azure keeps the letter case that a name was created with.
const (
	SubscriptionID = "5ab5c419-0000-4000-8000-000000000001"
	ResourceGroup  = "Edge-Site"
	// NodesGroup is the object ID of the Entra group that both managed identities are in.
	NodesGroup = "44444444-0000-4000-8000-0000000000aa"
)

// Identity is a principal of the tenant. The object ID tells one from another.
type Identity struct {
	ObjectID, ClientID, ResourceID string
	Groups, Roles                  []string
}

// The tenant's principals.
var (
	SystemIdentity = Identity{
		ObjectID:   "11111111-0000-4000-8000-0000000000aa",
		ClientID:   "11111111-0000-4000-8000-0000000000cc",
		ResourceID: machineID(ResourceGroup, "Edge-01"),
		Groups:     []string{NodesGroup},
	}
	UserIdentity = Identity{
		ObjectID:   "22222222-0000-4000-8000-0000000000aa",
		ClientID:   "22222222-0000-4000-8000-0000000000cc",
		ResourceID: "/subscriptions/0/resourceGroups/edge/providers/Microsoft.ManagedIdentity/userAssignedIdentities/nodes",
		Groups:     []string{NodesGroup},
		Roles:      []string{"Node.Join"},
	}
	Application = Identity{
		ObjectID: "33333333-0000-4000-8000-0000000000aa",
		ClientID: "33333333-0000-4000-8000-0000000000cc",
	}
)

// Machine returns the identity of another Arc machine, for ServeAgentOf. Its IDs follow from its names.
func Machine(resourceGroup, name string, groups ...string) Identity {
	resourceID := machineID(resourceGroup, name)
	sum := sha256.Sum256([]byte(resourceID))
	stem := fmt.Sprintf("%x-0000-4000-8000-0000000000", sum[:4])
	return Identity{ObjectID: stem + "aa", ClientID: stem + "cc", ResourceID: resourceID, Groups: groups}
}

func machineID(resourceGroup, name string) string {
	return "/subscriptions/" + SubscriptionID + "/resourcegroups/" + resourceGroup + "/providers/Microsoft.HybridCompute/machines/" + name
}

// selectors are the query parameters that can name the user-assigned identity.
func selectors() map[string]string {
	return map[string]string{"client_id": UserIdentity.ClientID, "object_id": UserIdentity.ObjectID, "msi_res_id": UserIdentity.ResourceID}
}

// selected returns the identity that a query asks for, and the parameter that named it.
// The machine's own identity cannot be named.
func selected(machine Identity, query url.Values) (who Identity, parameter string, known bool) {
	for parameter, id := range selectors() {
		if query.Has(parameter) {
			return UserIdentity, parameter, strings.EqualFold(query.Get(parameter), id)
		}
	}
	return machine, "", true
}

// unknownParameter returns a parameter that no token request should have, or "". The real
// services are laxer, and act on some: bypass_cache costs an offline machine its cached token.
func unknownParameter(query url.Values) string {
	for name := range query {
		if selectors()[name] == "" && !slices.Contains([]string{"api-version", "resource"}, name) {
			return name
		}
	}
	return ""
}
