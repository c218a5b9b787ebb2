// Package harness runs the real programs that the whole-system tests share: a control plane and a
// registry. They listen on fixed ports, so the caller must be in a network namespace of its own.
package harness
