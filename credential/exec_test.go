package credential

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/arclogin/arclogin/internal/testhost"
)

func TestMarshalExec(t *testing.T) {
	got := testhost.Must(MarshalExec(ExecV1beta1, "t", time.Unix(60, 0)))(t)
	want := `{"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1beta1","spec":{"interactive":false},` +
		`"status":{"expirationTimestamp":"1970-01-01T00:01:00Z","token":"t"}}` + "\n"
	if string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestEarlyExpiry(t *testing.T) {
	now := time.Unix(1000, 0)
	for life, want := range map[time.Duration]time.Duration{
		24 * time.Hour: 24*time.Hour - 5*time.Minute, 4 * time.Minute: 2 * time.Minute, time.Second: time.Second, 0: time.Minute, -72 * time.Hour: time.Minute,
	} {
		if got := EarlyExpiry(now, life).Sub(now); got != want {
			t.Errorf("life %s: got %s, want %s", life, got, want)
		}
	}
}

func TestExpiryIsNeverPastAndNeverLate(t *testing.T) {
	testhost.Property(t, func(r *rapid.T) {
		now := time.Unix(rapid.Int64Range(0, 1<<33).Draw(r, "seconds"), rapid.Int64Range(0, 1e9-1).Draw(r, "nanoseconds"))
		life := time.Duration(rapid.OneOf(rapid.Int64(), rapid.Int64Range(-3e9, 3e9)).Draw(r, "life"))
		expiry := EarlyExpiry(now, life)
		if !expiry.After(now) || expiry.Nanosecond() != 0 || life >= time.Second && expiry.After(now.Add(life)) {
			r.Fatalf("now %s, life %s: expiry %s", now, life, expiry)
		}
	})
}

func FuzzExecInfo(f *testing.F) {
	f.Add(`{"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1","spec":{"interactive":false}}`)
	f.Add(`{"apiVersion":7}`)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, info string) {
		if version, err := ParseExecInfo(info); (err == nil) != (version == ExecV1 || version == ExecV1beta1) {
			t.Errorf("got %q, %v", version, err)
		}
	})
}
