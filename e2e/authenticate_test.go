//go:build e2e && linux

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/arclogin/arclogin/e2e/harness"
	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/testhost"
)

func TestKubectlIsAuthenticated(t *testing.T) {
	isolated(t, noKubelet, func(t *testing.T) {
		l := newLab(t, emulator.Options{})
		l.StartControlPlane()
		whoami := func(version, args string) (string, int) {
			testhost.Write(t, "exec.conf", harness.KubeconfigWith(fmt.Sprintf(
				"{exec: {apiVersion: client.authentication.k8s.io/%s, command: %q, args: [%s], interactiveMode: Never}}",
				version, testhost.Binary("arclogin"), args)))
			return l.Try("env", "-i", testhost.Tool(t, "cluster/bin/kubectl"), "--kubeconfig=exec.conf", "auth", "whoami")
		}
		for _, version := range []string{"v1", "v1beta1"} {
			output, _ := whoami(version, "")
			l.Expect(output, "Username", objectID)
			t.Logf("%s:\n%s", version, output)
		}
		// The control: the server does look at the token.
		output, _ := whoami("v1", "--server-id, another-cluster")
		l.Expect(output, "Unauthorized")
	})
}

func TestKubectlIsAuthenticatedThroughASlowAgent(t *testing.T) {
	isolated(t, noKubelet, func(t *testing.T) {
		plan := testhost.Must(emulator.ParsePlan(string(emulator.Slow), string(emulator.OneAtATime)))(t)
		l := newLab(t, emulator.Options{Faults: plan.Strikes, Slowness: 20 * time.Second})
		l.StartControlPlane()
		l.writeKubeconfig()
		output, _ := l.Try("env", "-i", testhost.Tool(t, "cluster/bin/kubectl"), "--kubeconfig=node.conf", "auth", "whoami")
		l.Expect(output, "Username", objectID)
	})
}
