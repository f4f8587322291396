package gateway

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// shutdownGrace is how long a call in progress may take once the gateway is stopping.
const shutdownGrace = 3 * time.Second

// socket is one TCP connection and the conversations that share it.
type socket struct {
	*Gateway
	link        *link.Conn
	ctx         context.Context // ends when the socket is closed
	close       context.CancelFunc
	header      wire.Header // the client's byte order and character set
	agreed      wire.Initial
	certificate *x509.Certificate // verified, or nil
	userID      wire.UserID       // sent once for all conversations
	connected   func() bool       // stops the handshake's clock
	leaving     atomic.Bool       // it is being closed so that its application moves
	stopping    atomic.Bool
	dismissed   atomic.Bool

	serving sync.WaitGroup
	own     sync.Mutex // guards open, which only the reader changes
	open    map[int32]*conversation
}

func (g *Gateway) serveSocket(ctx context.Context, conn net.Conn) {
	s := &socket{Gateway: g, open: map[int32]*conversation{}}
	s.ctx, s.close = context.WithCancel(context.Background())
	defer s.close()
	context.AfterFunc(s.ctx, func() { _ = conn.Close() })
	limit := g.Table().File.Limits.Handshake
	handshake := time.AfterFunc(limit, func() {
		g.refused(fmt.Errorf("no MQCONN within limits.handshake, %s", limit), "address", conn.RemoteAddr())
		s.close()
	})
	s.connected = handshake.Stop
	defer handshake.Stop()

	stopped := make(chan struct{})
	cancelStop := context.AfterFunc(ctx, func() { defer close(stopped); s.stop() })
	err := s.serve(conn)
	if s.ctx.Err() == nil && err != nil && !isHangUp(err) {
		g.refused(err, "address", conn.RemoteAddr())
	}
	s.close()
	for id := range s.open {
		s.end(id)
	}
	s.serving.Wait()
	if !cancelStop() {
		<-stopped
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.sockets, s)
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// stop closes the socket once no call is in progress, so that each stored put gets its answer.
func (s *socket) stop() {
	s.stopping.Store(true)
	for deadline := time.Now().Add(shutdownGrace); s.ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(movePoll) {
		if s.all(func(c *conversation) bool { return c.activity.Load() != inCall }) {
			break
		}
	}
	s.dismiss()
}

func (s *socket) all(test func(*conversation) bool) bool {
	s.own.Lock()
	defer s.own.Unlock()
	for _, c := range s.open {
		if !test(c) {
			return false
		}
	}
	return true
}

func (s *socket) serve(conn net.Conn) error {
	if err := s.handshake(conn); err != nil {
		return err
	}
	for {
		segment, err := s.next()
		if err == nil {
			err = s.dispatch(segment)
		}
		if err != nil {
			return err
		}
	}
}

// next asks a quiet client for a heartbeat, and drops one that stays silent. That frees what a half-open connection holds.
func (s *socket) next() (wire.Segment, error) {
	var interval time.Duration
	if s.agreed.Sharing > 0 {
		interval = time.Duration(s.agreed.Heartbeat) * time.Second
	}
	err := s.link.Await(interval)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		if err = s.heartbeat(wire.FlagWhole | wire.FlagConfirm); err == nil {
			err = s.link.Await(interval)
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = fmt.Errorf("the client was silent for two heartbeats of %s", interval)
		}
	}
	if err != nil {
		return wire.Segment{}, err
	}
	return s.link.Read()
}

func (s *socket) heartbeat(flags byte) error {
	h := s.header.With(wire.TypeHeartbeat, flags)
	if h.Framing = wire.Control; s.agreed.Sharing == 0 {
		h.Framing = wire.Plain
	}
	return s.link.Control(h, nil)
}

func (s *socket) dispatch(segment wire.Segment) error {
	switch segment.Type {
	case wire.TypeHeartbeat:
		if segment.Flags&wire.FlagConfirm == 0 {
			return nil
		}
		return s.heartbeat(wire.FlagWhole)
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
		userID := s.userID
		c.userID.Store(&userID)
	}
	s.link.ReadAhead()
	// A put that can hold up no other conversation is served here, which spares it a change of goroutine.
	isPut := segment.Type == wire.TypePut || segment.Type == wire.TypePut1
	if isPut && segment.Flags&wire.FlagLast != 0 && len(s.open) == 1 && c.restingAfter.Load() == c.sent {
		return c.take(segment)
	}
	c.sent++
	select {
	case c.inbox <- segment:
		return nil
	case <-s.ctx.Done():
		return io.EOF
	}
}

const firstConversation = 1

func (s *socket) act(segment wire.Segment) error {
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

func (s *socket) start(id int32) {
	c := newConversation(s)
	s.own.Lock()
	s.open[id] = c
	s.own.Unlock()
	s.serving.Go(func() {
		if err := c.serve(); err != nil {
			if s.ctx.Err() == nil && !isHangUp(err) {
				c.refused(err)
			}
			s.close()
		}
	})
}

func (s *socket) end(id int32) {
	s.own.Lock()
	defer s.own.Unlock()
	if c := s.open[id]; c != nil {
		delete(s.open, id)
		close(c.inbox)
	}
}
