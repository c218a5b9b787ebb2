// Package stress runs many copies of arclogin at once, against faults.
// "make test" runs it small, and "make stress" at full size.
package stress
