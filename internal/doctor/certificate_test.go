package doctor

import (
	"path/filepath"
	"testing"

	"github.com/arclogin/arclogin/internal/testhost"
)

func TestABootstrapKubeconfigNeedsACredential(t *testing.T) {
	for user, want := range map[string]Status{"{}": Warn, "{token: a}": Skipped, "{client-certificate: /gone.pem}": Skipped} {
		dir := testhost.Tree(t, map[string]string{"config": "clusters: [{name: c, cluster: {server: 'https://c'}}]\nusers: [{name: u, user: " + user + "}]"})
		var d Doctor
		if got := d.checkBootstrap(clusterFiles{token: d.open(filepath.Join(dir, "config"))}); got.Status != want {
			t.Errorf("%s: got %+v", user, got)
		}
	}
}
