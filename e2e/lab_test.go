//go:build e2e && linux

package e2e

import (
	"testing"

	"github.com/arclogin/arclogin/e2e/harness"
	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/sandbox"
	"github.com/arclogin/arclogin/internal/testhost"
)

// labDir is on the isolated machine's own tmpfs. Relative paths in the tests are below it.
const labDir = "/var/lib/lab"

var objectID = emulator.SystemIdentity.ObjectID

// lab is the isolated machine: its processes, and the Azure that it believes in.
type lab struct {
	*harness.Lab
	azure *emulator.Emulator
	agent *emulator.Server
}

func newLab(t *testing.T, options emulator.Options) *lab {
	l := &lab{Lab: harness.New(t, labDir)}
	options.KeyDir = sandbox.KeyDir
	l.azure = l.StartCloud(options)
	vm := testhost.Must(l.azure.ServeVM("127.0.0.1:0"))(t)
	l.Env = append(l.Env, "ARCLOGIN_VM_ENDPOINT=http://"+vm.Address)
	l.startAgent()
	t.Cleanup(func() {
		if count := l.azure.Requests(emulator.VM); count != 0 {
			t.Errorf("the VM service had %d requests", count)
		}
	})
	return l
}

func (l *lab) startAgent() { l.agent = testhost.Must(l.azure.ServeAgent(emulator.AgentAddress))(l) }
