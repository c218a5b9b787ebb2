package compat

import (
	"strings"

	"github.com/arclogin/arclogin/internal/input"
)

// The sign-in URLs of the three clouds.
const (
	publicAuthority     = "https://login.microsoftonline.com/"
	governmentAuthority = "https://login.microsoftonline.us/"
	chinaAuthority      = "https://login.chinacloudapi.cn/"
)

// authorityOf takes a cloud's name as kubelogin and azure.json spell it.
func authorityOf(cloud string) (string, error) {
	switch strings.ToLower(strings.TrimSpace(cloud)) {
	case "", "azurepubliccloud", "azurecloud":
		return publicAuthority, nil
	case "azureusgovernment", "azureusgovernmentcloud":
		return governmentAuthority, nil
	case "azurechinacloud":
		return chinaAuthority, nil
	}
	return "", input.Errorf("unknown cloud %q", cloud).WithFix("give AzurePublicCloud, AzureUSGovernmentCloud or AzureChinaCloud; for another, give --authority-host alone")
}
