package transport

import (
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// A socket is closed on purpose when the gateway stops, and to make its application move.
// This file makes sure that no call is cut in half by that, and that a move waits for units of work.

const (
	// GatePoll is how often those who wait for a socket to come to rest look at it.
	GatePoll = 2 * time.Millisecond
	// shutdownGrace is how long a call in progress may take once the gateway is stopping.
	shutdownGrace = 3 * time.Second
	// holdCall is how long a new call is held back while its neighbours on a leaving socket finish their units of work.
	holdCall = 2 * time.Second
	farewell = 50 * time.Millisecond
)

// A conversation's activity.
const (
	atRest = iota
	busy   // see [Handler.Busy]
	inCall
)

// ErrDismissed answers the calls that come while a socket is being closed.
var ErrDismissed = mq.QMgrQuiescing.Because("the gateway is closing this connection")

// SetLeaving holds back, or lets go, the calls that would start new work on the socket.
func (s *Socket) SetLeaving(leaving bool) { s.leaving.Store(leaving) }

// Dismissed reports whether the socket is closing.
func (s *Socket) Dismissed() bool { return s.dismissed.Load() }

// DismissIfAtRest closes all the sockets, or none. It sets leaving and then reads each conversation's
// activity, and a call sets its activity and then reads leaving, so no call can start unseen.
func DismissIfAtRest(sockets []*Socket) {
	for _, s := range sockets {
		s.SetLeaving(true)
	}
	if !slices.ContainsFunc(sockets, func(s *Socket) bool { return s.activity() != atRest }) {
		for _, s := range sockets {
			s.dismiss()
		}
	}
}

// activity is that of the busiest conversation.
func (s *Socket) activity() (most int32) {
	s.openMu.Lock()
	defer s.openMu.Unlock()
	for _, c := range s.open {
		most = max(most, c.activity.Load())
	}
	return most
}

// stop closes the socket once no call is in progress, so that each stored put gets its answer.
func (s *Socket) stop() {
	s.stopping.Store(true)
	for deadline := time.Now().Add(shutdownGrace); s.ctx.Err() == nil && s.activity() == inCall && time.Now().Before(deadline); {
		time.Sleep(GatePoll)
	}
	s.dismiss()
}

// dismiss closes the socket after a moment in which calls get 2161. IBM's client acts
// on that at once, and takes 5 s to notice a close while it waits for an answer.
func (s *Socket) dismiss() {
	if !s.dismissed.Swap(true) {
		time.AfterFunc(farewell, s.close)
	}
}

// enter starts a call, unless the socket is being closed.
func (c *Conversation) enter() bool {
	var giveUp time.Time
	for s := c.Socket; !s.Dismissed(); {
		before := c.activity.Swap(inCall)
		held := s.leaving.Load() && before == atRest && (giveUp.IsZero() || time.Now().Before(giveUp))
		if !held && !s.stopping.Load() && !s.Dismissed() {
			return true
		}
		if c.activity.Store(before); giveUp.IsZero() {
			giveUp = time.Now().Add(holdCall)
		}
		select {
		case <-s.ctx.Done():
			return false
		case <-time.After(GatePoll):
		}
	}
	return false
}

func (c *Conversation) leave() {
	if c.handler.Busy() {
		c.activity.Store(busy)
	} else {
		c.activity.Store(atRest)
	}
}
