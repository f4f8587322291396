package relay

import (
	"bytes"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// A client knows a handle at home by home's own number, if that is free and below firstSubstitute.
// Otherwise it is given one between that and FirstOwnHandle, from where the gateway numbers its own.
const (
	firstSubstitute = 0x20000000
	FirstOwnHandle  = 0x40000000
)

// Handles is the handles that the client holds at home. It opens them again on a new line.
type Handles struct {
	conn *Connection

	mu             sync.Mutex        // held to change byID, and by other goroutines to read it
	byID           map[int32]*handle // by the client's number
	lastSubstitute int32
	// reconnectingUntil is set while the client opens again what it had before a reconnection.
	reconnectingUntil time.Time
}

// handle is one that the client holds, whether or not it is open on the present line.
type handle struct {
	id      int32 // the client's number
	opening *opening
	line    *line // on which it was last open, or nil
	atHome  int32

	context *mq.Descriptor // of the last message got
	group   groupState
	demands demandState
}

func (h *handle) isOpenOn(c *Connection) bool { return c.line != nil && h.line == c.line }

// opening is the call that made one handle, or a subscription's two, kept for making them again.
type opening struct {
	request      wire.Segment
	name         string  // as the application gave it, if it is a queue's
	object       *handle // what is put to or got from; nil for a subscription to a queue that was open already
	subscription *handle
	destination  *handle // that queue

	made bool  // it has been open
	lost error // why it cannot be made again, once its line has gone
}

var (
	errNotDurable = mq.QDeleted.Because("the subscription was not durable, and ended with the connection to the home queue manager")
	errTooLong    = mq.QDeleted.Because("the connection to the home queue manager broke, and the open was too long to be repeated")
)

// Holds reports whether a handle is one at home.
func (hs *Handles) Holds(id int32) bool { return hs.byID[id] != nil }

// Len counts the handles.
func (hs *Handles) Len() int { return len(hs.byID) }

// Name returns the queue's name as the application opened it, or "".
func (hs *Handles) Name(id int32) string {
	if h := hs.byID[id]; h != nil {
		return h.opening.name
	}
	return ""
}

// Context returns the descriptor of the last message got through a handle, or nil.
func (hs *Handles) Context(id int32) *mq.Descriptor {
	if h := hs.byID[id]; h != nil {
		return h.context
	}
	return nil
}

// Shown lists the open queues. Any goroutine may call it.
func (hs *Handles) Shown() (shown []mqi.Shown) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(hs.byID)) {
		if name := hs.byID[id].opening.name; name != "" {
			shown = append(shown, mqi.Shown{Queue: name, Home: true})
		}
	}
	return shown
}

// add gives the client a handle, under the wanted number if it can.
func (hs *Handles) add(o *opening, wanted int32) *handle {
	h := &handle{id: wanted, opening: o}
	if wanted >= firstSubstitute {
		h.id = 0
	}
	for h.id <= 0 || hs.Holds(h.id) {
		hs.lastSubstitute = (hs.lastSubstitute + 1) % (FirstOwnHandle - firstSubstitute)
		h.id = firstSubstitute + hs.lastSubstitute
	}
	hs.keep(h)
	return h
}

func (hs *Handles) keep(h *handle) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.byID[h.id] = h
}

func (hs *Handles) remove(h *handle) {
	if h.isOpenOn(hs.conn) {
		delete(hs.conn.line.handles, h.atHome)
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	delete(hs.byID, h.id)
}

// attach records the numbers that home has given an opening's handles.
func (hs *Handles) attach(o *opening, p *reply) {
	o.made = true
	at, _ := p.Subscription()
	for h, atHome := range map[*handle]int32{o.object: p.call.Handle, o.subscription: p.IntAt(at)} {
		if h != nil && hs.byID[h.id] == h {
			h.line, h.atHome = hs.conn.line, atHome
			h.line.handles[atHome] = h
			h.demands.restart()
		}
	}
}

// prepare makes sure of a line. If h is not nil, it opens that, and writes home's number in a call.
func (hs *Handles) prepare(h *handle, first *wire.Segment) error {
	if h == nil {
		return hs.conn.reach()
	}
	err := hs.reach(h)
	if err == nil {
		first.SetIntAt(wire.HandlePlace, h.atHome)
	}
	return err
}

// reach makes sure of a line, and that h is open on it.
func (hs *Handles) reach(h *handle) error {
	if err := hs.conn.Drain(); err != nil || h.isOpenOn(hs.conn) {
		return err
	}
	o := h.opening
	if o.made && o.lost != nil {
		return o.lost
	}
	if err := hs.conn.reach(); err != nil {
		return err
	}
	p, err := hs.askToOpen(o, o.request, nil)
	switch reason := p.call.Reason; {
	case err != nil:
		return beforeTheCall(err)
	case !p.failed():
		hs.attach(o, &p)
		o.prepareToRepeat(&p)
		return nil
	case reason == mq.UnknownObjectName || reason == mq.NoSubscription:
		o.made, o.lost = true, mq.QDeleted.Because("it was temporary, or was deleted, and the connection to the home queue manager broke")
		return o.lost
	default:
		return reason.Because("the home queue manager would not open it again")
	}
}

func (hs *Handles) askToOpen(o *opening, request wire.Segment, later *link.Data) (reply, error) {
	if o.destination != nil {
		if hs.byID[o.destination.id] != o.destination {
			return reply{}, mq.QDeleted.Because("the connection to the home queue manager broke, and the subscription's queue has been closed")
		}
		if err := hs.reach(o.destination); err != nil {
			return reply{}, err
		}
		request.Body = bytes.Clone(request.Body)
		request.SetIntAt(wire.HandlePlace, o.destination.atHome)
	}
	return hs.conn.ask(request, later, client.OpenExtra)
}

func isDurable(s *wire.Segment) bool {
	_, at := s.Subscription()
	return s.Subscribes() && at != 0 && s.IntAt(at)&mq.SubDurable != 0
}

// prepareToRepeat changes the request so that repeating it after a break opens the queue or
// subscription that it made. If that has gone, the repeat must fail: making a new, empty one would
// hide the loss of its messages.
func (o *opening) prepareToRepeat(p *reply) {
	request := &o.request
	request.Body = bytes.Clone(request.Body)
	switch _, at := request.Subscription(); {
	case request.Flags&wire.FlagLast == 0:
		o.lost = errTooLong
	case !request.Subscribes():
		asked, at, _ := request.Object()
		if made, _, err := p.Object(); err == nil && asked.Type == mq.ObjectQueue && made.Name.String() != asked.Name.String() {
			asked.Name = made.Name // a model queue was opened
			request.WriteAt(at, &asked)
		}
	case !isDurable(request):
		o.lost = errNotDurable
	default:
		request.SetIntAt(at, request.IntAt(at)&^(mq.SubCreate|mq.SubAlter)|mq.SubResume)
	}
}
