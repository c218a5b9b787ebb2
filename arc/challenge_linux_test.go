package arc

import (
	"errors"
	"testing"
)

func TestKeyPathIsCaseSensitiveOnLinux(t *testing.T) {
	host := Host{KeyDir: "/agent/tokens"}
	for named, want := range map[string]error{"/agent/tokens/a.key": nil, "/agent/TOKENS/a.key": ErrBadChallenge} {
		if _, err := host.keyPath("Basic realm=" + named); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", named, err, want)
		}
	}
}
