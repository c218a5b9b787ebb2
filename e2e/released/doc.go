// Package released holds the program to what its releases offered. Its tests see only the binaries
// and the public packages, so that no rewrite has a reason to change them. Add to them; remove nothing.
package released
