package compat

import (
	"cmp"
	"strings"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
)

func (f *TokenFlags) application(clientID string, warn func(string)) (*identity.Application, error) {
	needs := func(what string) error {
		return input.Errorf("--login %s needs %s", f.method(), what).WithFix("add it to the exec stanza's args or env")
	}
	app := &identity.Application{
		ClientID: clientID, TenantID: strings.TrimSpace(f.value("tenant-id")),
		DisableInstanceDiscovery: f.on("disable-instance-discovery"),
	}
	cloud, _ := authorityOf(f.value("environment")) // check has seen to the error
	app.Authority = cmp.Or(strings.TrimSpace(f.value("authority-host")), cloud)
	if f.set.Changed("environment") && !f.set.Changed("authority-host") && strings.TrimSuffix(app.Authority, "/")+"/" != cloud {
		warn("--environment and AZURE_AUTHORITY_HOST disagree: the flag wins")
		app.Authority = cloud
	}

	// As in kubelogin a certificate beats a secret, but as everywhere here a flag beats a variable.
	useCertificate := f.value("client-certificate") != "" && (f.set.Changed("client-certificate") || !f.set.Changed("client-secret"))
	var err error
	switch {
	case app.ClientID == "":
		err = needs("--client-id or AZURE_CLIENT_ID")
	case app.TenantID == "":
		err = needs("--tenant-id or AZURE_TENANT_ID")
	case f.method() == workloadIdentity && f.value("federated-token-file") == "":
		err = needs("--federated-token-file or AZURE_FEDERATED_TOKEN_FILE")
	case f.method() == workloadIdentity:
		app.Assertion, err = readAssertion(f.value("federated-token-file"))
	case useCertificate:
		app.CertificatePassword = f.value("client-certificate-password")
		app.Certificate, err = input.ReadFile(f.value("client-certificate"))
	case f.value("client-secret") == "":
		err = needs("AZURE_CLIENT_SECRET or --client-certificate")
	default:
		app.Secret = f.value("client-secret")
	}
	return app, err
}

func readAssertion(path string) (string, error) {
	data, err := input.ReadFile(path)
	assertion := strings.TrimSpace(input.Text(data))
	if err == nil && !safetext.IsToken(assertion) {
		err = input.Errorf("%s does not hold a token", safetext.Line(path)).WithFix("name the projected service account token's file")
	}
	return assertion, err
}
