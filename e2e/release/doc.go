// Package release tests the files that "make dist" writes. Run it with "make test-dist".
package release
