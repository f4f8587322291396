// Package transport is the gateway's side of sockets: TLS, negotiation, heartbeats, and the
// conversations that share one.
//
// Each socket has a goroutine that reads, and each conversation one that runs its [Handler].
// [Server.Serve] owns the first kind, and they own the second.
package transport

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/internal/descriptors"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
)

// ioTimeout bounds a write, and the wait for the rest of a segment or of a call.
const ioTimeout = 30 * time.Second

// Server accepts sockets. Its exported fields are set before it serves.
type Server struct {
	Site  *mqi.Site
	Meter *link.Meter
	// Home returns how the home queue manager last negotiated, or nil. Clients are offered no more than that.
	Home func() *Manner
	// Accept returns the handler of a new conversation.
	Accept func(*Conversation) Handler

	certificates certificateCache
	sockets      atomic.Int64 // admitted
}

// Serve returns once ctx has ended and every socket is closed. Calls in progress may finish first.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	var sockets sync.WaitGroup
	defer sockets.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	guarded := descriptors.Guard(listener, func(cause error) { s.Site.Refused(cause) })
	for {
		conn, err := guarded.Accept()
		switch {
		case err == nil:
			sockets.Go(func() { s.serveSocket(ctx, conn) })
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			// Probably out of file descriptors, which passes.
			s.Site.Refused(mq.ResourceProblem.Because("accept a connection: %w", err))
			time.Sleep(50 * time.Millisecond)
		}
	}
}
