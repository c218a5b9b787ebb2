package credential

import (
	"bytes"
	"os"
	"testing"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/internal/testhost"
)

// Whatever is accepted can be written, read again and written the same.
func FuzzKubeconfig(f *testing.F) {
	f.Add(testhost.Must(os.ReadFile("../testdata/kubeconfig/bootstrap-token.yaml"))(f))
	f.Add([]byte(`{"current-context":"c","contexts":[{"name":"c","context":{"cluster":"c"}}],"clusters":[{"name":"c"}],"users":null}`))
	rewrite := func(t *testing.T, config *Kubeconfig) []byte {
		config.RemoveOtherCredentials()
		config.User.Exec = &clientcmdv1.ExecConfig{Command: "arclogin", Args: []string{"get-token"}}
		return testhost.Must(config.Marshal())(t)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := ParseKubeconfig("file", data, "")
		if err != nil {
			return
		}
		first := rewrite(t, config)
		again := testhost.Must(ParseKubeconfig("file", first, ""))(t)
		if again.User.Exec == nil || again.User.Token != "" || !bytes.Equal(first, rewrite(t, again)) {
			t.Errorf("not stable:\n%s", first)
		}
	})
}
