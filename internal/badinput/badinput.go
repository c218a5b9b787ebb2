// Package badinput is the error for a bad flag, setting, file or request. It carries the fix.
package badinput

import "fmt"

// Error is a bad flag, setting, file or request.
type Error struct {
	cause error
	// Fix says what to do about it.
	Fix string
}

// Errorf returns an Error with the given cause.
func Errorf(format string, args ...any) *Error {
	return &Error{cause: fmt.Errorf(format, args...)}
}

// WithFix sets e.Fix and returns e.
func (e *Error) WithFix(fix string) *Error {
	e.Fix = fix
	return e
}

func (e *Error) Error() string { return e.cause.Error() }
func (e *Error) Unwrap() error { return e.cause }
