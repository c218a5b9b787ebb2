package stress

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/sandbox"
	"github.com/arclogin/arclogin/internal/testhost"
)

func TestMain(m *testing.M) { testhost.Main(m) }

func size(small, full int) int {
	if os.Getenv("ARCLOGIN_STRESS") == "full" {
		return full
	}
	return small
}

// run is one process, and what must come of it.
type run struct {
	args, env []string
	stdin     string
	timeout   time.Duration
	code      int
	took      time.Duration
}

func (r *run) check(t *testing.T) {
	// Far past the deadline, so that only a run that ignores it is killed.
	ctx, cancel := context.WithTimeout(t.Context(), r.timeout+30*time.Second)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, testhost.Binary("arclogin"), append(r.args, "--timeout", r.timeout.String())...)
	cmd.Env, cmd.Stdin, cmd.Stderr = append([]string{}, r.env...), strings.NewReader(r.stdin), &stderr
	start := time.Now()
	stdout, err := cmd.Output()
	r.took = time.Since(start)
	switch {
	case cmd.ProcessState.ExitCode() != r.code:
		t.Errorf("%v: %v, want exit code %d\n%.2000s", r.args, err, r.code, &stderr)
	case testhost.Secret.MatchString(stderr.String()):
		t.Errorf("%v: a secret is on stderr", r.args)
	case r.code != 0 && len(stdout) > 0, r.code == 0 && !isCredential(stdout):
		t.Errorf("%v: stdout has %q", r.args, stdout)
	}
}

func isCredential(stdout []byte) bool {
	var reply struct {
		Status struct {
			Token               string
			ExpirationTimestamp time.Time
		}
		Auth map[string]struct{ Password string }
	}
	if json.Unmarshal(stdout, &reply) != nil {
		return false
	}
	token := ""
	if reply.Status.ExpirationTimestamp.After(time.Now()) {
		token = reply.Status.Token
	}
	for _, auth := range reply.Auth {
		token += auth.Password
	}
	decoded, _ := safetext.ParseClaims(token)
	return decoded.ObjectID == emulator.SystemIdentity.ObjectID
}

func checkAll(t *testing.T, runs []run, atOnce int) {
	slots := make(chan struct{}, atOnce)
	var group sync.WaitGroup
	for i := range runs {
		slots <- struct{}{}
		group.Go(func() { runs[i].check(t); <-slots })
	}
	group.Wait()
	var slowest, overrun time.Duration
	codes := map[int]int{}
	for _, r := range runs {
		slowest, overrun = max(slowest, r.took), max(overrun, r.took-r.timeout)
		codes[r.code]++
	}
	t.Logf("%d runs, by exit code %v; the slowest took %s; the most past its deadline was %s", len(runs), codes, slowest.Round(time.Millisecond), overrun.Round(time.Millisecond))
}

// The agent comes up once they are all waiting, so that they really do arrive together.
func TestManyAtOnceAgainstOneAgent(t *testing.T) {
	count := size(50, 500)
	if testhost.InSandbox(t, fmt.Sprint("--agent-delay=", time.Duration(count)*10*time.Millisecond)) {
		checkAll(t, slices.Repeat([]run{{timeout: 30 * time.Second}}, count), count)
	}
}

func TestManyAtOnceAgainstTheVMLimits(t *testing.T) {
	if testhost.InSandbox(t) {
		count, args := size(30, 100), []string{"--source=vm", "--vm-endpoint=" + os.Getenv("ARCLOGIN_VM_ENDPOINT")}
		checkAll(t, slices.Repeat([]run{{args: args, timeout: 30 * time.Second}}, count), count)
	}
}

// outcomes gives the exit code of each fault that lasts. One that passes is retried away if it heals.
var outcomes = []struct {
	fault emulator.Fault
	code  int
	heals bool
}{
	{emulator.Silent, 4, true}, {emulator.Unavailable, 4, true}, {emulator.Throttled, 4, true}, {emulator.FailAfterKey, 4, true},
	{emulator.DropAfterKey, 4, true}, {emulator.ForgetKey, 6, true}, {emulator.Refused, 6, false}, {emulator.RefusedAfterKey, 6, false},
	{emulator.EmptyToken, 7, false}, {emulator.BlankToken, 7, false}, {emulator.HTML, 7, false}, {emulator.Oversized, 7, false},
	{emulator.Redirect, 7, false}, {emulator.NoChallenge, 7, false}, {emulator.ChallengeElsewhere, 7, false},
	{emulator.ChallengeLink, 7, false}, {emulator.ChallengePipe, 7, false}, {emulator.ChallengeLarge, 7, false},
	{emulator.VMNotFound, 4, true}, {emulator.VMGone, 4, true}, {emulator.VMThrottled, 4, true}, {emulator.VMFailing, 4, true},
	{emulator.VMNoIdentity, 6, true}, {emulator.VMAmbiguous, 6, false},
	{emulator.ACRUnavailable, 4, true}, {emulator.ACRThrottled, 4, true}, {emulator.ACRFirewall, 8, false},
	{emulator.ACRRefused, 8, false}, {emulator.ACRRedirect, 7, false}, {emulator.ACREmptyToken, 7, false},
}

func TestRandomFaults(t *testing.T) {
	if !testhost.InSandbox(t, "--fault=stopped") {
		return
	}
	// Each run has a name, which it sends as its audience or its registry, and a plan of its own.
	var plans sync.Map
	azure := testhost.Must(emulator.New(emulator.Options{KeyDir: sandbox.KeyDir, Faults: func(fault emulator.Fault, r *http.Request) bool {
		if r == nil {
			return false
		}
		stored, _ := plans.Load(r.URL.Query().Get("resource"))
		if stored == nil {
			stored, _ = plans.Load(r.Host)
		}
		plan, ok := stored.(*emulator.Plan)
		return ok && plan.Strikes(fault, r)
	}}))(t)
	ca := testhost.Must(emulator.NewAuthority())(t)
	testhost.Must(azure.ServeAgent(emulator.AgentAddress))(t)
	vm := testhost.Must(azure.ServeVM("127.0.0.1:0"))(t)
	proxy := testhost.Must(azure.ServeProxy("127.0.0.1:0", testhost.Must(azure.ServeCloud("127.0.0.1:0", ca))(t)))(t)
	trust := testhost.Tree(t, map[string]string{"ca.pem": string(emulator.CertificatePEM(ca.Certificate))})

	random := rand.New(rand.NewPCG(1, 2))
	runs := make([]run, size(60, 2000))
	for i := range runs {
		outcome, name := outcomes[random.IntN(len(outcomes))], fmt.Sprintf("run%d.azurecr.io", i)
		r := run{
			args: []string{"--server-id=" + name}, code: outcome.code, timeout: 30 * time.Second,
			env: []string{"ARCLOGIN_VM_ENDPOINT=http://" + vm.Address, "HTTPS_PROXY=http://" + proxy.Address, "SSL_CERT_FILE=" + trust + "/ca.pem", "SSL_CERT_DIR=" + trust},
		}
		spec := string(outcome.fault)
		switch {
		case outcome.heals && random.IntN(3) > 0:
			spec, r.code = spec+":1", 0
		case r.code == 4:
			r.timeout = 2 * time.Second
		}
		switch {
		case strings.HasPrefix(spec, "vm-"):
			r.args = append(r.args, "--source=vm")
		case strings.HasPrefix(spec, "acr-"):
			r.args, r.stdin = []string{"acr"}, `{"kind":"CredentialProviderRequest","apiVersion":"credentialprovider.kubelet.k8s.io/v1","image":"`+name+`/app"}`
		}
		if random.IntN(2) == 0 {
			r.args, r.env = append(r.args, "-v"), append(r.env, "AZURE_SDK_GO_LOGGING=all")
		}
		plans.Store(name, testhost.Must(emulator.ParsePlan(spec))(t))
		runs[i] = r
	}
	checkAll(t, runs, 30)
}

func TestAKillLeavesTheOldFileOrTheNew(t *testing.T) {
	old := string(testhost.Must(os.ReadFile("../../testdata/kubeconfig/bootstrap-token.yaml"))(t)) + "padding: " + strings.Repeat("x", 200<<10) + "\n"
	convert := func() (cmd *exec.Cmd, path string) {
		path = filepath.Join(testhost.Tree(t, map[string]string{"kubeconfig": old}), "kubeconfig")
		return exec.Command(testhost.Binary("arclogin"), "kubeconfig", "--source=vm", "--from", path, "--out", path), path
	}
	cmd, path := convert()
	testhost.Check(t, cmd.Run())
	converted := string(testhost.Must(os.ReadFile(path))(t))

	random := rand.New(rand.NewPCG(3, 4))
	kills, midWrite := size(20, 300), 0
	for range kills {
		cmd, path := convert()
		entries := func() int { return len(testhost.Must(os.ReadDir(filepath.Dir(path)))(t)) }
		untouched := func() bool { return testhost.Must(os.Stat(path))(t).Size() == int64(len(old)) }
		testhost.Check(t, cmd.Start())
		// The kill is aimed at the write, which starts when the directory changes.
		for deadline := time.Now().Add(time.Minute); entries() == 1 && untouched(); {
			if time.Now().After(deadline) {
				t.Fatal("nothing was written")
			}
		}
		time.Sleep(time.Duration(random.IntN(3)) * 200 * time.Microsecond)
		_, _ = cmd.Process.Kill(), cmd.Wait() // it may have finished first
		if got := string(testhost.Must(os.ReadFile(path))(t)); got != old && got != converted {
			t.Fatalf("the file is neither: %d bytes", len(got))
		}
		midWrite += len(testhost.Must(filepath.Glob(filepath.Join(filepath.Dir(path), ".*.tmp")))(t))
	}
	t.Logf("%d kills, %d of them during the write of the file or its backup", kills, midWrite)
}
