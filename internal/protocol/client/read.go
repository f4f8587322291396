package client

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// watchAfter is how long the socket may go unread before the watcher takes it.
const watchAfter = 50 * time.Millisecond

// reading lets a busy caller read its own replies. While no call is made, the watcher
// reads instead, to answer heartbeats and notice a lost connection.
type reading struct {
	turn    chan struct{}     // holds a value while nobody reads
	handed  chan wire.Segment // the one segment with which the watcher ends its turn
	busy    atomic.Bool
	watcher sync.WaitGroup
}

func newReading() reading {
	turn := make(chan struct{}, 1)
	turn <- struct{}{}
	return reading{turn: turn, handed: make(chan wire.Segment)}
}

func (c *Conn) startWatcher() {
	c.watcher.Go(func() {
		pause := time.NewTimer(watchAfter)
		for c.Err() == nil {
			select {
			case <-c.Broken():
			case <-pause.C:
				if !c.busy.Swap(false) {
					c.watch()
				}
				pause.Reset(watchAfter)
			}
		}
	})
}

func (c *Conn) watch() {
	<-c.turn
	defer func() { c.turn <- struct{}{} }()
	if s, arrived, _ := c.read(time.Time{}); arrived {
		select {
		case c.handed <- s:
		case <-c.Broken():
		}
	}
}

// read deals with what needs no caller, and returns the first segment that does. A zero deadline is none.
func (c *Conn) read(deadline time.Time) (s wire.Segment, arrived bool, err error) {
	for err == nil {
		var patience time.Duration
		if !deadline.IsZero() {
			patience = max(time.Until(deadline), 1)
		}
		if err = c.link.Await(patience); errors.Is(err, os.ErrDeadlineExceeded) {
			return s, false, nil
		}
		if err == nil {
			s, err = c.link.Read()
		}
		switch {
		case err != nil:
		case s.Type == wire.TypeHeartbeat && s.Flags&wire.FlagConfirm != 0 && s.Framing != wire.Plain:
			h := c.header.With(wire.TypeHeartbeat, wire.FlagWhole)
			h.Framing = wire.Control
			err = c.link.Control(h, nil)
		case s.Type == wire.TypeHeartbeat || s.Type == wire.TypeSocketAction:
		case s.Type == wire.TypeStatus && s.Flags&(wire.FlagError|wire.FlagCloseChannel) != 0:
			err = statusError(s)
		default:
			return s, true, nil
		}
	}
	return s, false, c.fail(err)
}

// within waits for a segment. It is no error that none arrives.
func (c *Conn) within(wait time.Duration) (s wire.Segment, arrived bool, err error) {
	deadline := time.Now().Add(wait)
	c.busy.Store(true)
	select {
	case <-c.turn:
	default:
		select {
		case <-c.turn:
		case s := <-c.handed:
			return s, true, nil
		case <-time.After(wait):
			return s, false, nil
		}
	}
	defer func() { c.turn <- struct{}{} }()
	return c.read(deadline)
}

// next waits for a segment, for the timeout and extra. Silence ends the connection.
func (c *Conn) next(extra time.Duration) (wire.Segment, error) {
	s, arrived, err := c.within(c.timeout + extra)
	if err == nil && !arrived {
		err = c.fail(fmt.Errorf("the target was silent for %s", c.timeout))
	}
	return s, err
}

// nextReply is next, but passes over notifications.
func (c *Conn) nextReply(extra time.Duration) (wire.Segment, error) {
	for {
		if s, err := c.next(extra); err != nil || s.Type != wire.TypeNotification {
			return s, err
		}
	}
}
