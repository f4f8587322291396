package gateway

import (
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// kind is a set of the things that a unit of work holds.
type kind byte

const (
	localPuts kind = 1 << iota
	localGets
	homePuts
	homeGets

	localWork = localPuts | localGets
	homeWork  = homePuts | homeGets
)

// work is a conversation's unit of work.
type work struct {
	unit   *xmitq.Unit
	single *xmitq.Unit // for a call outside syncpoint
	kinds  kind
	routes []*routing.Route // one for each routed put
	doomed error            // why it can only be backed out
	// before holds where each handle that took part stood in its groups, for a backout to return to.
	before map[*handle][2]sequence
}

func (w *work) isOpen() bool { return w.kinds != 0 || w.doomed != nil }

// enlist checks that the unit of work may take one more call of a kind.
func (c *conversation) enlist(h *handle, more kind) error {
	file, all := h.table.File, c.work.kinds|more
	switch mixed := all&localWork != 0 && all&homeWork != 0; {
	case mixed && (file.Home == nil || file.Home.MixedUnits == "refuse"):
		return mq.UOWMixNotSupported.Because("one unit of work cannot span the home queue manager and the gateway; commit in between, or set home.mixed_units: at_least_once")
	case all == localWork|homeWork:
		return mq.UOWMixNotSupported.Because("with gets and puts on both sides, no order of commits keeps every message; commit in between")
	case more&localWork != 0 && c.work.unit.Len() >= file.Limits.Uncommitted:
		return mq.SyncpointLimitReached.Because("the unit of work holds limits.uncommitted, %d messages; commit sooner", file.Limits.Uncommitted)
	}
	if _, known := c.work.before[h]; !known && h.id != 0 {
		if c.work.before == nil {
			c.work.before = map[*handle][2]sequence{}
		}
		c.work.before[h] = [2]sequence{h.writing, h.reading}
	}
	return nil
}

func (c *conversation) commitCall(*request) error { return c.commit() }

func (c *conversation) backOutCall(*request) error {
	c.backOut()
	return nil
}

// commit takes a mixed unit's sides in the order that can repeat a message but not lose one: puts before gets.
func (c *conversation) commit() error {
	if c.work.kinds&homeWork != 0 && c.atHome.conn.Err() != nil {
		c.doomHomeWork()
	}
	if cause := c.work.doomed; cause != nil {
		c.backOut()
		return mq.BackedOut.Because("%s", cause.Error())
	}
	first, second := c.commitAtHome, c.commitHere
	if c.work.kinds&homeGets != 0 && c.work.kinds&localPuts != 0 {
		first, second = second, first
	}
	mixed := c.work.kinds&localWork != 0 && c.work.kinds&homeWork != 0
	err := first()
	if err == nil {
		if err = second(); mixed && mq.ReasonOf(err) != mq.OK {
			err = mq.OutcomeMixed.Because("one side committed and the other may not have: %s", err.Error())
		}
	}
	if err != nil {
		c.backOut()
		return err
	}
	c.endUnit(true)
	return nil
}

func (c *conversation) commitHere() error {
	if err := storeRefusal(c.work.unit.Commit()); mq.ReasonOf(err) != mq.OK {
		return mq.BackedOut.Because("%s", err.Error())
	} else if err != nil {
		return err
	}
	for _, route := range c.work.routes {
		route.Count(1)
	}
	return nil
}

func (c *conversation) backOut() {
	c.work.unit.Backout()
	if conn := c.atHome.conn; c.work.kinds&homeWork != 0 && conn != nil && conn.Backout() != nil {
		conn.Cut() // which backs out too
	}
	for h, before := range c.work.before {
		h.writing, h.reading = before[0], before[1]
	}
	c.endUnit(false)
}

func (c *conversation) endUnit(committed bool) {
	for h := range c.work.before {
		if h.routed != nil {
			h.endRoutedUnit(committed)
		}
	}
	clear(c.work.before)
	c.work.kinds, c.work.routes, c.work.doomed = 0, c.work.routes[:0], nil
}
