package compat

import (
	"strings"

	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/login"
)

// authorityOf takes a cloud's name as kubelogin and azure.json spell it.
func authorityOf(cloud string) (string, error) {
	switch strings.ToLower(strings.TrimSpace(cloud)) {
	case "", "azurepubliccloud", "azurecloud":
		return login.PublicAuthority, nil
	case "azureusgovernment", "azureusgovernmentcloud":
		return login.GovernmentAuthority, nil
	case "azurechinacloud":
		return login.ChinaAuthority, nil
	}
	return "", input.Errorf("unknown cloud %q", cloud).WithFix("give AzurePublicCloud, AzureUSGovernmentCloud or AzureChinaCloud; for another, give --authority-host alone")
}
