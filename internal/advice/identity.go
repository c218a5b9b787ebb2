package advice

import (
	"errors"
	"io/fs"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/wire"
)

func forIdentity(failure *identity.Error, goos string) (Code, string) {
	const (
		selectors = "--client-id (or AZURE_CLIENT_ID), --object-id or --identity-resource-id"
		audience  = "check the audience (--server-id, or --registry-audience for a pull)"
		later     = "try again later, or raise --timeout"
	)
	p := platformOf(goos)
	if goos == "linux" && failure.Source.Kind == identity.Arc {
		p = p.adaptedTo(observeContainer())
	}

	source := failure.Source.Kind
	switch failure.Reason {
	case identity.NoSource:
		return NoSource, "install the Azure Arc agent and run 'azcmagent connect'; " +
			"in a container, use the host's network and mount the agent's key directory; " +
			"to skip discovery, give --source arc or --source vm"
	case identity.Unreachable:
		if errors.Is(failure, wire.ErrSlow) {
			return Unreachable, hints{
				identity.Arc: "raise --timeout if the uplink is slow, and test it with 'azcmagent check'; " +
					"restart it if it is stuck: " + p.restartAgent,
				identity.VM:    later,
				identity.Entra: slowHint,
			}[source]
		}
		return Unreachable, hints{
			identity.Arc: p.startAgent,
			identity.VM: p.reachVM + "; on the host, check that no firewall blocks it, " +
				"or give --source arc if this VM runs Arc",
			identity.Entra: "check DNS, the firewall and HTTPS_PROXY",
		}[source]
	case identity.Unavailable:
		if source != identity.Arc {
			return Unreachable, later
		}
		return Unreachable, "check that 'azcmagent show' says Connected, and read " + p.agentLog +
			"; a machine that is not enrolled needs 'azcmagent connect'"
	case identity.KeyUnreadable:
		if errors.Is(failure, fs.ErrPermission) {
			return KeyUnreadable, p.readKeys
		}
		return KeyUnreadable, p.mountKeys
	case identity.NotEnrolled:
		return SourceRefused, "enrol this machine with 'azcmagent connect'"
	case identity.UnknownIdentity:
		return SourceRefused, "name an identity that is assigned to this machine with " + selectors +
			"; the system-assigned identity takes none of them"
	case identity.Refused:
		return SourceRefused, hints{
			identity.Arc: audience + " and 'azcmagent show'; " +
				"after 45 days offline a machine may need 'azcmagent disconnect' and 'azcmagent connect'",
			identity.VM: audience + ", and that the VM has a managed identity (--client-id picks one)",
			identity.Entra: "check the tenant, the client ID and the secret, certificate or federated credential; " +
				"look up the AADSTS code for details",
		}[source]
	case identity.WrongIdentity:
		return Untrusted, hints{
			identity.Arc: "upgrade the Arc agent, or drop " + selectors + " to use the system-assigned identity",
			identity.VM:  "check --vm-endpoint",
		}[source]
	case identity.Untrusted:
		return Untrusted, hints{
			identity.Arc:   "another program may have taken the agent's port: " + p.whoListens,
			identity.VM:    "something other than Azure's metadata service is answering: check --source and --vm-endpoint",
			identity.Entra: "check the authority host and HTTPS_PROXY",
		}[source]
	}
	return BadInput, "check the identity flags and variables"
}

// hints has one for each source that can fail in a given way.
type hints map[identity.Kind]string
