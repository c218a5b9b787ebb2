//go:build !linux && !windows

package arc

// There is no Arc agent for this system.
func localHost(func(string) string) Host { return Host{} }

func samePath(a, b string) bool { return a == b }
