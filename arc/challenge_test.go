package arc

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/arclogin/arclogin/internal/testhost"
)

func TestVetChallenge(t *testing.T) {
	root := testhost.Tree(t, map[string]string{
		"tokens/good.key": "key", "tokens/full.key": strings.Repeat("k", 4096), "tokens/over.key": strings.Repeat("k", 4097),
		"tokens/empty.key": "", "tokens/lines.key": "a\r\nb: c", "tokens/good.txt": "key", "tokens/dir.key/in.key": "key",
		"tokens2/good.key": "key", "outside.key": "key",
	})
	host := Host{KeyDir: filepath.Join(root, "tokens")}
	in := "Basic realm=" + host.KeyDir + string(filepath.Separator)
	for header, want := range map[string]error{
		in + "good.key":                     nil,
		in + "full.key":                     nil,
		in + "gone.key":                     fs.ErrNotExist,
		in + "over.key":                     ErrBadChallenge,
		in + "empty.key":                    ErrBadChallenge,
		in + "lines.key":                    ErrBadChallenge,
		in + "good.txt":                     ErrBadChallenge,
		in + "dir.key":                      ErrBadChallenge,
		in + "dir.key/in.key":               ErrBadChallenge,
		in + "../outside.key":               ErrBadChallenge,
		in + "../tokens/good.key":           ErrBadChallenge,
		in + "good.txt:stream.key":          ErrBadChallenge,
		in + "good.key, " + in + "good.key": ErrBadChallenge,
		in[:len(in)-1] + "2/good.key":       ErrBadChallenge,
		"Basic realm=good.key":              ErrBadChallenge,
		"Bearer realm=x":                    ErrBadChallenge,
	} {
		if _, err := host.VetChallenge(header); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", header, err, want)
		}
	}
}

func FuzzChallenge(f *testing.F) {
	host := Host{KeyDir: filepath.FromSlash("/keys")}
	f.Add("Basic realm=/keys/a.key")
	f.Add("Basic realm=/keys/../a.key")
	f.Add("Basic realm=/keys/Basic realm=a.key")
	f.Fuzz(func(t *testing.T, header string) {
		path, err := host.keyPath(header)
		if err == nil && (filepath.Dir(path) != host.KeyDir || filepath.Ext(path) != ".key" || strings.Contains(path, "realm=")) {
			t.Errorf("accepted %q", path)
		}
	})
}
