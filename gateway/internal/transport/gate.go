package transport

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// A socket is closed on purpose when the gateway stops, and to make its application move.
// This file makes sure that no call is cut in half by that, and that a move waits for units of work.
//
// IBM's client fails a persistent put that meets a closed socket, or an answer of 2161, with 2549. But
// if it loses another socket of the same JMS connection, it finishes the call that it is in and
// reconnects before the next. So the sockets that carry no messages, as the connection's own does not,
// are closed first: the nudge. A race within the client can still turn that call's success into 2549,
// mostly on a machine with no processor to spare.

const (
	// GatePoll is how often those who wait for a socket to come to rest look at it.
	GatePoll = 2 * time.Millisecond
	// shutdownGrace is how long a call in progress may take once the gateway is stopping.
	shutdownGrace = 3 * time.Second
	// holdCall is how long a call is held back while its neighbours on a leaving socket finish their
	// units of work.
	holdCall = 2 * time.Second
	farewell = 50 * time.Millisecond
	// A client is given noticeWithin to see a nudge, and leaveWithin to hang up.
	noticeWithin, leaveWithin = 300 * time.Millisecond, 2 * time.Second
	// lull is how long after a commit its next unit of work is expected. That one is better held at its
	// end than at its start.
	lull = 20 * time.Millisecond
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

// Departing reports whether the socket is closing, or its client is about to close it.
func (s *Socket) Departing() bool { return s.Dismissed() || s.nudged.within(leaveWithin) }

// moment is when something last happened. Any goroutine may use it.
type moment struct{ at atomic.Pointer[time.Time] }

func (m *moment) set(fromNow time.Duration) { m.at.Store(new(time.Now().Add(fromNow))) }

func (m *moment) within(d time.Duration) bool {
	at := m.at.Load()
	return at != nil && time.Since(*at) < d
}

// DismissIfAtRest moves an application, unless it is at work. It sets leaving and then reads each
// conversation's activity, and a call sets its activity and then reads leaving, so no call can start unseen.
func DismissIfAtRest(sockets []*Socket) {
	for _, s := range sockets {
		s.SetLeaving(true)
	}
	if slices.ContainsFunc(sockets, func(s *Socket) bool { return s.activity() != atRest }) {
		return
	}
	canNudge := slices.ContainsFunc(sockets, func(s *Socket) bool { return !s.carries.Load() })
	for _, s := range sockets {
		switch {
		case !s.carries.Load():
			s.dismissed.Store(true)
			s.close()
		case canNudge:
			s.nudged.set(rand.N(noticeWithin)) // or all its sessions would race for a processor at once
		default:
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
		if c.committed.within(2 * lull) {
			most = max(most, busy)
		}
	}
	return most
}

// stop closes the socket once no call is in progress, so that each stored put gets its answer.
// One whose client reconnects first waits for the nudge that the closing of the others gives.
func (s *Socket) stop() {
	if s.movable.Load() && s.carries.Load() {
		s.pauseWhile(noticeWithin, func() bool { return true })
	}
	s.stopping.Store(true)
	s.pauseWhile(shutdownGrace, func() bool { return s.activity() == inCall })
	s.dismiss()
}

// pauseWhile ends early if the socket is closed.
func (s *Socket) pauseWhile(longest time.Duration, still func() bool) {
	for deadline := time.Now().Add(longest); s.ctx.Err() == nil && still() && time.Now().Before(deadline); {
		time.Sleep(GatePoll)
	}
}

// dismiss closes the socket after a moment in which calls get 2161. IBM's client acts
// on that at once, and takes 5 s to notice a close while it waits for an answer.
func (s *Socket) dismiss() {
	if !s.dismissed.Swap(true) {
		time.AfterFunc(farewell, s.close)
	}
}

func (s *Socket) holdsCalls() bool { return s.leaving.Load() || s.nudged.within(noticeWithin) }

// enter starts a call, unless the socket is being closed.
func (c *Conversation) enter() bool {
	var giveUp time.Time
	for s := c.Socket; !s.Dismissed(); {
		before := c.activity.Swap(inCall)
		held := s.holdsCalls() && before == atRest && !c.committed.within(lull) && (giveUp.IsZero() || time.Now().Before(giveUp))
		if !held && !s.stopping.Load() && !s.Dismissed() {
			c.watchCall()
			return true
		}
		c.activity.Store(before)
		if giveUp.IsZero() {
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
	c.unwatchCall()
	if c.handler.Busy() {
		c.activity.Store(busy)
	} else {
		c.activity.Store(atRest)
	}
}

// holdCommit comes before a commit's answer. A client that is kept waiting for that has no unit of
// work to lose by a nudge. Without a nudge the answer is sent at once, in the farewell.
func (c *Conversation) holdCommit() {
	s := c.Socket
	if !s.movable.Load() {
		return
	}
	if s.holdsCalls() {
		c.committed.at.Store(nil)
		c.leave()
		s.pauseWhile(holdCall, func() bool { return s.holdsCalls() && !s.Dismissed() && !s.stopping.Load() })
		c.activity.Store(inCall)
	}
	c.committed.set(0)
}
