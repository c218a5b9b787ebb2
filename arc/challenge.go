package arc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/arclogin/arclogin/internal/safetext"
)

const maxKeySize = 4096

// ErrBadChallenge marks a challenge that the real agent would not send.
var ErrBadChallenge = errors.New("sent a challenge that cannot be trusted")

// VetChallenge checks a Www-Authenticate header and returns the path of its key.
// Any local user can take the agent's port while it is down, and the file named here
// is sent to whoever answered, so only a key in the key directory will do.
//
// The error is ErrBadChallenge, or else the *fs.PathError from reading a key that is in the right place.
func (h Host) VetChallenge(header string) (string, error) {
	path, err := h.keyPath(header)
	if err != nil {
		return "", err
	}
	info, err := os.Lstat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%w: %s is not a regular file", ErrBadChallenge, path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	key, err := io.ReadAll(io.LimitReader(file, maxKeySize+1))
	switch {
	case err != nil:
		return "", err
	case len(key) > maxKeySize:
		return "", fmt.Errorf("%w: %s is larger than %d bytes", ErrBadChallenge, path, maxKeySize)
	case !safetext.IsToken(string(key)):
		return "", fmt.Errorf("%w: %s does not hold a key", ErrBadChallenge, path)
	}
	return path, nil
}

// keyPath builds the path from our own key directory and the challenge's file name alone.
func (h Host) keyPath(header string) (string, error) {
	named, ok := strings.CutPrefix(header, "Basic realm=")
	if !ok {
		return "", fmt.Errorf("%w: it names no key file", ErrBadChallenge)
	}
	name := filepath.Base(named)
	path := filepath.Join(h.KeyDir, name)
	if h.KeyDir == "" || !isKeyName(name) || !samePath(named, path) {
		return "", fmt.Errorf("%w: %q is not a .key file in %s", ErrBadChallenge, safetext.Excerpt(named), h.KeyDir)
	}
	return path, nil
}

func isKeyName(name string) bool {
	isPlain := len(name) <= 255 && safetext.ContainsOnly(name, "-_.")
	// IsLocal rules out Windows device names such as NUL.key.
	return isPlain && strings.HasSuffix(name, ".key") && filepath.IsLocal(name)
}
