package doctor

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/testhost"
	"github.com/arclogin/arclogin/internal/wire"
)

// These cover what the real API server of the end-to-end tests cannot be made to do.

func fakeAPIServer(t *testing.T, handler http.HandlerFunc) *apiServer {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	config := &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: emulator.CertificatePEM(server.Certificate())}}
	return testhost.Must(newAPIServer(config, Doctor{Token: invocation.NewToken(), Dial: wire.Dial, Log: wire.Log{Trace: func(string) {}, Notify: func(string) {}}}))(t)
}

func TestClockSkew(t *testing.T) {
	api := fakeAPIServer(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	if check := api.checkReachable(t.Context()); check.Status != OK {
		t.Fatalf("got %+v", check)
	}
	for skew, want := range map[time.Duration]string{time.Minute: "agrees", time.Hour: "1h0m0s ahead of", -48 * time.Hour: "2 days behind"} {
		if check := api.checkClock(api.date.Add(skew)); !strings.Contains(check.Detail, want) || (check.Status == OK) != (want == "agrees") {
			t.Errorf("%s: got %+v", skew, check)
		}
	}
}

func TestServersWithoutTheReview(t *testing.T) {
	const token = "e30.eyJvaWQiOiJ0aGUtb2lkIn0.c2ln" // {"oid":"the-oid"}
	for served, want := range map[string]string{"/v1beta1/": "reviewed", "none": "the-oid"} {
		for _, status := range []int{http.StatusNotFound, http.StatusForbidden} {
			api := fakeAPIServer(t, func(w http.ResponseWriter, r *http.Request) {
				if !strings.Contains(r.URL.Path, served) {
					w.WriteHeader(status)
					return
				}
				_, _ = io.WriteString(w, `{"status":{"userInfo":{"username":"reviewed"}}}`)
			})
			if name, check := api.whoIs(t.Context(), token); name != want || check.Status != OK {
				t.Errorf("%s, %d: got %q, %+v", served, status, name, check)
			}
		}
	}
}

func TestAHostileNameStaysText(t *testing.T) {
	api := fakeAPIServer(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"status":{"allowed":false,"userInfo":{"username":"a\u001b[2J\n$(reboot) 'b'"}}}`)
	})
	name, _ := api.whoIs(t.Context(), "token")
	var report Report
	(&chain{report: &report}).check("authorization", func() Check {
		return api.mayJoin(t.Context(), caller{name: name, token: "token"}, &clientcmdv1.AuthInfo{})
	})
	if text := report.Text(false); !strings.Contains(text, `'--user=a[2J $(reboot) '\''b'\'''`) || strings.Contains(text, "\x1b") {
		t.Errorf("got:\n%s", text)
	}
	if !strings.HasPrefix(report.Text(true), "\x1b[31mfail") {
		t.Error("a failure is not red")
	}
}

func TestALongWordStillRunsWhenPasted(t *testing.T) {
	for _, word := range []string{strings.Repeat("/long", 50), strings.Repeat(`{"a": "$b"} `, 30), strings.Repeat("it's ", 5)} {
		text := command("printf", "%s", word).wrapped()
		if got := testhost.Must(exec.Command("sh", "-c", text).Output())(t); string(got) != word || regexp.MustCompile(`.{101}`).MatchString(text) {
			t.Errorf("got %q from:\n%s", got, text)
		}
	}
}
