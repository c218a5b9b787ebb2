package invocation

import (
	"slices"
	"strings"

	"github.com/arclogin/arclogin/internal/acr"
	"github.com/arclogin/arclogin/internal/badinput"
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
		textOption(option{
			name: "authority-host", scheme: "https", variables: []string{"AZURE_AUTHORITY_HOST"},
		}, &l.Authority),
		toggleOption(option{name: "disable-instance-discovery"}, &l.NoInstanceDiscovery),
		textOption(option{
			name: "federated-token-file", kind: path, variables: []string{"AZURE_FEDERATED_TOKEN_FILE"},
		}, &l.TokenFile),
		textOption(option{
			name: "client-certificate", aliases: []string{"client-certificate-file"}, kind: path,
			variables: []string{"AZURE_CLIENT_CERTIFICATE_PATH", "AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE"},
		}, &l.Certificate),
		textOption(option{
			name: "client-certificate-password", kind: secret,
			variables: []string{"AZURE_CLIENT_CERTIFICATE_PASSWORD", "AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE_PASSWORD"},
		}, &l.CertificatePassword),
		textOption(option{
			name: "client-secret", kind: secret,
			variables: []string{"AZURE_CLIENT_SECRET", "AAD_SERVICE_PRINCIPAL_CLIENT_SECRET"},
		}, &l.Secret),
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
		// These belong to logins that are refused. They are parsed so that the error names the login, not a flag.
		textOption(option{name: "username", variables: []string{"AZURE_USERNAME", "AAD_USER_PRINCIPAL_NAME"}}, &l.username),
		textOption(option{
			name: "password", kind: secret, variables: []string{"AZURE_PASSWORD", "AAD_USER_PRINCIPAL_PASSWORD"},
		}, &l.password),
		ignored(option{name: "subscription", shorthand: "s"}),
		ignored(option{name: "login-hint"}),
		ignored(option{name: "redirect-url"}),
		ignored(option{name: "azure-pipelines-service-connection-id"}),
	})
}

// addKubeloginVariables lets our options read the further variables that kubelogin has for them.
func addKubeloginVariables(ours Options) {
	clientID := ours.named("client-id")
	clientID.variables = append(clientID.variables, "AAD_SERVICE_PRINCIPAL_CLIENT_ID")
	ours.named("timeout").variables = []string{"AZURE_CLI_TIMEOUT"}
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
	personal := []string{"devicecode", "interactive", "ropc", "azurecli", "azd", "azurepipelines"}
	return slices.Contains(personal, l.method())
}

// checkLogin refuses whatever would have given another result under kubelogin.
func (t *Token) checkLogin(options Options) (warnings []string, err error) {
	l := &t.Login
	if !l.IsApplication() && l.method() != managed && l.method() != "" {
		return nil, Unknown("the login method %q is not supported", l.Method.Value,
			"set --login or AAD_LOGIN_METHOD to msi, spn or workloadidentity; people sign in with kubelogin")
	}
	cloud, known := acr.CloudNamed(l.Cloud.Value)
	if !known {
		return nil, badinput.Errorf("unknown cloud %q", l.Cloud.Value).
			WithFix("give " + acr.CloudNames() + "; for another, give --authority-host alone")
	}
	if l.azureRM.Value {
		return nil, badinput.Errorf("--use-azurerm-env-vars is not supported").
			WithFix("use the AZURE_* variables in place of ARM_*")
	}
	if l.IsApplication() {
		return t.checkApplicationLogin(options, cloud.Authority)
	}
	return t.checkManagedLogin(options)
}

// checkApplicationLogin also drops an authority from a variable, if --environment names another.
func (t *Token) checkApplicationLogin(options Options, cloudAuthority string) (warnings []string, err error) {
	l := &t.Login
	flag := options.firstGiven("pop-enabled", "pop-claims", "legacy", "source", "object-id", "identity-resource-id")
	if flag != "" {
		return nil, badinput.Errorf("%s is not supported with --login %s", flag, l.method()).
			WithFix("remove it, or keep kubelogin for this stanza")
	}
	flagOverVariable := l.Cloud.Origin.Layer == Flag && l.Authority.Origin.Layer == Variable
	if flagOverVariable && strings.TrimSuffix(l.Authority.Value, "/")+"/" != cloudAuthority {
		warnings = append(warnings, "--environment and "+l.Authority.Origin.Name+" disagree: the flag wins")
		l.Authority = Setting[string]{}
	}
	return warnings, nil
}

func (t *Token) checkManagedLogin(options Options) (warnings []string, err error) {
	flag := options.firstGiven("client-secret", "client-certificate", "federated-token-file", "username", "password")
	if flag != "" && t.Login.method() == "" {
		return nil, badinput.Errorf("%s is given without --login, and is not for a managed identity", flag).
			WithFix("add --login spn or --login workloadidentity")
	}
	if options.firstGiven("pop-enabled", "pop-claims") != "" {
		warnings = append(warnings, "a managed identity has no proof-of-possession token, so this is a bearer token")
	}
	return warnings, nil
}
