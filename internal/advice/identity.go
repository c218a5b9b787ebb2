package advice

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/wire"
)

const keyDir = "/var/opt/azcmagent/tokens"

// platform holds the hints that differ between operating systems.
type platform struct {
	startAgent, restartAgent, agentLog, readKeys, mountKeys, whoListens, reachVM string
}

func platformOf(goos string) platform {
	if goos == "windows" {
		return platform{
			startAgent:   "start the himds service: 'Start-Service himds'; a pod must be a HostProcess container to reach it",
			restartAgent: "'Restart-Service himds'",
			agentLog:     `%ProgramData%\AzureConnectedMachineAgent\Log\himds.log`,
			readKeys:     "run elevated, or add this account to the local group 'Hybrid agent extension applications'",
			mountKeys:    `%ProgramData%\AzureConnectedMachineAgent\Tokens is not visible here; a pod must be a HostProcess container to read it`,
			whoListens:   "'Get-NetTCPConnection -LocalPort 40342' should show the himds service",
			reachVM:      "a pod reaches the metadata service only as a HostProcess container",
		}
	}
	return platform{
		startAgent:   "start the agent: 'systemctl start himdsd', or restart it if it is stuck; a container needs host networking to reach it",
		restartAgent: "'systemctl restart himdsd'",
		agentLog:     "'journalctl -u himdsd'",
		readKeys:     "run as root, or join the group himds ('usermod -aG himds USER') and log in again",
		mountKeys: "in a container, mount the host's key directory (and nothing above it) read-only:\n" +
			"  systemd-nspawn: --bind-ro=" + keyDir + "\n" +
			"  pod volumes: [{name: arc-keys, hostPath: {path: " + keyDir + "}}]\n" +
			"  volumeMounts: [{name: arc-keys, readOnly: true, mountPath: " + keyDir + "}]",
		whoListens: "'ss -ltnp sport = :40342' should show himds",
		reachVM:    "a pod may need host networking (on Windows, a HostProcess container) to reach the metadata service",
	}
}

// inContainer replaces the remedies that are for a Linux host, where they cannot work.
func (p platform) inContainer() platform {
	says := func(path, text string) bool {
		content, _ := os.ReadFile(path)
		return strings.Contains(strings.Join(strings.Fields(string(content)), " "), text)
	}
	if says("/proc/self/mountinfo", "//deleted "+keyDir+" ") {
		p.mountKeys = "the mount of " + keyDir + " is stale, because the agent has made that directory again: restart the container"
	}
	if os.Geteuid() == 0 && !says("/proc/self/uid_map", "0 0 4294967295") {
		p.readKeys = "this root is in a user namespace, and is nobody to the host: mount the key directory with :idmap (BindReadOnly=" + keyDir + ":" + keyDir + ":idmap), or set PrivateUsers=no"
	}
	if !safefile.Exists("/opt/azcmagent") && says("/proc/self/mountinfo", " "+keyDir+" ") || says("/run/systemd/container", "nspawn") {
		p.startAgent = "a container reaches the agent only on the host's network (nspawn: VirtualEthernet=no; a pod: hostNetwork: true); if it is on it, run 'systemctl start himdsd' on the host"
	}
	return p
}
func forIdentity(failure *identity.Error, goos string) (Code, string) {
	p := platformOf(goos)
	if goos == "linux" && failure.Source.Kind == identity.Arc {
		p = p.inContainer()
	}
	// by picks the hint for the source that failed.
	by := func(arc, vm, entra string) string {
		return map[identity.Kind]string{identity.Arc: arc, identity.VM: vm, identity.Entra: entra}[failure.Source.Kind]
	}
	const (
		selectors = "--client-id (or AZURE_CLIENT_ID), --object-id or --identity-resource-id"
		later     = "try again later, or raise --timeout"
		proxy     = "check DNS, the firewall and HTTPS_PROXY"
	)
	switch failure.Reason {
	case identity.NoSource:
		return NoSource, "install the Azure Arc agent and run 'azcmagent connect'; in a container, use the host's network and mount the agent's key directory; to skip discovery, give --source arc or --source vm"
	case identity.Unreachable:
		if errors.Is(failure, wire.ErrSlow) {
			return Unreachable, by("raise --timeout if the uplink is slow, and test it with 'azcmagent check'; restart it if it is stuck: "+p.restartAgent, later, slowHint)
		}
		return Unreachable, by(p.startAgent, p.reachVM+"; on the host, check that no firewall blocks it, or give --source arc if this VM runs Arc", proxy)
	case identity.Unavailable:
		return Unreachable, by("check that 'azcmagent show' says Connected, and read "+p.agentLog+"; a machine that is not enrolled needs 'azcmagent connect'", later, later)
	case identity.KeyUnreadable:
		if errors.Is(failure, fs.ErrPermission) {
			return KeyUnreadable, p.readKeys
		}
		return KeyUnreadable, p.mountKeys
	case identity.NotEnrolled:
		return SourceRefused, "enrol this machine with 'azcmagent connect'"
	case identity.UnknownIdentity:
		return SourceRefused, "name an identity that is assigned to this machine with " + selectors + "; the system-assigned identity takes none of them"
	case identity.Refused:
		return SourceRefused, by(
			"check the audience (--server-id, or --registry-audience for a pull) and 'azcmagent show'; after 45 days offline a machine may need 'azcmagent disconnect' and 'azcmagent connect'",
			"check the audience (--server-id, or --registry-audience for a pull), and that the VM has a managed identity (--client-id picks one)",
			"check the tenant, the client ID and the secret, certificate or federated credential; look up the AADSTS code for details")
	case identity.WrongIdentity:
		return Untrusted, by("upgrade the Arc agent, or drop "+selectors+" to use the system-assigned identity", "check --vm-endpoint", "")
	case identity.Untrusted:
		return Untrusted, by("another program may have taken the agent's port: "+p.whoListens, "something other than Azure's metadata service is answering: check --source and --vm-endpoint", "check the authority host and HTTPS_PROXY")
	}
	return BadInput, "check the identity flags and variables"
}
