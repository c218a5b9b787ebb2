//go:build e2e && linux

package e2e

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/arclogin/arclogin/e2e/harness"
	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/sandbox"
	"github.com/arclogin/arclogin/internal/testhost"
)

// registryOptions puts the emulated ACR in front of the real registry.
func registryOptions() emulator.Options {
	return emulator.Options{
		Upstream:     &url.URL{Scheme: "http", Host: harness.RegistryAddress},
		FederatedKey: &harness.ClusterKey().PublicKey,
		MayPull: func(who, repository string) bool {
			// "anonymous" is for those without credentials only, so that a pull shows the fallback at work.
			allowed, exists := map[string]string{"node/app": objectID, "team/app": emulator.Application.ObjectID, "anonymous": ""}[repository]
			return exists && who == allowed
		},
	}
}

// providerFlags has arclogin write the config for a kubelet, and returns the flags that use it.
func (l *lab) providerFlags(tools string, flags ...string) []string {
	version := l.Exec(testhost.Tool(l, tools+"/bin/kubelet"), "--version")
	l.Log(strings.TrimSpace(version))
	l.Exec(append([]string{"arclogin", "acr-config", "--kubelet-version", version, "--out", "providers.yaml"}, flags...)...)
	testhost.Check(l, os.Mkdir("providers", 0o755))
	testhost.Check(l, os.Symlink(testhost.Binary("arclogin"), "providers/arclogin"))
	return []string{"--image-credential-provider-config=" + labDir + "/providers.yaml", "--image-credential-provider-bin-dir=" + labDir + "/providers"}
}

// runPod creates a pod with no pull secret, and waits for its status to show want.
func (l *lab) runPod(name, repository, serviceAccount, want string) {
	l.Helper()
	testhost.Write(l.T, "pod.yaml", fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: %s}
spec: {nodeName: %s, hostNetwork: true, dnsPolicy: Default, enableServiceLinks: false, serviceAccountName: %q,
  containers: [{name: app, image: "%s/%s:latest", imagePullPolicy: Always}]}
`, name, nodeName, serviceAccount, registryHost, repository))
	l.Exec(harness.Admin("create", "-f", "pod.yaml")...)
	l.Await(want, func() string {
		// A pod's status shows a refusal only in passing; its events keep it.
		return l.Exec(harness.Admin("get", "pod", name, "-o", "jsonpath={.status.phase}")...) + l.Exec(harness.Admin("get", "events", "--field-selector=involvedObject.name="+name)...)
	})
}

func pullsWithNodeIdentity(t *testing.T, tools string) {
	onNode(t, registryOptions(), func(l *lab) {
		l.StartRegistry("node/app", "anonymous")
		l.grant("direct.yaml")
		l.writeKubeconfig()

		stop := l.Start("kubelet", l.kubelet(tools, "--kubeconfig=node.conf")...)
		l.awaitReady()
		l.runPod("control", "node/app", "", "401 Unauthorized")
		l.Exec(harness.Admin("delete", "pod", "control", "--force")...)
		stop()

		l.Start("kubelet", l.kubelet(tools, append(l.providerFlags(tools), "--kubeconfig=node.conf")...)...)
		l.runPod("private", "node/app", "", "Running")
		l.runPod("public", "anonymous", "", "Running")
		requests := l.Read("azure.log")
		l.Expect(requests, "pull of node/app by "+objectID)
		if count := strings.Count(requests, "/oauth2/exchange"); count != 1 {
			l.Errorf("%d exchanges for one registry: kubelet did not cache the answer", count)
		}
	})
}

func TestKubelet125Pulls(t *testing.T) { pullsWithNodeIdentity(t, "kubelet-1.25") }
func TestKubelet129Pulls(t *testing.T) { pullsWithNodeIdentity(t, "kubelet-1.29") }
func TestKubelet134Pulls(t *testing.T) { pullsWithNodeIdentity(t, "cluster") }

func TestPodPullsWithItsOwnIdentity(t *testing.T) {
	onNode(t, registryOptions(), func(l *lab) {
		l.StartRegistry("node/app", "team/app")
		l.grant("node-name.yaml")
		l.grant("per-pod.yaml")
		l.writeKubeconfig("--node-name", nodeName)
		for _, account := range []string{"puller", "impostor", "plain"} {
			l.Exec(harness.Admin("create", "serviceaccount", account)...)
		}
		l.Exec(harness.Admin("annotate", "serviceaccount", "puller", "impostor",
			"kubernetes.azure.com/acr-client-id="+emulator.Application.ClientID, "kubernetes.azure.com/acr-tenant-id="+emulator.TenantID)...)
		l.Start("kubelet", l.kubelet("cluster", append(l.providerFlags("cluster", "--per-pod"), "--kubeconfig=node.conf")...)...)
		l.awaitReady()

		l.runPod("own", "team/app", "puller", "Running")
		l.Expect(l.Read("azure.log"), "pull of team/app by "+emulator.Application.ObjectID)
		// The same image and annotations, just after: Entra knows only the first account.
		l.runPod("impostor", "team/app", "impostor", "401 Unauthorized")
		l.AwaitLog("kubelet", "AADSTS7000215")
		l.runPod("plain", "node/app", "plain", "401 Unauthorized")
		if strings.Contains(l.Read("azure.log"), "resource=https%3A%2F%2Fcontainerregistry") {
			l.Error("the node's identity was asked for a registry token")
		}
	})
}

// bindingConfig has the shape of the config on an AKS node, with the entry's name changed to ours.
const bindingConfig = `apiVersion: kubelet.config.k8s.io/v1
kind: CredentialProviderConfig
providers:
- name: arclogin
  matchImages: ["*.azurecr.io"]
  defaultCacheDuration: 10m
  apiVersion: credentialprovider.kubelet.k8s.io/v1
  tokenAttributes:
    serviceAccountTokenAudience: api://AKSIdentityBinding
    requireServiceAccount: false
    cacheType: ServiceAccount
    optionalServiceAccountAnnotationKeys: [kubernetes.azure.com/acr-client-id]
  args: [%s/azure.json, --ib-sni-name=%s, --ib-default-client-id=%s, --ib-default-tenant-id=%s, --ib-apiserver-ip=localhost]
`

func TestPodPullsThroughAnIdentityBinding(t *testing.T) {
	options := registryOptions()
	mayPull := options.MayPull
	options.MayPull = func(who, repository string) bool {
		return mayPull(who, repository) || who == emulator.UserIdentity.ObjectID && repository == "shared/app"
	}
	onNode(t, options, func(l *lab) {
		l.StartRegistry("node/app", "team/app", "shared/app")
		l.grant("node-name.yaml")
		l.applyText(l.docBlock("acr.md", "request-serviceaccounts-token-audience", nodeName, objectID))
		l.writeKubeconfig("--node-name", nodeName)
		for _, account := range []string{"puller", "impostor", "default"} {
			l.Exec(harness.Admin("create", "serviceaccount", account)...)
		}
		l.Exec(harness.Admin("annotate", "serviceaccount", "puller", "impostor", "kubernetes.azure.com/acr-client-id="+emulator.Application.ClientID)...)

		testhost.Check(l, sandbox.MakeClusterCADir())
		testhost.Write(l.T, sandbox.ClusterCAFile, l.Read("ca.crt"))
		flags := l.providerFlags("cluster")
		testhost.Write(l.T, "azure.json", `{"cloud": "AzurePublicCloud", "useManagedIdentityExtension": true}`)
		testhost.Write(l.T, "providers.yaml", fmt.Sprintf(bindingConfig, labDir, emulator.BindingName, emulator.UserIdentity.ClientID, emulator.TenantID))
		l.Start("kubelet", l.kubelet("cluster", append(flags, "--kubeconfig=node.conf")...)...)
		l.awaitReady()

		l.runPod("own", "team/app", "puller", "Running")
		l.runPod("by-default", "shared/app", "default", "Running")
		l.Expect(l.Read("azure.log"), "binding POST "+emulator.BindingName,
			"pull of team/app by "+emulator.Application.ObjectID, "pull of shared/app by "+emulator.UserIdentity.ObjectID)
		// The same image and annotation, just after: only the first account is bound to the identity.
		l.runPod("impostor", "team/app", "impostor", "401 Unauthorized")
		l.AwaitLog("kubelet", "default:impostor may not use this managed identity")
		l.runPod("no-account", "node/app", "", "401 Unauthorized")
		l.AwaitLog("kubelet", "never uses the node's identity")
		if strings.Contains(l.Read("azure.log"), "resource=https%3A%2F%2Fcontainerregistry") {
			l.Error("the node's identity was asked for a registry token")
		}
	})
}
