package advice

import (
	"os"
	"strings"

	"github.com/arclogin/arclogin/internal/safefile"
)

const keyDir = "/var/opt/azcmagent/tokens"

// platform holds the hints that differ between operating systems.
type platform struct {
	startAgent, restartAgent, agentLog, readKeys, mountKeys, whoListens, reachVM string
}

func platformOf(goos string) platform {
	if goos == "windows" {
		return platform{
			startAgent: "start the himds service: 'Start-Service himds'; " +
				"a pod must be a HostProcess container to reach it",
			restartAgent: "'Restart-Service himds'",
			agentLog:     `%ProgramData%\AzureConnectedMachineAgent\Log\himds.log`,
			readKeys:     "run elevated, or add this account to the local group 'Hybrid agent extension applications'",
			mountKeys: `%ProgramData%\AzureConnectedMachineAgent\Tokens is not visible here; ` +
				"a pod must be a HostProcess container to read it",
			whoListens: "'Get-NetTCPConnection -LocalPort 40342' should show the himds service",
			reachVM:    "a pod reaches the metadata service only as a HostProcess container",
		}
	}
	return platform{
		startAgent: "start the agent: 'systemctl start himdsd', or restart it if it is stuck; " +
			"a container needs host networking to reach it",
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

// container is what shows whether this Linux process is in a container, and in which kind.
type container struct {
	mountInfo string
	// rootUIDMap is /proc/self/uid_map if this process is root, and otherwise "".
	rootUIDMap string
	isNspawn   bool
	hasAgent   bool
}

func observeContainer() container {
	// These only choose among hints, so a file that cannot be read leaves the general one.
	read := func(path string) string {
		content, _ := os.ReadFile(path)
		return string(content)
	}
	c := container{
		mountInfo: read("/proc/self/mountinfo"),
		isNspawn:  strings.Contains(read("/run/systemd/container"), "nspawn"),
		hasAgent:  safefile.Exists("/opt/azcmagent"),
	}
	if os.Geteuid() == 0 {
		c.rootUIDMap = read("/proc/self/uid_map")
	}
	return c
}

// adaptedTo replaces the remedies that are for a Linux host, where they cannot work.
func (p platform) adaptedTo(c container) platform {
	if strings.Contains(c.mountInfo, "//deleted "+keyDir+" ") {
		p.mountKeys = "the mount of " + keyDir + " is stale, because the agent has made that directory again: " +
			"restart the container"
	}

	// The map's first line is: the first ID inside, the first outside, and how many.
	const allIDs = "4294967295"
	firstRange := strings.Fields(c.rootUIDMap)
	switch {
	case len(firstRange) < 3 || firstRange[2] == allIDs:
	case firstRange[2] == "1":
		// Rootless podman, buildah and docker map root alone to the user who runs them.
		p.readKeys = "this root is an ordinary user to the host, as under rootless podman or docker: " +
			"have that user join the group himds ('usermod -aG himds USER') and log in again"
	default:
		p.readKeys = "this root is in a user namespace, and is nobody to the host: mount the key directory with :idmap " +
			"(BindReadOnly=" + keyDir + ":" + keyDir + ":idmap), or set PrivateUsers=no"
	}

	hasOnlyTheKeys := !c.hasAgent && strings.Contains(c.mountInfo, " "+keyDir+" ")
	if hasOnlyTheKeys || c.isNspawn {
		p.startAgent = "a container reaches the agent only on the host's network " +
			"(nspawn: VirtualEthernet=no; a pod: hostNetwork: true); " +
			"if it is on it, run 'systemctl start himdsd' on the host"
	}
	return p
}
