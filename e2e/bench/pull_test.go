//go:build e2e && linux

package bench

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/sandbox"
	"github.com/arclogin/arclogin/internal/testhost"
)

// BenchmarkPull compares acr with get-token when the agent takes 100 ms, in which acr loads the trust store.
func BenchmarkPull(b *testing.B) {
	needSandbox(b)
	plan := testhost.Must(emulator.ParsePlan(string(emulator.Slow)))(b)
	azure := testhost.Must(emulator.New(emulator.Options{KeyDir: sandbox.KeyDir, Faults: plan.Strikes, Slowness: 100 * time.Millisecond}))(b)
	defer testhost.Must(azure.ServeAgent(emulator.AgentAddress))(b).Close()
	ca := testhost.Must(emulator.NewAuthority())(b)
	cloud := testhost.Must(azure.ServeCloud("127.0.0.1:0", ca))(b)
	defer cloud.Close()
	proxy := testhost.Must(azure.ServeProxy("127.0.0.1:0", cloud))(b)
	defer proxy.Close()

	// The system's bundle and the emulator's CA. Go also reads the system's directory, as on any node.
	bundle := testhost.Must(os.ReadFile("/etc/ssl/certs/ca-certificates.crt"))(b)
	trusted := filepath.Join(b.TempDir(), "trusted.pem")
	testhost.Check(b, os.WriteFile(trusted, append(bundle, emulator.CertificatePEM(ca.Certificate)...), 0o600))
	request := testhost.Must(os.ReadFile("../../testdata/acr/request.json"))(b)

	token, pull := arclogin(), arclogin()
	pull.args, pull.env = append(pull.args, "acr"), []string{"SSL_CERT_FILE=" + trusted, "HTTPS_PROXY=" + proxy.Address}
	for b.Loop() {
		for _, i := range rand.Perm(2) {
			p := []*program{token, pull}[i]
			cmd, start := p.command(), time.Now()
			cmd.Stdin = bytes.NewReader(request)
			output, err := cmd.Output()
			p.wall = append(p.wall, milliseconds(start))
			if err != nil || !bytes.Contains(output, []byte(`":"eyJ`)) {
				b.Fatalf("%s gave no token: %v", p.args, err)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(strings.Count(string(bundle), "BEGIN CERTIFICATE")), "roots")
	b.ReportMetric(median(token.wall), "get-token-ms")
	b.ReportMetric(median(pull.wall), "acr-ms")
	b.ReportMetric(median(pull.wall)/median(token.wall), "acr/get-token")
}
