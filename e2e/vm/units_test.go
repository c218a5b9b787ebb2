//go:build e2e && linux

package vm

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// layout is the files of one kubelet.service, by path. Content that starts with "-> " is a link.
// Every path has "kubelet" in it, so that many layouts can share a guest under other names.
type layout map[string]string

// sharedFiles bear on every layout.
var sharedFiles = layout{
	// This only makes each start cheaper.
	"/usr/lib/systemd/system/service.d/00-quick.conf": "[Unit]\nDefaultDependencies=no\n" +
		"[Service]\nStandardOutput=null\nKeyringMode=inherit\nLogLevelMax=warning\nTasksAccounting=no\nMemoryAccounting=no\n",
	"/usr/lib/systemd/system/service.d/50-shared.conf": "[Service]\nEnvironment=SHARED=--for-every-service\n",
	"/etc/systemd/system.conf.d/shared.conf":           "[Manager]\nDefaultEnvironment=MANAGERS=--from-the-manager\n",
}

const kubeadmDropIn = `[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-%s
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`

// knownShapes pass kubelet its flags as these packages and installers do.
var knownShapes = map[string]layout{
	"deb": {
		"/usr/lib/systemd/system/kubelet.service":                   "[Unit]\nDescription=node agent\n\n[Service]\nExecStart=/usr/bin/kubelet\n",
		"/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf": fmt.Sprintf(kubeadmDropIn, "/etc/default/kubelet"),
		"/etc/default/kubelet":                                      "KUBELET_EXTRA_ARGS=\n",
	},
	"rpm": {
		"/usr/lib/systemd/system/kubelet.service":                   "[Service]\nExecStart=/usr/bin/kubelet\n",
		"/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf": fmt.Sprintf(kubeadmDropIn, "/etc/sysconfig/kubelet"),
		"/etc/sysconfig/kubelet":                                    "KUBELET_EXTRA_ARGS=--max-pods=50\n",
		"/var/lib/kubelet/kubeadm-flags.env":                        `KUBELET_KUBEADM_ARGS="--node-ip=10.0.0.4 --v=2"` + "\n",
	},
	"kubespray": {
		"/etc/systemd/system/kubelet.service": "[Service]\nEnvironmentFile=-/etc/kubernetes/kubelet.env\n" +
			"ExecStart=/usr/local/bin/kubelet \\\n\t\t$KUBE_LOG_LEVEL \\\n\t\t$KUBELET_API_SERVER \\\n\t\t$KUBELET_ADDRESS \\\n" +
			"\t\t$KUBELET_HOSTNAME \\\n\t\t$KUBELET_ARGS \\\n\t\t$DOCKER_SOCKET \\\n\t\t$KUBELET_CLOUDPROVIDER\nRestartSec=10s\n",
		"/etc/kubernetes/kubelet.env": `KUBE_LOG_LEVEL="--v=2"
KUBELET_ADDRESS="--node-ip=10.0.0.4"
KUBELET_HOSTNAME="--hostname-override=node1"

KUBELET_ARGS="--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
--config=/etc/kubernetes/kubelet-config.yaml \
--kubeconfig=/etc/kubernetes/kubelet.conf \
 "
KUBELET_CLOUDPROVIDER=""

PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
`,
	},
	"kops": {
		"/usr/lib/systemd/system/kubelet.service": "[Service]\nEnvironmentFile=/etc/sysconfig/kubelet\n" +
			"ExecStart=/usr/local/bin/kubelet \"$DAEMON_ARGS\"\nKillMode=process\nUser=root\nCPUAccounting=true\n",
		"/etc/sysconfig/kubelet": `DAEMON_ARGS="--anonymous-auth=false --eviction-hard=memory.available<100Mi,nodefs.available<10% ` +
			`--kubeconfig=/var/lib/kubelet/kubeconfig --config=/var/lib/kubelet/kubelet.conf"` + "\nHOME=\"/root\"\n",
	},
	"AgentBaker": {
		"/etc/systemd/system/kubelet.service": `[Service]
EnvironmentFile=/etc/default/kubelet
SuccessExitStatus=143
ExecStartPre=/bin/sh -c "if [ $(echo \"/var/lib\" | wc -l) -le 0 ] ; then exit 1 ; fi"
ExecStartPre=-/bin/true -t nat --list

ExecStart=/usr/local/bin/kubelet \
        --enable-server \
        --node-labels="${KUBELET_NODE_LABELS}" \
        --v=2 \
        $KUBELET_TLS_BOOTSTRAP_FLAGS \
        $KUBELET_CONFIG_FILE_FLAGS \
        $KUBELET_FLAGS

[Install]
WantedBy=multi-user.target`,
		"/etc/systemd/system/kubelet.service.d/10-tlsbootstrap.conf": "[Service]\nEnvironment=\"KUBELET_TLS_BOOTSTRAP_FLAGS=" +
			"--kubeconfig /var/lib/kubelet/kubeconfig --bootstrap-kubeconfig /var/lib/kubelet/bootstrap-kubeconfig\"\n",
		"/etc/default/kubelet": "KUBELET_FLAGS=--address=0.0.0.0 --eviction-hard=nodefs.available<10%,nodefs.inodesFree<5% \n" +
			"KUBELET_NODE_LABELS=agentpool=one,kubernetes.azure.com/mode=user\n",
	},
	"nodeadm": {
		"/etc/systemd/system/kubelet.service": "[Service]\nSlice=runtime.slice\nEnvironmentFile=/etc/eks/kubelet/environment\n" +
			"ExecStartPre=/bin/true -P FORWARD ACCEPT -w 5\nExecStart=/usr/bin/kubelet $NODEADM_KUBELET_ARGS\n\nKillMode=process\n",
		"/etc/eks/kubelet/environment": `NODEADM_KUBELET_ARGS="--config=/etc/kubernetes/kubelet/config.json ` +
			`--kubeconfig=/var/lib/kubelet/kubeconfig --hostname-override=mi-0123"`,
	},
}

// generator makes layouts out of valid syntax and of the mistakes that people make.
type generator struct {
	*rand.Rand
	flags int
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }
func (g *generator) oneIn(n int) bool              { return g.IntN(n) == 0 }

// flag is never the same twice, so that a wrong precedence shows.
func (g *generator) flag() string {
	g.flags++
	return fmt.Sprintf("--f%d", g.flags)
}

func (g *generator) name() string { return g.pick("A", "A", "B", "B", "C", "SHARED") }

func (g *generator) some(most int, separator string, one func() string) string {
	parts := make([]string, 1+g.IntN(most))
	for i := range parts {
		parts[i] = one()
	}
	return strings.Join(parts, separator)
}

func (g *generator) argument() string {
	if g.oneIn(60) {
		return g.pick("$MANAGERS", "$PATH", "${INVOCATION_ID}", "${A:-x}", "$A/x", "${A", "$", "%z", "%b", `a\qb`, `"open`, "; /bin/true", `\;`, "--", `\101`)
	}
	if g.oneIn(2) {
		return fmt.Sprintf(g.pick("$%s", "$%s", `"$%s"`, "${%s}", "--in=${%s}x", "--in=$%s", "$$%s", "'${%s} b'", "$$${%s}"), g.name())
	}
	return g.flag() + g.pick("", "=x", `="a b"`, `='a "b'`, `=a\sb`, `=\x41\t\\`, `=\"`, "=%H", "=%l", "=%n,%N,%p%i", "=%t%S%C%L%E", "=%h%u%U%g%G",
		"=%m", "=5%%", "=5%,", "=5%", ` ""`, "=é", " # no comment", "=a;b", "=a$")
}

func (g *generator) execStart() string {
	program := g.pick("/usr/bin/kubelet", "/usr/bin/kubelet", "/usr/local/bin/kubelet", "kubelet", "/usr/bin/%p", `"/usr/bin/kubelet"`, "/usr//bin/kubelet")
	if g.oneIn(30) {
		program = g.pick("/usr/bin/env /usr/bin/kubelet", "bin/kubelet", "--/usr/bin/kubelet", "+!/usr/bin/kubelet")
	}
	switch prefix := g.pick("", "", "", "", "", "", "-", "+", "!", "!!", ":", "@", "-:@"); {
	case strings.Contains(prefix, "@"):
		program = prefix + program + " its-name"
	default:
		program = prefix + program
	}
	separator := g.pick(" ", " ", "\t ", " \\\n   ", "\\\n", " \\\n# a comment \\\n ")
	end := g.pick("", "", "", " ", " \\\n")
	return g.pick("ExecStart=", "ExecStart=", "  ExecStart = ") + program + " " + g.some(5, separator, g.argument) + end
}

func (g *generator) assignment() string {
	form := g.pick(`%s=%s`, `"%s=%s --b"`, `'%s=%s "c d"'`, `%s="%s x"`, `%s=%s --dropped`, `"%s=%s=%%H"`, `"%s=%s=a\\ b\nc"`, `"%s=%s 'open"`,
		`%s=%s=$B`, `"%s=%s=${B}"`, `1%s=%s`, `%s= X=%s`, `%s=%s PROXY=a%%40b`)
	if g.oneIn(50) {
		form = g.pick(`"%s=%s`, `%s=%s=%%z`, `%s=%s\q`)
	}
	return fmt.Sprintf(form, g.name(), g.flag())
}

func (g *generator) setting() string {
	if g.oneIn(40) {
		return g.pick("EnvironmentFile=/run/kubelet-absent.env", "EnvironmentFile=-/run/kubelet-absent.env", "PassEnvironment=A", "User=nobody",
			"RootDirectory=/srv", "[Service", "ExecStartPre=/bin/true %F", "ExecStartPre=bin/true", `ExecStartPre=/bin/true "open`,
			"WorkingDirectory=~", "EnvironmentFile=-/etc/kubelet.d/[!a].env", "ExecStart=/usr/bin/kubelet --second", "# \x00")
	}
	switch g.IntN(5) {
	case 0, 1:
		return "Environment=" + g.some(2, g.pick(" ", " \\\n"), g.assignment)
	case 2, 3:
		return "EnvironmentFile=" + g.pick("/etc/default/kubelet", "-/etc/default/kubelet", "-/etc/default/%p", "/etc/default/%N", "-/etc/kubelet.d/*",
			"/etc/kubelet.d/*.env", "-/etc/kubelet.d/[a-b].en?", "-/etc/kubelet.*/a.env", "-/etc/kubelet-absent", "%t/kubelet.env", `"/etc/default/kubelet"`,
			"default/kubelet", "-/etc/default/kubelet # no comment")
	}
	return g.pick("Environment=", "EnvironmentFile=", "UnsetEnvironment=A", "UnsetEnvironment=B=other C=", "UnsetEnvironment=", "# a comment \\",
		"; Environment=A=--hidden", "no equals sign", "environment=A=--lower-case", "WorkingDirectory=/etc/%p.d", "WorkingDirectory=", "User=root",
		"ExecStartPre=-bin/true %F", `ExecStartPre=/bin/true a\.b`, "[X-Site]\nEnvironment=A=--other-section\n[Service]", "# caf\xe9")
}

// saved returns text as some editor would save it.
func (g *generator) saved(text string) string {
	switch g.IntN(12) {
	case 0:
		return strings.ReplaceAll(text, "\n", "\r\n")
	case 1:
		return "\uFEFF" + text
	case 2:
		return strings.TrimSuffix(text, "\n")
	}
	return text
}

func (g *generator) unit() string {
	text := "[Service]\n" + g.some(4, "\n", g.setting) + "\n" + g.execStart() + "\n"
	if g.oneIn(6) {
		text += g.pick("[Install]\n", "[service]\n", "[Unit]\n") + "ExecStart=/usr/bin/kubelet --wrong-section\n"
	}
	return g.saved(text)
}

func (g *generator) dropIn() string {
	if g.oneIn(10) {
		return g.pick("-> /dev/null", "", "-> nowhere")
	}
	text := g.pick("[Service]\n", "[Service]\n", "[Service]\n", "[Service]\n", " [Service] \n", "") + g.some(3, "\n", g.setting) + "\n"
	if g.oneIn(4) {
		text += "ExecStart=\n" + g.execStart() + "\n"
	}
	return g.saved(text)
}

func (g *generator) environmentFile() string {
	return g.saved(g.some(4, "\n", func() string {
		form := g.pick(`%s=%s`, `%s=%s --b  `, `%s="%s --b"`, `%s='%s "a b"'`, ` %s = %s`, `export %s=%s`, "%s=%s \\\n  --next", "%s=%s\\\njoined",
			"%s=\"%s \\\n --next\"", "%s=\"%s\n--next\"", `%s="%s" "x" y # z`, `%s=%s="a b" 'c`, `%s="%s=\"a b\" \$B \n \\\\"`, `%s=%s=a\ b\\\ `, `%s=%s=%%H$B`,
			`#%s=%s`, `;%s=%s`, "#%s=%s \\\n#  --b", "%s\n%s", "%s=\n=%s", `%s='%s\'`)
		if g.oneIn(40) {
			form = g.pick("#%s=%s \\", `%s="%s`, "%s=%s\xe9", `%s='%s`)
		}
		return fmt.Sprintf(form, g.name(), g.flag())
	}) + "\n")
}

func (g *generator) layout() layout {
	// Not /run/systemd/system, which would say that systemd runs where setup does.
	dir := func() string {
		return g.pick("/etc/systemd/system", "/etc/systemd/system", "/usr/lib/systemd/system", "/usr/local/lib/systemd/system",
			"/etc/systemd/system.control", "/run/systemd/system.control", "/etc/systemd/system.attached", "/run/systemd/transient",
			"/run/systemd/generator.early", "/run/systemd/generator", "/run/systemd/generator.late")
	}
	files := layout{"/usr/lib/systemd/system/kubelet.service": g.unit()}
	if g.oneIn(4) {
		files[dir()+"/kubelet.service"] = g.unit()
	}
	for range g.IntN(5) {
		name := g.pick("10-a.conf", "10-a.conf", "10-a.conf", "20-b.conf", "50-shared.conf", "9-c.conf", "override.conf", ".hidden.conf", "10-a.conf.bak")
		files[dir()+"/kubelet.service.d/"+name] = g.dropIn()
	}
	for _, path := range []string{"/etc/default/kubelet", "/run/kubelet.env", "/etc/kubelet.d/a.env", "/etc/kubelet.d/B.env", "/etc/kubelet.d/.hidden.env"} {
		files[path] = g.environmentFile()
	}
	if g.oneIn(20) {
		files["/usr/lib/systemd/system/old-kubelet.service"] = "-> kubelet.service"
		if g.oneIn(2) {
			files["/etc/systemd/system/old-kubelet.service.d/30-old.conf"] = g.dropIn()
		}
	}
	return files
}
