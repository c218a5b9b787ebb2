package acr

import (
	"strings"
)

// Cloud is one of Azure's clouds.
type Cloud struct {
	// Names are as kubelogin and azure.json spell them, the usual one first.
	Names []string
	// Suffix ends its registries' names, and Authority is its sign-in URL.
	Suffix, Authority string
}

// clouds has the public cloud first.
var clouds = []Cloud{
	{
		Names:     []string{"AzurePublicCloud", "AzurePublic", "AzureCloud", ""},
		Suffix:    "azurecr.io",
		Authority: "https://login.microsoftonline.com/",
	},
	{
		Names:     []string{"AzureChinaCloud"},
		Suffix:    "azurecr.cn",
		Authority: "https://login.chinacloudapi.cn/",
	},
	{
		Names:     []string{"AzureUSGovernmentCloud", "AzureUSGovernment"},
		Suffix:    "azurecr.us",
		Authority: "https://login.microsoftonline.us/",
	},
	// The German cloud has closed, but provider configs still list its suffix.
	{Suffix: "azurecr.de", Authority: "https://login.microsoftonline.com/"},
}

// CloudNamed finds a cloud by a name in any letter case.
func CloudNamed(name string) (Cloud, bool) {
	for _, cloud := range clouds {
		for _, known := range cloud.Names {
			if strings.EqualFold(known, name) {
				return cloud, true
			}
		}
	}
	return Cloud{}, false
}

// CloudNames lists the clouds for a hint.
func CloudNames() string {
	var names []string
	for _, cloud := range clouds {
		if len(cloud.Names) > 0 {
			names = append(names, cloud.Names[0])
		}
	}
	return "one of " + strings.Join(names, ", ")
}

// cloudOf returns the cloud of a login server. One with a private suffix gets the public cloud.
func cloudOf(server string) Cloud {
	for _, cloud := range clouds {
		if strings.HasSuffix(server, "."+cloud.Suffix) {
			return cloud
		}
	}
	return clouds[0]
}
