// Package bench measures whole processes against the emulator. Run it with "make bench".
package bench
