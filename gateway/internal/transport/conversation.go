package transport

import (
	"fmt"
	"io"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// inboxSize lets a socket's reader run ahead of one conversation. Past it, that socket alone waits.
const inboxSize = 16

// Handler gives one conversation's segments their meaning. Its methods are called one at a time, but
// for IsQuick. An error closes the socket.
type Handler interface {
	// Take serves a segment. On a socket that is dismissed it is given only calls, and must refuse them.
	Take(wire.Segment) error
	// IsQuick reports whether a segment is a whole put that waits for nothing but the store. Take must
	// keep no part of such a segment.
	IsQuick(wire.Segment) bool
	// Waits reports whether Poll has anything to look at.
	Waits() bool
	// Poll answers what was waiting and now can be answered. It is called after each segment, and when
	// its pause ends.
	Poll() (Pause, error)
	// Busy reports whether closing the socket now could undo work, or lose a message unseen.
	Busy() bool
	// Close backs out and lets go of everything.
	Close()
}

// Pause is what ends a conversation's rest, besides a segment and [Conversation.Wake].
type Pause struct {
	Until    time.Time // zero for never
	Arrivals []<-chan struct{}
}

// EndBy shortens the pause, unless t is zero.
func (p *Pause) EndBy(t time.Time) {
	if !t.IsZero() && (p.Until.IsZero() || t.Before(p.Until)) {
		p.Until = t
	}
}

// Conversation is one MQCONN's share of a socket.
type Conversation struct {
	Socket *Socket
	// Application is its name in the log.
	Application string

	id        int32
	handler   Handler
	inbox     chan wire.Segment // closed by the socket's reader
	posted    atomic.Int32      // segments sent to the inbox that the goroutine has not begun to serve
	turn      chan struct{}     // holds a value while nobody is running the handler
	wake      chan struct{}
	userID    atomic.Pointer[wire.UserID]
	activity  atomic.Int32
	committed moment
	stuck     *time.Timer // runs during a call; nil with a local store

	next      func() (wire.Segment, error) // nextOfCall, bound once
	delivered int32
	lastBeat  time.Time
}

func newConversation(s *Socket, id int32) *Conversation {
	c := &Conversation{Socket: s, id: id, inbox: make(chan wire.Segment, inboxSize), turn: make(chan struct{}, 1), wake: make(chan struct{}, 1)}
	c.next = c.nextOfCall
	if s.server.Site.Store.Standing() != nil {
		c.stuck = time.AfterFunc(stuckAfter, c.hangUpIfStuck)
		c.unwatchCall()
	}
	c.handler = s.server.Accept(c)
	return c
}

// serve returns nil when the conversation is ended, and otherwise why its socket must close. It holds
// the turn except while it rests.
func (c *Conversation) serve() error {
	defer c.handler.Close()
	for {
		pause, err := c.poll()
		if err != nil {
			return err
		}
		c.turn <- struct{}{}
		segment, arrived, open := c.rest(pause)
		<-c.turn
		if !open {
			return nil
		}
		if !arrived {
			continue
		}
		c.posted.Add(-1)
		if err := c.take(segment); err != nil {
			return err
		}
	}
}

func (c *Conversation) poll() (Pause, error) {
	if !c.handler.Waits() || !c.enter() {
		return Pause{}, nil
	}
	defer c.leave()
	return c.handler.Poll()
}

func (c *Conversation) rest(p Pause) (segment wire.Segment, arrived, open bool) {
	var timeout <-chan time.Time
	if !p.Until.IsZero() {
		timeout = time.After(time.Until(p.Until))
	}
	if len(p.Arrivals) == 0 {
		select {
		case segment, open = <-c.inbox:
			return segment, true, open
		case <-c.wake:
		case <-timeout:
		}
		return segment, false, true
	}
	cases := []reflect.SelectCase{receive(c.inbox), receive(c.wake), receive(timeout)}
	for _, arrival := range p.Arrivals {
		cases = append(cases, receive(arrival))
	}
	if chosen, value, open := reflect.Select(cases); chosen == 0 {
		return value.Interface().(wire.Segment), true, open
	}
	return segment, false, true
}

func receive[T any](channel <-chan T) reflect.SelectCase {
	return reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(channel)}
}

func (c *Conversation) take(segment wire.Segment) error {
	switch {
	case c.enter():
		defer c.leave()
		return c.handler.Take(segment)
	case c.Socket.Dismissed() && segment.Type.IsCall():
		return c.handler.Take(segment)
	}
	return nil // the socket is being closed
}

// takeInPlace is the fast path. The socket's reader serves a quick put itself, which spares it a change
// of goroutine. It does so only while the conversation rests with nothing posted, so order is kept.
func (c *Conversation) takeInPlace(segment wire.Segment) (taken bool, err error) {
	if c.posted.Load() != 0 || !c.handler.IsQuick(segment) {
		return false, nil
	}
	select {
	case <-c.turn:
		defer func() { c.turn <- struct{}{} }()
		return true, c.take(segment)
	default:
		return false, nil
	}
}

func (c *Conversation) post(segment wire.Segment) error {
	c.posted.Add(1)
	select {
	case c.inbox <- segment:
		return nil
	case <-c.Socket.ctx.Done():
		return io.EOF
	}
}

// nextOfCall returns a later segment of the call that is being served.
func (c *Conversation) nextOfCall() (wire.Segment, error) {
	select {
	case segment, open := <-c.inbox:
		c.posted.Add(-1)
		if !open {
			return segment, io.EOF
		}
		return segment, nil
	case <-time.After(ioTimeout):
		return wire.Segment{}, fmt.Errorf("the rest of a call did not come within %s", ioTimeout)
	}
}

// Wake makes the handler poll. Any goroutine may call it.
func (c *Conversation) Wake() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}
