// Package e2e tests arclogin against real Kubernetes programs. Run it with "make e2e", as root.
package e2e
