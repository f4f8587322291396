// Package stage runs gateways inside a test's own process, on a network in memory, so that
// testing/synctest's clock drives them. Its [Actor] makes one behave as IBM's queue manager may.
package stage

import (
	"context"
	"net"
	"sync"
	"syscall"
)

// Network is addresses with no sockets behind them. The zero value is ready for use.
type Network struct {
	mu        sync.Mutex
	listeners map[string]*listener
}

type listener struct {
	address address
	arrived chan net.Conn
	closed  context.Context
	close   context.CancelFunc
}

type address string

func (address) Network() string  { return "memory" }
func (a address) String() string { return string(a) }

// Listen takes an address, also from an earlier listener.
func (n *Network) Listen(at string) net.Listener {
	l := &listener{address: address(at), arrived: make(chan net.Conn)}
	l.closed, l.close = context.WithCancel(context.Background())
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners == nil {
		n.listeners = map[string]*listener{}
	}
	n.listeners[at] = l
	return l
}

// Dial is an [client.Network].
func (n *Network) Dial(ctx context.Context, at string) (net.Conn, error) {
	n.mu.Lock()
	l := n.listeners[at]
	n.mu.Unlock()
	if l == nil {
		return nil, syscall.ECONNREFUSED
	}
	ours, theirs := net.Pipe()
	select {
	case l.arrived <- theirs:
		return ours, nil
	case <-l.closed.Done():
		return nil, syscall.ECONNREFUSED
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.arrived:
		return conn, nil
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error   { l.close(); return nil }
func (l *listener) Addr() net.Addr { return l.address }
