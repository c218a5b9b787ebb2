package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// LayInPlace creates the host's files on the real machine, for root where there are no
// namespaces. Other runs wait until remove is called.
func (h Host) LayInPlace() (remove func() error, err error) {
	files, err := h.layout()
	if err != nil {
		return nil, err
	}
	// Locking a directory leaves no lock file behind.
	lock, err := os.Open("/var")
	if err != nil {
		return nil, err
	}
	var made []string
	remove = func() error {
		defer lock.Close()
		var errs []error
		for _, path := range slices.Backward(made) {
			if isTrace(path) {
				errs = append(errs, os.RemoveAll(path))
			} else {
				_ = os.Remove(path) // a shared parent stays if someone else has used it since
			}
		}
		return errors.Join(errs...)
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(err, remove())
	}
	for _, trace := range traces {
		if _, err := os.Lstat(trace); err == nil {
			return nil, errors.Join(fmt.Errorf("%s exists and may belong to a real agent; if a killed run left it, remove it", trace), remove())
		}
	}
	if made, err = create(files); err != nil {
		return nil, errors.Join(err, remove())
	}
	return remove, nil
}
