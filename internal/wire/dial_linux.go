package wire

import (
	"context"
	"net"
	"syscall"
)

// Dial is the DialFunc for the real network.
//
// The agent's port lies in Linux's range of source ports, so while the agent is down a poll
// can connect to itself. Without SO_REUSEADDR, that socket would then keep the agent from
// listening for a minute.
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Control: func(_, _ string, socket syscall.RawConn) error {
		return socket.Control(func(fd uintptr) {
			// If this fails, the connection still works.
			_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
		})
	}}
	return dialer.DialContext(ctx, network, address)
}
