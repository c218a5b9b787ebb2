// Package login turns the identity flags into a token, and back into arguments.
package login

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/input"
	"github.com/arclogin/arclogin/internal/safetext"
)

const (
	// AKSServerID is the application that AKS API servers accept tokens for, in every cloud.
	AKSServerID = "6dae42f8-4368-4678-94ff-3960e28e3630"
	// DefaultTimeout leaves room within the minute that kubelet gives a credential provider.
	DefaultTimeout = 30 * time.Second
)

var selectors = []string{"client-id", "object-id", "identity-resource-id"}

// Flags are the identity flags of one command.
type Flags struct {
	set      *pflag.FlagSet
	options  Options
	serverID string
}

// AddFlags adds the identity flags to set.
func AddFlags(set *pflag.FlagSet) *Flags {
	f := &Flags{set: set, serverID: AKSServerID}
	o := &f.options
	set.StringVar((*string)(&o.Kind), "source", string(identity.Auto), "identity `source`: auto, arc or vm")
	set.StringVar(&o.ClientID, "client-id", "", "user-assigned identity, by client `ID`")
	set.StringVar(&o.ObjectID, "object-id", "", "user-assigned identity, by object `ID`")
	set.StringVar(&o.ResourceID, "identity-resource-id", "", "user-assigned identity, by resource `ID`")
	set.DurationVar(&o.Timeout, "timeout", DefaultTimeout, "deadline for the whole run")
	set.StringVar(&o.VMEndpoint, "vm-endpoint", "", "base `URL` of the VM metadata service")
	set.BoolVarP(&o.Verbose, "verbose", "v", false, "trace discovery and requests on stderr, without secrets")
	Bind(set, "source", "ARCLOGIN_SOURCE")
	Bind(set, "client-id", "AZURE_CLIENT_ID")
	Bind(set, "vm-endpoint", "ARCLOGIN_VM_ENDPOINT")
	return f
}

// WithServerID adds the flag that names the audience of a cluster token.
func (f *Flags) WithServerID() *Flags {
	f.set.StringVar(&f.serverID, "server-id", AKSServerID, "audience `ID` of the cluster token")
	return f
}

// Given reports whether any of the named flags was on the command line.
func (f *Flags) Given(names ...string) bool { return slices.ContainsFunc(names, f.set.Changed) }

// NamesIdentity reports whether a flag selects an identity.
func (f *Flags) NamesIdentity() bool { return f.Given(selectors...) }

// Inherit takes values, by flag name, from a file that the command was given.
// They yield to flags and beat variables, which are the shell's and not the node's.
func (f *Flags) Inherit(values map[string]string) error {
	for name, value := range values {
		if f.Given(name) || slices.Contains(selectors, name) && f.NamesIdentity() {
			continue
		}
		flag := f.set.Lookup(name)
		if err := flag.Value.Set(value); err != nil {
			return err
		}
		delete(flag.Annotations, variablesKey)
	}
	return nil
}

// ResolveForFile is Resolve for a command that writes the identity into a file. It says if that
// came from a variable, which in an image build may well name the builder's identity.
func (f *Flags) ResolveForFile(getenv func(string) string, warn func(string)) (Options, error) {
	o, err := f.Resolve(getenv, warn)
	if name, _ := FirstSet(f.set.Lookup("client-id"), getenv); name != "" && !f.NamesIdentity() && err == nil {
		warn("the client ID " + o.ClientID + " from " + name + " goes into the file; give --client-id= for the system-assigned identity")
	}
	return o, err
}

// Resolve applies the variables to the parsed flags and checks the result.
func (f *Flags) Resolve(getenv func(string) string, warn func(string)) (Options, error) {
	overridden, err := applyVariables(f.set, getenv)
	if err != nil {
		return Options{}, err
	}
	o := f.options
	o.Audience = strings.TrimRight(strings.TrimSuffix(strings.TrimSpace(f.serverID), "/.default"), "/")
	if o.Kind = identity.Kind(strings.ToLower(string(o.Kind))); o.Kind == "" {
		o.Kind = identity.Auto
	}
	if o.ClientID != "" && !f.Given("client-id") && f.NamesIdentity() && o.ObjectID+o.ResourceID != "" {
		overridden = append(overridden, "AZURE_CLIENT_ID is ignored, because a flag names the identity")
		o.ClientID = ""
	}
	o.Overridden = overridden
	for _, line := range overridden {
		warn(line)
	}

	o.SystemOnly = f.Given("client-id") && strings.TrimSpace(o.ClientID+o.ObjectID+o.ResourceID) == ""
	named := 0
	for _, id := range []*string{&o.ClientID, &o.ObjectID, &o.ResourceID} {
		if *id = strings.TrimSpace(*id); *id != "" {
			named++
		}
	}
	switch {
	case named > 1:
		return o, input.Errorf("the identity is named more than once").WithFix("give only one of --client-id, --object-id and --identity-resource-id")
	case o.Kind != identity.Auto && o.Kind != identity.Arc && o.Kind != identity.VM:
		return o, input.Errorf("unknown source %q", o.Kind).WithFix("set --source or ARCLOGIN_SOURCE to auto, arc or vm")
	case o.Timeout <= 0:
		return o, input.Errorf("the timeout must be more than zero").WithFix("give a duration such as --timeout 30s")
	case !safetext.IsToken(o.Audience):
		return o, input.Errorf("--server-id is empty or has spaces in it").WithFix("give the cluster's server application ID, or leave the flag out for AKS")
	}
	return o, nil
}
