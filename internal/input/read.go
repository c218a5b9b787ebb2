package input

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/arclogin/arclogin/internal/safetext"
)

// MaxSize bounds every file and stream that we read.
const MaxSize = 1 << 20

// ReadAll reads r, which name describes, up to MaxSize.
func ReadAll(name string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, unreadable(name, err)
	}
	if len(data) > MaxSize {
		return nil, Errorf("%s is larger than 1 MiB", safetext.Line(name)).WithFix("check that it is the right input, or make it smaller")
	}
	return data, nil
}

// Await returns what read does, unless ctx ends first. A read cannot be interrupted:
// a pipe's writer may never close it, and a network file system may hang.
func Await[T any](ctx context.Context, name string, read func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
	}
	// A file that was opened just at the deadline is not what used up the time.
	select {
	case err := <-done:
		return value, err
	case <-time.After(100 * time.Millisecond):
		return none, Errorf("%s did not end before the deadline", safetext.Line(name)).WithFix("if it is a pipe, check that its writer writes and closes it; otherwise check its file system")
	}
}

// ReadStdin reads a request from a stream that its writer may never close.
func ReadStdin(ctx context.Context, stdin io.Reader) ([]byte, error) {
	return Await(ctx, "stdin", func() ([]byte, error) { return ReadAll("stdin", stdin) })
}

// ReadFile reads a file that the user named. It may be a pipe.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer file.Close()
	return ReadAll(path, file)
}

// ReadRegularFile reads a file that we went looking for, where a pipe would hang the run.
// A link to the null device, systemd's way to mask a file, reads as empty.
func ReadRegularFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	if info.Mode().IsRegular() {
		return ReadFile(path)
	}
	if SameFile(path, os.DevNull) {
		return nil, nil
	}
	return nil, Errorf("%s is not a regular file", safetext.Line(path)).WithFix("replace it with a file, or remove it")
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return Errorf("cannot read %s: %w", safetext.Line(name), err).WithFix("check the path, and that this user may read it")
}

// Text decodes UTF-8 or UTF-16, with or without a byte-order mark, and ends every line with "\n".
func Text(data []byte) string {
	text := string(data)
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), len(data) > 1 && data[0] != 0 && data[1] == 0:
		text = decodeUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), len(data) > 1 && data[0] == 0 && data[1] != 0:
		text = decodeUTF16(data, binary.BigEndian)
	}
	text = strings.TrimLeft(text, "\ufeff")
	// "\r\r\n" is what a second conversion to Windows line ends leaves.
	for _, end := range []string{"\r\r\n", "\r\n", "\r"} {
		text = strings.ReplaceAll(text, end, "\n")
	}
	return text
}

func decodeUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}
