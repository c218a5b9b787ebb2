package invocation

import (
	"slices"
	"strings"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/program"
	"github.com/arclogin/arclogin/internal/safetext"
)

// Inherit takes from user's old login whatever t's flags leave open, and returns the old
// variables that are not about the identity. notify hears of each change that might surprise.
func (t *Token) Inherit(user *clientcmdv1.AuthInfo, notify func(string)) (Env, error) {
	if err := t.inheritAudience(user.AuthProvider); err != nil {
		return nil, err
	}
	if user.Exec == nil {
		return nil, nil
	}
	old, err := ParseStanza(user.Exec)
	replacesWhole := t.Source.Origin.Layer == Flag && t.ServerID.Origin.Layer == Flag
	if err != nil && replacesWhole {
		notify("took nothing from the old stanza, which cannot be read")
		return nil, nil
	}
	if err != nil {
		return nil, err
	}

	carried, err := t.optionsToCarry(old, notify)
	if err != nil {
		return nil, err
	}
	carried = slices.DeleteFunc(carried, isLeftOpen)
	ours := t.allOptions()
	for _, o := range carried {
		if _, err := ours.named(o.name).offer(o.text(), Origin{Layer: File, Name: o.origin.Name}); err != nil {
			return nil, err
		}
	}

	if dropped := droppedSettings(user.Exec, old, carried); len(dropped) > 0 {
		notify("dropped from the old stanza: " + strings.Join(dropped, ", "))
	}
	if old.Opaque || program.IsScript(user.Exec.Command) {
		t.warnOfDefaults(notify)
	}
	return Env(user.Exec.Env).Without(ours.variables()...), nil
}

// inheritAudience takes the audience of kubectl's old azure auth provider.
func (t *Token) inheritAudience(provider *clientcmdv1.AuthProviderConfig) error {
	const key = "apiserver-id"
	if provider == nil || provider.Config[key] == "" {
		return nil
	}
	_, err := t.Options().named("server-id").offer(provider.Config[key], Origin{Layer: File, Name: key})
	return err
}

// optionsToCarry decides whether the old login is kept or replaced, and returns the old options that still apply.
func (t *Token) optionsToCarry(old Stanza, notify func(string)) (Options, error) {
	ignoreVariables := old.allOptions().named("disable-environment-override")
	common := append(old.Options().without("verbose"), ignoreVariables)
	switch {
	case old.Login.isPersonal():
		notify("replaced the " + safetext.FirstWord(old.Login.method()) + " login with this machine's managed identity")
		return Options{common.named("server-id"), ignoreVariables}, nil

	case !old.Login.IsApplication() && old.Unsupported == nil:
		return common, nil

	case t.Source.Origin.Layer == Flag:
		notify("replaced the old login with this machine's managed identity, as --source asks")
		if old.Selector.Value.ClientID != "" {
			old.Selector = Setting[identity.Selector]{} // that was the application's ID
		}
		return common, nil

	case old.Unsupported != nil:
		return nil, badinput.Errorf("the old stanza cannot be carried over: %v", old.Unsupported).
			WithFix("correct it, or add --source auto to switch to this machine's managed identity")

	case t.Selector.Origin.Layer == Flag:
		return nil, badinput.Errorf("the old stanza signs in as an application, and the flags name a managed identity").
			WithFix("add --source auto to switch to it")
	}

	// The application's login is kept.
	t.clearSource()
	old.clearSource()
	old.Login.Method.Value = old.Login.method()
	if !old.Login.usesCertificate() {
		old.Login.Certificate = Setting[string]{} // it would win once the secret is in a variable
	}
	return append(common, old.Login.applicationOptions()...), nil
}

// clearSource resets the settings that an application's login has no use for.
func (t *Token) clearSource() {
	t.Source = Setting[identity.Kind]{Value: identity.Auto}
	t.VMEndpoint = Setting[string]{}
}

// isLeftOpen reports whether the old stanza made no choice for an option. That is never so for the client
// ID: a stanza that names none chose the system-assigned identity, whatever is in the operator's shell.
func isLeftOpen(o *option) bool {
	return o.name != "client-id" && (o.origin.Layer == Default || o.text() == "")
}

// droppedSettings names the arguments, fields and variables of the old stanza that were not carried over.
func droppedSettings(exec *clientcmdv1.ExecConfig, old Stanza, carried Options) []string {
	names := slices.Clone(old.given)
	if exec.InstallHint != "" {
		names = append(names, "installHint")
	}
	for _, name := range old.allOptions().variables() {
		if Env(exec.Env).Get(name) != "" {
			names = append(names, name)
		}
	}

	kept := map[string]bool{}
	if old.Login.method() == managed {
		kept[old.Login.Method.Origin.Name] = true // the default needs no flag
	}
	for _, o := range carried {
		if o.text() != "" {
			kept[o.origin.Name] = true
		}
		// Under kubelogin a variable has a flag's layer, and beats its flag.
		variableBeatFlag := o.origin.Layer == Flag && slices.Contains(o.variables, o.origin.Name)
		if !variableBeatFlag {
			kept[o.flag()] = true
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return kept[name] })
}

// warnOfDefaults is for an old command that may have chosen an audience or an identity inside itself.
func (t *Token) warnOfDefaults(notify func(string)) {
	if t.ServerID.Origin.Layer == Default {
		notify("the old stanza names no audience, so AKS's is used; if its command chose another, give --server-id")
	}
	if t.Selector.Value == (identity.Selector{}) && t.Selector.Origin.Layer != Flag {
		notify("the old stanza names no identity, so the system-assigned one is used; " +
			"if its command chose another, give --client-id")
	}
}
