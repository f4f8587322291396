package node

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/xmitq"
)

// sockets are a pool member's connections to targets and home. A unit of work on one can hold a
// marker, which the store's next owner needs, so none stays open while the store is cut off.
type sockets struct {
	network client.Network
	store   *xmitq.Store
	open    sync.Map // of *socket
}

type socket struct {
	net.Conn
	all *sockets
}

func (s *socket) Close() error {
	s.all.open.Delete(s)
	return s.Conn.Close()
}

// dial is a [client.Network].
func (all *sockets) dial(ctx context.Context, address string) (net.Conn, error) {
	if all.store.IsCutOff() {
		return nil, fmt.Errorf("no connection is made while %w", xmitq.ErrAway)
	}
	conn, err := all.network.Open(ctx, address)
	if err != nil {
		return nil, err
	}
	s := &socket{conn, all}
	all.open.Store(s, nil)
	return s, nil
}

// watch closes them all whenever the store is cut off, until ctx ends.
func (all *sockets) watch(ctx context.Context, log *slog.Logger) {
	tick := time.NewTicker(250 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		if !all.store.IsCutOff() {
			continue
		}
		closed := 0
		for s := range all.open.Range {
			_ = s.(*socket).Close() // its user finds it broken, and settles any doubt on the next
			closed++
		}
		if closed > 0 {
			log.Warn("the store could not be written for a lease's time, so connections to targets and home were closed", "connections", closed)
		}
	}
}
