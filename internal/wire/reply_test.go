package wire

import (
	"net/http"
	"testing"
	"time"
)

func TestRetryAfter(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"3": 3 * time.Second, "": 0, "-1": 0, "soon": 0, "99999999999999999999": 0,
		"Mon, 02 Jan 2006 15:04:09 GMT": 4 * time.Second,
		"Mon, 02 Jan 2006 15:04:00 GMT": 0,
	} {
		reply := Reply{Header: http.Header{"Retry-After": {value}, "Date": {"Mon, 02 Jan 2006 15:04:05 GMT"}}}
		if got := reply.RetryAfter(); got != want {
			t.Errorf("%q: got %s, want %s", value, got, want)
		}
	}
}
