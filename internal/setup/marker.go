package setup

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/arclogin/arclogin/internal/document"
	"github.com/arclogin/arclogin/internal/safefile"
)

// marker is the first line of each file that setup writes. It is all that --undo has to go by.
type marker struct {
	// backup is what to put after the file's name to find the one that it replaced, or noBackup.
	backup string
	// mode is that file's, and dirs counts the directories that were made for this one.
	mode fs.FileMode
	dirs int
}

const noBackup = "-"

const markerFormat = "# Written by arclogin setup. --undo takes it back, unless it is edited. backup=%s mode=%o dirs=%d sum=%x\n"

func (k marker) stamp(body []byte) []byte {
	sum := sha256.Sum256(body)
	return append(fmt.Appendf(nil, markerFormat, k.backup, uint32(k.mode), k.dirs, sum[:6]), body...)
}

// unstamp splits a file. If it has no marker, k is zero.
func unstamp(file []byte) (k marker, body []byte, unedited bool) {
	var sum []byte
	at := bytes.Index(file, []byte(markerFormat[:len("# Written by arclogin setup.")]))
	if _, err := fmt.Sscanf(string(file[max(at, 0):]), markerFormat, &k.backup, &k.mode, &k.dirs, &sum); err != nil {
		return marker{}, file, false
	}
	_, body, _ = bytes.Cut(file[at:], []byte("\n"))
	body = slices.Concat(file[:at], body)
	return k, body, bytes.Equal(k.stamp(body), file)
}

// write plans a file that --undo can take back: whatever else was there is kept in a backup.
func (p *Plan) write(path string, mode fs.FileMode, makeBody func(old []byte) ([]byte, error)) (content []byte, err error) {
	path = p.machine.Root + path
	change, err := plan(path, func(old []byte) ([]byte, bool, error) {
		k, oldBody, unedited := unstamp(old)
		body, err := makeBody(oldBody)
		switch info, _ := os.Stat(path); {
		case old != nil && (bytes.Equal(body, oldBody) || !unedited && sameDocument(body, oldBody)):
			return old, false, err
		case unedited:
		case old != nil && info != nil:
			k = marker{backup: strings.TrimPrefix(safefile.BackupName(path, old), path), mode: info.Mode().Perm()}
		default:
			k = marker{backup: noBackup}
			for dir := filepath.Dir(path); !safefile.Exists(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
				k.dirs++
			}
		}
		return k.stamp(body), !unedited, err
	})
	if change.mode = mode; change.Status == Changed && len(change.old) == 0 {
		change.Backup = safefile.BackupName(path, nil) // so that even an empty file comes back
	}
	p.add(change)
	return change.content, err
}

func (p *Plan) writeAll(path string, mode fs.FileMode, body []byte) error {
	_, err := p.write(path, mode, func([]byte) ([]byte, error) { return body, nil })
	return err
}

func sameDocument(a, b []byte) bool {
	first, errFirst := document.ToJSON("", a)
	second, errSecond := document.ToJSON("", b)
	return errFirst == nil && errSecond == nil && bytes.Equal(first, second)
}

// markedLink spells a link's target as nobody else would, because a link has no first line.
func markedLink(program string) string { return filepath.Dir(program) + "/./" + filepath.Base(program) }

func isMarkedLink(path string) bool {
	target, err := os.Readlink(path)
	return err == nil && target == markedLink(target)
}
