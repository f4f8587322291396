package transport

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

const firstConversation = 1

// Socket is one TCP connection and the conversations that share it.
type Socket struct {
	server      *Server
	link        *link.Conn
	ctx         context.Context // ends when the socket is closed
	close       context.CancelFunc
	header      wire.Header // the client's byte order and character set
	agreed      wire.Initial
	certificate *x509.Certificate // verified, or nil
	isSecure    bool
	userID      wire.UserID // sent once for all conversations
	admitted    bool        // it counts towards limits.connections
	connected   func() bool // stops the handshake's clock

	// See gate.go.
	leaving, stopping, dismissed atomic.Bool
	movable                      atomic.Bool // its client reconnects by itself
	carries                      atomic.Bool // it has had a put or a get
	nudged                       moment

	serving sync.WaitGroup
	openMu  sync.Mutex // guards open, which only the reader changes
	open    map[int32]*Conversation
}

func (server *Server) serveSocket(ctx context.Context, conn net.Conn) {
	s, site := &Socket{server: server, open: map[int32]*Conversation{}}, server.Site
	s.ctx, s.close = context.WithCancel(context.Background())
	defer s.close()
	context.AfterFunc(s.ctx, func() { _ = conn.Close() })
	limit := site.File().Limits.Handshake
	handshake := time.AfterFunc(limit, func() {
		site.Refused(fmt.Errorf("no MQCONN within limits.handshake, %s", limit), "address", conn.RemoteAddr())
		s.close()
	})
	s.connected = handshake.Stop
	defer handshake.Stop()

	stopped := make(chan struct{})
	cancelStop := context.AfterFunc(ctx, func() {
		s.stop()
		close(stopped)
	})
	if err := s.serve(conn); s.isNews(err) {
		site.Refused(err, "address", conn.RemoteAddr())
	}
	s.close()
	for id := range s.open {
		s.end(id)
	}
	s.serving.Wait()
	if !cancelStop() {
		<-stopped
	}
	if s.admitted {
		server.sockets.Add(-1)
	}
}

// isNews reports whether an error is worth logging: neither side just hung up.
func (s *Socket) isNews(err error) bool {
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
	return err != nil && !hungUp && s.ctx.Err() == nil
}

// serve drops a client that stays silent for two heartbeats, which frees what a half-open connection holds.
func (s *Socket) serve(conn net.Conn) error {
	if err := s.handshake(conn); err != nil {
		return err
	}
	var heartbeat time.Duration
	if s.agreed.Sharing > 0 {
		heartbeat = time.Duration(s.agreed.Heartbeat) * time.Second
	}
	for {
		segment, err := s.link.ReadLive(s.header, heartbeat)
		if err == nil {
			err = s.dispatch(segment)
		}
		if err != nil {
			return err
		}
	}
}

func (s *Socket) dispatch(segment wire.Segment) error {
	switch segment.Type {
	case wire.TypeStatus:
		if segment.Flags&wire.FlagCloseChannel == 0 {
			return nil
		}
		return io.EOF
	case wire.TypeSocketAction:
		return s.act(segment)
	case wire.TypeUserID:
		_, err := segment.Decode(&s.userID)
		return err
	}
	id := max(segment.Conversation, firstConversation)
	c := s.open[id]
	if c == nil {
		return fmt.Errorf("%s came for conversation %d, which was not started", segment.Type, id)
	}
	if segment.Type == wire.TypeConnect {
		c.userID.Store(new(s.userID))
	}
	if t := segment.Type; !s.carries.Load() && (segment.IsPut() || t == wire.TypeGet || t == wire.TypeDemand || t.IsXA()) {
		s.carries.Store(true)
	}
	s.link.ReadAhead()
	if len(s.open) == 1 {
		if taken, err := c.takeInPlace(segment); taken {
			s.link.Recycle()
			return err
		}
	}
	return c.post(segment)
}

func (s *Socket) act(segment wire.Segment) error {
	var action wire.SocketAction
	if _, err := segment.Decode(&action); err != nil {
		return err
	}
	switch id := action.Conversation; action.Action {
	case wire.ActionEnd:
		s.end(id)
	case wire.ActionStart:
		if s.open[id] != nil || len(s.open) >= int(s.agreed.Sharing) {
			return mq.MaxConnsLimitReached.Because("conversation %d is a repeat, or past the %d agreed for one socket", id, s.agreed.Sharing)
		}
		s.start(id)
		h := segment.With(wire.TypeSocketAction, 0)
		h.Framing, h.Conversation, action.Action = wire.Multiplexed, id, wire.ActionStarted
		return s.link.Control(h, &action)
	}
	return nil
}

func (s *Socket) start(id int32) {
	c := newConversation(s, id)
	s.openMu.Lock()
	s.open[id] = c
	s.openMu.Unlock()
	s.serving.Go(func() {
		if err := c.serve(); err != nil {
			if s.isNews(err) {
				c.Refused(err)
			}
			s.close()
		}
	})
}

func (s *Socket) end(id int32) {
	s.openMu.Lock()
	defer s.openMu.Unlock()
	if c := s.open[id]; c != nil {
		delete(s.open, id)
		close(c.inbox)
	}
}
