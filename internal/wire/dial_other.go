//go:build !linux

package wire

import (
	"context"
	"net"
)

// Dial is the DialFunc for the real network.
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, address)
}
