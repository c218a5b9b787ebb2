package compat

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/login"
	"github.com/arclogin/arclogin/internal/safetext"
)

// The logins that a node can use.
const (
	managed          = "msi"
	servicePrincipal = "spn"
	workloadIdentity = "workloadidentity"
)

// role marks the flags that describe an application.
type role int

const (
	setting role = iota + 1
	secret
)

type foreignFlag struct {
	name, shorthand string
	isSwitch        bool
	role            role
	variables       []string
}

// kubeloginFlags are the flags of kubelogin's get-token that we do not have by our own right.
var kubeloginFlags = []foreignFlag{
	{name: "login", shorthand: "l", variables: []string{"AAD_LOGIN_METHOD"}},
	{name: "disable-environment-override", isSwitch: true},
	{name: "use-azurerm-env-vars", isSwitch: true},
	{name: "legacy", isSwitch: true},
	{name: "pop-enabled", isSwitch: true},
	{name: "pop-claims"},

	{name: "tenant-id", shorthand: "t", role: setting, variables: []string{"AZURE_TENANT_ID"}},
	{name: "environment", shorthand: "e", role: setting},
	{name: "authority-host", role: setting, variables: []string{"AZURE_AUTHORITY_HOST"}},
	{name: "disable-instance-discovery", isSwitch: true, role: setting},
	{name: "federated-token-file", role: setting, variables: []string{"AZURE_FEDERATED_TOKEN_FILE"}},
	{name: "client-certificate", role: setting, variables: []string{"AZURE_CLIENT_CERTIFICATE_PATH", "AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE"}},
	{name: "client-certificate-password", role: secret, variables: []string{"AZURE_CLIENT_CERTIFICATE_PASSWORD", "AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE_PASSWORD"}},
	{name: "client-secret", role: secret, variables: []string{"AZURE_CLIENT_SECRET", "AAD_SERVICE_PRINCIPAL_CLIENT_SECRET"}},

	// These have no effect.
	{name: "cache-dir"},
	{name: "token-cache-dir"},
	{name: "logtostderr", isSwitch: true},
	// These belong to logins that are refused, which is the better error to give.
	{name: "username", variables: []string{"AZURE_USERNAME", "AAD_USER_PRINCIPAL_NAME"}},
	{name: "password", variables: []string{"AZURE_PASSWORD", "AAD_USER_PRINCIPAL_PASSWORD"}},
	{name: "login-hint"},
	{name: "redirect-url"},
	{name: "azure-pipelines-service-connection-id"},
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

func addHidden(set *pflag.FlagSet, flags []foreignFlag) {
	for _, f := range flags {
		if f.isSwitch {
			set.BoolP(f.name, f.shorthand, false, "")
		} else {
			set.StringP(f.name, f.shorthand, "", "")
		}
		set.Lookup(f.name).Hidden = true
		login.Bind(set, f.name, f.variables...)
	}
}

// TokenFlags are the flags of get-token: ours, and kubelogin's, hidden.
type TokenFlags struct {
	set  *pflag.FlagSet
	ours *login.Flags
}

// AddTokenFlags adds them to set.
func AddTokenFlags(set *pflag.FlagSet) *TokenFlags {
	f := &TokenFlags{set: set, ours: login.AddFlags(set).WithServerID()}
	addHidden(set, kubeloginFlags)
	login.Bind(set, "client-id", "AAD_SERVICE_PRINCIPAL_CLIENT_ID")
	login.Bind(set, "timeout", "AZURE_CLI_TIMEOUT")
	return f
}

func (f *TokenFlags) value(name string) string { return f.set.Lookup(name).Value.String() }
func (f *TokenFlags) on(name string) bool      { return f.value(name) == "true" }
func (f *TokenFlags) method() string           { return strings.ToLower(strings.TrimSpace(f.value("login"))) }

// variables returns getenv without kubelogin's variables, if the flags ask for that.
func (f *TokenFlags) variables(getenv func(string) string) func(string) string {
	return func(name string) string {
		if f.on("disable-environment-override") && !strings.HasPrefix(name, "ARCLOGIN_") {
			return ""
		}
		return getenv(name)
	}
}

// Resolve applies the variables to the parsed flags and checks the result.
func (f *TokenFlags) Resolve(getenv func(string) string, warn func(string)) (login.Options, error) {
	options, err := f.ours.Resolve(f.variables(getenv), warn)
	if err != nil {
		return options, err
	}
	if err := f.check(warn); err != nil || !f.isApplication() {
		return options, err
	}
	options.Application, err = f.application(options.ClientID, warn)
	return options, err
}

func (f *TokenFlags) isApplication() bool {
	return f.method() == servicePrincipal || f.method() == workloadIdentity
}

// isPersonal reports whether the login is one that no node can use, such as devicecode.
func (f *TokenFlags) isPersonal() bool {
	return !f.isApplication() && f.method() != managed && f.method() != ""
}

// check refuses whatever would have given another result under kubelogin.
func (f *TokenFlags) check(warn func(string)) error {
	if f.isPersonal() {
		return input.Errorf("the login method %q is not supported", safetext.Excerpt(f.value("login"))).WithFix("set --login or AAD_LOGIN_METHOD to msi, spn or workloadidentity; people sign in with kubelogin")
	}
	if _, err := authorityOf(f.value("environment")); err != nil {
		return err
	}
	if f.on("use-azurerm-env-vars") {
		return input.Errorf("--use-azurerm-env-vars is not supported").WithFix("use the AZURE_* variables in place of ARM_*")
	}

	given := func(names ...string) string {
		at := slices.IndexFunc(names, func(name string) bool {
			return f.set.Changed(name) && f.value(name) != f.set.Lookup(name).DefValue
		})
		if at < 0 {
			return ""
		}
		return names[at]
	}
	if f.isApplication() {
		if name := given("pop-enabled", "pop-claims", "legacy", "source", "object-id", "identity-resource-id"); name != "" {
			return input.Errorf("--%s is not supported with --login %s", name, f.method()).WithFix("remove it, or keep kubelogin for this stanza")
		}
		return nil
	}
	if name := given("client-secret", "client-certificate", "federated-token-file", "username", "password"); name != "" && f.method() == "" {
		return input.Errorf("--%s is given without --login, and is not for a managed identity", name).WithFix("add --login spn or --login workloadidentity")
	}
	if given("pop-enabled", "pop-claims") != "" {
		warn("a managed identity has no proof-of-possession token, so this is a bearer token")
	}
	return nil
}
