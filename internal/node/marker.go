package node

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/arclogin/arclogin/internal/input"
)

// marker is the first line of each file that setup writes. It is all that --undo has to go by.
type marker struct {
	// backup is what to put after the file's name to find the one that it replaced, or "-".
	backup string
	// mode is that file's, and dirs counts the directories that were made for this one.
	mode fs.FileMode
	dirs int
}

const markerFormat = "# Written by arclogin setup. --undo takes it back, unless it is edited. backup=%s mode=%o dirs=%d sum=%x\n"

func (k marker) stamp(body []byte) []byte {
	sum := sha256.Sum256(body)
	return append(fmt.Appendf(nil, markerFormat, k.backup, uint32(k.mode), k.dirs, sum[:6]), body...)
}

// unstamp splits a file. If it has no marker, k is zero.
func unstamp(file []byte) (k marker, body []byte, unedited bool) {
	var sum []byte
	if _, err := fmt.Sscanf(string(file), markerFormat, &k.backup, &k.mode, &k.dirs, &sum); err != nil {
		return marker{}, file, false
	}
	_, body, _ = bytes.Cut(file, []byte("\n"))
	return k, body, bytes.Equal(k.stamp(body), file)
}

// planMarked plans a file that --undo can take back: whatever else was there is kept in a backup.
func planMarked(path string, mode fs.FileMode, makeBody func(old []byte) ([]byte, error)) (Change, error) {
	change, err := plan(path, func(old []byte) ([]byte, bool, error) {
		k, oldBody, unedited := unstamp(old)
		body, err := makeBody(oldBody)
		switch info, _ := os.Stat(path); {
		case old != nil && (bytes.Equal(body, oldBody) || !unedited && sameDocument(body, oldBody)):
			return old, false, err
		case unedited:
		case old != nil && info != nil:
			k = marker{backup: strings.TrimPrefix(backupName(path, old), path), mode: info.Mode().Perm()}
		default:
			k = marker{backup: "-"}
			for dir := filepath.Dir(path); !(Machine{}).exists(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
				k.dirs++
			}
		}
		return k.stamp(body), !unedited, err
	})
	if change.mode = mode; change.Status == Changed && len(change.old) == 0 {
		change.Backup = backupName(path, nil) // so that even an empty file comes back
	}
	return change, err
}

func sameDocument(a, b []byte) bool {
	first, errFirst := input.ToJSON("", a)
	second, errSecond := input.ToJSON("", b)
	return errFirst == nil && errSecond == nil && bytes.Equal(first, second)
}

// markedLink spells a link's target as nobody else would, because a link has no first line.
func markedLink(program string) string { return filepath.Dir(program) + "/./" + filepath.Base(program) }
