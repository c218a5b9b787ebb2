// Package vm tests arclogin on a booted Debian node, under qemu's software emulation. Run it with
// "make e2e-vm", as root; SCENARIO=NAME runs one scenario.
package vm
