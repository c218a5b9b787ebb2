package emulator

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newEmulator(t *testing.T, options Options, faults ...string) *Emulator {
	plan, err := ParsePlan(faults...)
	check(t, err)
	options.KeyDir, options.Faults = t.TempDir(), plan.Strikes
	e, err := New(options)
	check(t, err)
	return e
}

// agentURL serves an agent until the test ends, and returns a good request for it.
func agentURL(t *testing.T, e *Emulator, machine Identity) string {
	server, err := e.ServeAgentOf(machine, "127.0.0.1:0")
	check(t, err)
	t.Cleanup(server.Close)
	return "http://" + server.Address + "/metadata/identity/oauth2/token?api-version=2020-06-01&resource=r"
}

type answer struct {
	status     int
	key, token string
}

// ask makes one request, and reads the key if the answer is a challenge.
func ask(ctx context.Context, url, key string) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("Metadata", "true")
	if key != "" {
		request.Header.Set("Authorization", "Basic "+key)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	if path, challenged := strings.CutPrefix(response.Header.Get("Www-Authenticate"), "Basic realm="); challenged {
		content, err := os.ReadFile(path)
		return answer{status: response.StatusCode, key: string(content)}, err
	}
	var body map[string]string
	err = json.NewDecoder(response.Body).Decode(&body)
	return answer{status: response.StatusCode, token: body["access_token"]}, err
}

func mustAsk(t *testing.T, url, key string) answer {
	t.Helper()
	got, err := ask(t.Context(), url, key)
	check(t, err)
	return got
}

func TestMachinesShareOneIssuer(t *testing.T) {
	e := newEmulator(t, Options{})
	for _, machine := range []Identity{SystemIdentity, Machine(ResourceGroup, "Edge-02", "a", "b"), Machine("other", "Edge-02")} {
		url := agentURL(t, e, machine)
		claims, valid := e.verify(mustAsk(t, url, mustAsk(t, url, "").key).token, &e.key.PublicKey, "r")
		if !valid || claims.ObjectID != machine.ObjectID || claims.ResourceID != machine.ResourceID || !slices.Equal(claims.Groups, machine.Groups) {
			t.Errorf("%+v got %+v", machine, claims)
		}
	}
}

func TestUnknownParametersAreRefused(t *testing.T) {
	e := newEmulator(t, Options{})
	vm, err := e.ServeVM("127.0.0.1:0")
	check(t, err)
	defer vm.Close()
	for url, plain := range map[string]int{
		agentURL(t, e, SystemIdentity): http.StatusUnauthorized,
		"http://" + vm.Address + "/metadata/identity/oauth2/token?api-version=2018-02-01&resource=r": http.StatusOK,
	} {
		for extra, want := range map[string]int{"": plain, "&bypass_cache=true": http.StatusBadRequest, "&xms_cc=": http.StatusBadRequest} {
			if got := mustAsk(t, url+extra, "").status; got != want {
				t.Errorf("%s: %d, want %d", url+extra, got, want)
			}
		}
	}
}

func TestASlowRequestHoldsTheQueueUntilItsClientLeaves(t *testing.T) {
	lingering := make(chan struct{})
	e := newEmulator(t, Options{Slowness: time.Hour})
	e.options.Faults = func(fault Fault, _ *http.Request) bool {
		if fault == Slow {
			close(lingering)
		}
		return fault == Slow || fault == OneAtATime
	}
	url := agentURL(t, e, SystemIdentity)
	key := mustAsk(t, url, "").key
	first, leave := context.WithCancel(t.Context())
	defer leave()
	go func() { _, _ = ask(first, url, key) }() // it ends in the cancellation
	<-lingering

	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if got, err := ask(brief, url, ""); err == nil {
		t.Errorf("a second request was served: %+v", got)
	}
	leave()
	if mustAsk(t, url, "").key == "" {
		t.Error("no challenge once the queue was free")
	}
}

func TestASlowAgentAnswersInTheEnd(t *testing.T) {
	url := agentURL(t, newEmulator(t, Options{Slowness: time.Millisecond}, "slow"), SystemIdentity)
	if got := mustAsk(t, url, mustAsk(t, url, "").key); got.token == "" {
		t.Errorf("no token: %+v", got)
	}
}

func TestKeptKeys(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	made, err := KeptKeys(dir)
	check(t, err)
	loaded, err := KeptKeys(dir)
	check(t, err)
	if !made.Signing.Equal(loaded.Signing) || !made.Authority.Certificate.Equal(loaded.Authority.Certificate) {
		t.Error("the keys changed")
	}
	check(t, os.WriteFile(filepath.Join(dir, signingKeyFile), []byte("junk"), 0o600))
	if _, err := KeptKeys(dir); err == nil {
		t.Error("a damaged key was accepted or replaced")
	}
}
