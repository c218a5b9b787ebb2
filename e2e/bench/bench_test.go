//go:build e2e && linux

package bench

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/sandbox"
	"github.com/arclogin/arclogin/internal/testhost"
)

func TestMain(m *testing.M) { testhost.Main(m, "./e2e/bench/floor", "./e2e/bench/imports") }

func needSandbox(b *testing.B) {
	if os.Getenv("ARCLOGIN_VM_ENDPOINT") == "" {
		testhost.Unable(b, `run this through "make bench"`)
	}
}

func newAzure(b *testing.B) *emulator.Emulator {
	needSandbox(b)
	return testhost.Must(emulator.New(emulator.Options{KeyDir: sandbox.KeyDir}))(b)
}

type program struct {
	name      string
	args, env []string
	wall      []float64
}

// command's environment is empty but for p.env.
func (p *program) command(prefix ...string) *exec.Cmd {
	args := slices.Concat(prefix, p.args)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append([]string{}, p.env...)
	return cmd
}

func arclogin() *program {
	return &program{name: "arclogin", args: []string{testhost.Binary("arclogin")}}
}

func milliseconds(since time.Time) float64 {
	return float64(time.Since(since)) / float64(time.Millisecond)
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

// peakMemory goes through time(1): the kernel would count this process's memory as its child's.
func (p *program) peakMemory(b *testing.B) (megabytes float64) {
	var peaks []float64
	for range 25 {
		var report strings.Builder
		cmd := p.command("/usr/bin/time", "--format=%M")
		cmd.Stderr = &report
		testhost.Check(b, cmd.Run())
		peaks = append(peaks, testhost.Must(strconv.ParseFloat(strings.TrimSpace(report.String()), 64))(b))
	}
	return median(peaks) / 1024
}

// BenchmarkToken runs the programs in turn, so that noise falls on all alike.
func BenchmarkToken(b *testing.B) {
	defer testhost.Must(newAzure(b).ServeAgent(emulator.AgentAddress))(b).Close()
	programs := []*program{
		arclogin(),
		{name: "floor", args: []string{testhost.Binary("floor"), invocation.AKSServerID}},
		{
			name: "kubelogin", args: []string{testhost.Tool(b, "kubelogin/bin/kubelogin"), "get-token", "--login", "msi", "--server-id", invocation.AKSServerID},
			// Without both, it would dial the VM metadata address.
			env: []string{"IDENTITY_ENDPOINT=http://localhost:40342/metadata/identity/oauth2/token", "IMDS_ENDPOINT=http://localhost:40342"},
		},
		{name: "imports", args: []string{testhost.Binary("imports"), invocation.AKSServerID}},
	}
	for b.Loop() {
		for _, i := range rand.Perm(len(programs)) {
			p := programs[i]
			start := time.Now()
			output, err := p.command().Output()
			p.wall = append(p.wall, milliseconds(start))
			if err != nil || !bytes.Contains(output, []byte(`"token":"eyJ`)) {
				b.Fatalf("%s gave no token: %v", p.name, err)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	var wall, memory [4]float64
	for i, p := range programs {
		wall[i], memory[i] = median(p.wall), p.peakMemory(b)
		b.ReportMetric(wall[i], p.name+"-ms")
		b.ReportMetric(memory[i], p.name+"-MiB")
	}
	b.ReportMetric(wall[0]/wall[1], "time/floor")
	b.ReportMetric(wall[0]/wall[3], "time/imports")
	b.ReportMetric(wall[0]/wall[2], "time/kubelogin")
	b.ReportMetric(memory[0]/memory[2], "memory/kubelogin")
}

func report(b *testing.B, wall []float64) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(wall), "median-ms")
	b.ReportMetric(slices.Max(wall), "max-ms")
}

// BenchmarkLateAgent measures from the agent's first listen to the end of a run that was waiting.
func BenchmarkLateAgent(b *testing.B) {
	azure := newAzure(b)
	var wall []float64
	for b.Loop() {
		cmd := arclogin().command()
		testhost.Check(b, cmd.Start())
		time.Sleep(50*time.Millisecond + rand.N(500*time.Millisecond))
		start := time.Now()
		agent := testhost.Must(azure.ServeAgent(emulator.AgentAddress))(b)
		testhost.Check(b, cmd.Wait())
		wall = append(wall, milliseconds(start))
		agent.Close()
	}
	report(b, wall)
}

func BenchmarkNoSource(b *testing.B) {
	needSandbox(b)
	var wall []float64
	for b.Loop() {
		cmd, start := arclogin().command(), time.Now()
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != 3 {
			b.Fatalf("not exit code 3: %v", err)
		}
		wall = append(wall, milliseconds(start))
	}
	report(b, wall)
}

// BenchmarkSlowSource compares a whole run with the time that the agent itself takes.
func BenchmarkSlowSource(b *testing.B) {
	needSandbox(b)
	for _, slowness := range []time.Duration{7 * time.Second, 20 * time.Second} {
		b.Run(slowness.String(), func(b *testing.B) {
			plan := testhost.Must(emulator.ParsePlan(string(emulator.Slow)))(b)
			azure := testhost.Must(emulator.New(emulator.Options{KeyDir: sandbox.KeyDir, Faults: plan.Strikes, Slowness: slowness}))(b)
			defer testhost.Must(azure.ServeAgent(emulator.AgentAddress))(b).Close()
			var wall []float64
			for b.Loop() {
				start := time.Now()
				testhost.Check(b, arclogin().command().Run())
				wall = append(wall, milliseconds(start))
			}
			report(b, wall)
			b.ReportMetric(median(wall)/float64(slowness.Milliseconds()), "time/source")
		})
	}
}
