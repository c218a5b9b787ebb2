package invocation

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
)

// The logins that a node can use.
const (
	managed          = "msi"
	servicePrincipal = "spn"
	workloadIdentity = "workloadidentity"
)

// Login is what kubelogin's flags add to a Token: chiefly an application to sign in as.
type Login struct {
	Method, Tenant, Cloud, Authority                    Setting[string]
	TokenFile, Certificate, CertificatePassword, Secret Setting[string]
	NoInstanceDiscovery, IgnoreVariables                Setting[bool]

	// These are only ever refused or warned about.
	popClaims, username, password Setting[string]
	pop, legacy, azureRM          Setting[bool]
}

// applicationOptions describe an spn or workloadidentity login.
func (l *Login) applicationOptions() Options {
	return Options{
		textOption(option{name: "login", shorthand: "l", variables: []string{"AAD_LOGIN_METHOD"}}, &l.Method),
		textOption(option{name: "tenant-id", shorthand: "t", variables: []string{"AZURE_TENANT_ID"}}, &l.Tenant),
		textOption(option{name: "environment", shorthand: "e"}, &l.Cloud),
		textOption(option{name: "authority-host", variables: []string{"AZURE_AUTHORITY_HOST"}, scheme: "https"}, &l.Authority),
		toggleOption(option{name: "disable-instance-discovery"}, &l.NoInstanceDiscovery),
		textOption(option{name: "federated-token-file", kind: path, variables: []string{"AZURE_FEDERATED_TOKEN_FILE"}}, &l.TokenFile),
		textOption(option{name: "client-certificate", aliases: []string{"client-certificate-file"}, kind: path, variables: []string{"AZURE_CLIENT_CERTIFICATE_PATH", "AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE"}}, &l.Certificate),
		textOption(option{name: "client-certificate-password", kind: secret, variables: []string{"AZURE_CLIENT_CERTIFICATE_PASSWORD", "AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE_PASSWORD"}}, &l.CertificatePassword),
		textOption(option{name: "client-secret", kind: secret, variables: []string{"AZURE_CLIENT_SECRET", "AAD_SERVICE_PRINCIPAL_CLIENT_SECRET"}}, &l.Secret),
	}
}

// options are the flags that only kubelogin has.
func (l *Login) options() Options {
	return slices.Concat(l.applicationOptions(), Options{
		toggleOption(option{name: "disable-environment-override"}, &l.IgnoreVariables),
		toggleOption(option{name: "use-azurerm-env-vars"}, &l.azureRM),
		toggleOption(option{name: "legacy"}, &l.legacy),
		toggleOption(option{name: "pop-enabled"}, &l.pop),
		textOption(option{name: "pop-claims"}, &l.popClaims),
		ignored(option{name: "cache-dir"}),
		ignored(option{name: "token-cache-dir"}),
		ignored(option{name: "logtostderr", kind: toggle}),
		// These belong to logins that are refused, which is the better error to give.
		textOption(option{name: "username", variables: []string{"AZURE_USERNAME", "AAD_USER_PRINCIPAL_NAME"}}, &l.username),
		textOption(option{name: "password", kind: secret, variables: []string{"AZURE_PASSWORD", "AAD_USER_PRINCIPAL_PASSWORD"}}, &l.password),
		ignored(option{name: "subscription", shorthand: "s"}),
		ignored(option{name: "login-hint"}),
		ignored(option{name: "redirect-url"}),
		ignored(option{name: "azure-pipelines-service-connection-id"}),
	})
}

// allOptions returns our options with kubelogin's variables added, and its own.
func (t *Token) allOptions() Options {
	ours := t.nativeOptions()
	clientID := ours.named("client-id")
	clientID.variables = append(clientID.variables, "AAD_SERVICE_PRINCIPAL_CLIENT_ID")
	ours.named("timeout").variables = []string{"AZURE_CLI_TIMEOUT"}
	return append(ours, t.Login.options()...)
}

func (t *Token) resolveAsKubelogin(env Env) (warnings []string, err error) {
	if warnings, err = t.allOptions().ApplyVariables(t.Login.visible(env.Get)); err != nil {
		return nil, err
	}
	more, err := t.checkLogin()
	return append(warnings, more...), cmp.Or(t.Check(), err)
}

// OnlyForGetToken describes the variables that are set and would give get-token
// another identity than the other commands, which do not read them.
func OnlyForGetToken(getenv func(string) string) (lines []string) {
	for _, name := range []string{"AAD_LOGIN_METHOD", "AAD_SERVICE_PRINCIPAL_CLIENT_ID"} {
		if value := getenv(name); value != "" && value != managed {
			lines = append(lines, name+" is ignored here, but get-token would use it")
		}
	}
	return lines
}

// visible returns getenv without kubelogin's variables, if the flags ask for that.
func (l *Login) visible(getenv func(string) string) func(string) string {
	return func(name string) string {
		if l.IgnoreVariables.Value && !strings.HasPrefix(name, "ARCLOGIN_") {
			return ""
		}
		return getenv(name)
	}
}

func (l *Login) method() string { return strings.ToLower(l.Method.Value) }

// IsApplication reports whether the login is to Entra, and not as the machine.
func (l *Login) IsApplication() bool {
	return l.method() == servicePrincipal || l.method() == workloadIdentity
}

// isPersonal reports whether the login is one of kubelogin's that no node can use. A mistyped one is not.
func (l *Login) isPersonal() bool {
	return slices.Contains([]string{"devicecode", "interactive", "ropc", "azurecli", "azd", "azurepipelines"}, l.method())
}

// checkLogin refuses whatever would have given another result under kubelogin.
func (t *Token) checkLogin() (warnings []string, err error) {
	l, options := &t.Login, t.allOptions()
	given := func(names ...string) string {
		for _, name := range names {
			if o := options.named(name); o.origin.Layer == Flag && o.text() != o.fallback {
				return name
			}
		}
		return ""
	}
	cloud, knownCloud := acr.CloudNamed(l.Cloud.Value)
	notForApplications := given("pop-enabled", "pop-claims", "legacy", "source", "object-id", "identity-resource-id")
	notForMachines := given("client-secret", "client-certificate", "federated-token-file", "username", "password")
	switch {
	case !l.IsApplication() && l.method() != managed && l.method() != "":
		err = Unknown("the login method %q is not supported", l.Method.Value, "set --login or AAD_LOGIN_METHOD to msi, spn or workloadidentity; people sign in with kubelogin")
	case !knownCloud:
		err = badinput.Errorf("unknown cloud %q", l.Cloud.Value).WithFix("give " + acr.CloudNames() + "; for another, give --authority-host alone")
	case l.azureRM.Value:
		err = badinput.Errorf("--use-azurerm-env-vars is not supported").WithFix("use the AZURE_* variables in place of ARM_*")
	case l.IsApplication() && notForApplications != "":
		err = badinput.Errorf("--%s is not supported with --login %s", notForApplications, l.method()).WithFix("remove it, or keep kubelogin for this stanza")
	case l.IsApplication() && l.Authority.Origin.Layer == Variable && l.Cloud.Origin.Layer == Flag && strings.TrimSuffix(l.Authority.Value, "/")+"/" != cloud.Authority:
		warnings, l.Authority = []string{"--environment and " + l.Authority.Origin.Name + " disagree: the flag wins"}, Setting[string]{}
	case l.method() == "" && notForMachines != "":
		err = badinput.Errorf("--%s is given without --login, and is not for a managed identity", notForMachines).WithFix("add --login spn or --login workloadidentity")
	case given("pop-enabled", "pop-claims") != "":
		warnings = []string{"a managed identity has no proof-of-possession token, so this is a bearer token"}
	}
	return warnings, err
}

// As in kubelogin a certificate beats a secret, unless the secret's layer is higher.
func (l *Login) usesCertificate() bool {
	return l.Certificate.Value != "" && l.Certificate.Origin.Layer >= l.Secret.Origin.Layer
}

// AuthorityURL returns where an application signs in.
func (l *Login) AuthorityURL() string {
	cloud, _ := acr.CloudNamed(l.Cloud.Value)
	return cmp.Or(l.Authority.Value, cloud.Authority)
}

func (t *Token) application(ctx context.Context) (app identity.Application, err error) {
	l := &t.Login
	needs := func(what string) error {
		return badinput.Errorf("--login %s needs %s", l.method(), what).WithFix("add it to the exec stanza's args or env")
	}
	app = identity.Application{ClientID: t.Selector.Value.ClientID, TenantID: l.Tenant.Value, Authority: l.AuthorityURL(), DisableInstanceDiscovery: l.NoInstanceDiscovery.Value}
	switch {
	case app.ClientID == "":
		err = needs("--client-id or AZURE_CLIENT_ID")
	case app.TenantID == "":
		err = needs("--tenant-id or AZURE_TENANT_ID")
	case l.method() == workloadIdentity && l.TokenFile.Value == "":
		err = needs("--federated-token-file or AZURE_FEDERATED_TOKEN_FILE")
	case l.method() == workloadIdentity:
		app.Assertion, err = readAssertion(ctx, l.TokenFile.Value)
	case l.usesCertificate():
		app.CertificatePassword = l.CertificatePassword.Value
		app.Certificate, err = safefile.ReadFile(ctx, l.Certificate.Value, safefile.MaxSize)
	case l.Secret.Value == "":
		err = needs("AZURE_CLIENT_SECRET or --client-certificate")
	default:
		app.Secret = l.Secret.Value
	}
	return app, err
}

func readAssertion(ctx context.Context, path string) (string, error) {
	data, err := safefile.ReadFile(ctx, path, safefile.MaxSize)
	text, errText := safefile.Text(path, data)
	if err = cmp.Or(err, errText); err == nil && !safetext.IsToken(strings.TrimSpace(text)) {
		err = badinput.Errorf("%s does not hold a token", safetext.Line(path)).WithFix("name the projected service account token's file")
	}
	return strings.TrimSpace(text), err
}
