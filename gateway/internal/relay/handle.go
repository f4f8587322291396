package relay

import (
	"bytes"
	"maps"
	"slices"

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

func (r *Relay) isOpen(h *handle) bool { return r.line != nil && h.line == r.line }

// Holds reports whether a handle is one at home.
func (r *Relay) Holds(id int32) bool { return r.handles[id] != nil }

// Len counts the handles.
func (r *Relay) Len() int { return len(r.handles) }

// Name returns the queue's name as the application opened it, or "".
func (r *Relay) Name(id int32) string {
	if h := r.handles[id]; h != nil {
		return h.opening.name
	}
	return ""
}

// Context returns the descriptor of the last message got through a handle, or nil.
func (r *Relay) Context(id int32) *mq.Descriptor {
	if h := r.handles[id]; h != nil {
		return h.context
	}
	return nil
}

// Shown lists the open queues. Any goroutine may call it.
func (r *Relay) Shown() (shown []mqi.Shown) {
	r.handlesMu.Lock()
	defer r.handlesMu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(r.handles)) {
		if name := r.handles[id].opening.name; name != "" {
			shown = append(shown, mqi.Shown{Queue: name, Home: true})
		}
	}
	return shown
}

// add gives the client a handle, under the wanted number if it can.
func (r *Relay) add(o *opening, wanted int32) *handle {
	h := &handle{id: wanted, opening: o}
	for taken := wanted <= 0 || wanted >= firstSubstitute || r.Holds(wanted); taken; taken = r.Holds(h.id) {
		r.lastSubstitute = (r.lastSubstitute + 1) % (FirstOwnHandle - firstSubstitute)
		h.id = firstSubstitute + r.lastSubstitute
	}
	r.handlesMu.Lock()
	defer r.handlesMu.Unlock()
	r.handles[h.id] = h
	return h
}

func (r *Relay) remove(h *handle) {
	if r.isOpen(h) {
		delete(r.line.handles, h.atHome)
	}
	r.handlesMu.Lock()
	defer r.handlesMu.Unlock()
	delete(r.handles, h.id)
}

// attach records the numbers that home has given an opening's handles.
func (r *Relay) attach(o *opening, p *reply) {
	o.made = true
	at, _ := p.Subscription()
	for h, atHome := range map[*handle]int32{o.object: p.call.Handle, o.subscription: p.IntAt(at)} {
		if h != nil && r.handles[h.id] == h {
			h.line, h.atHome, r.line.handles[atHome] = r.line, atHome, h
			h.demands.restart()
		}
	}
}

// reachHandle makes sure of a line, and that h is open on it.
func (r *Relay) reachHandle(h *handle) error {
	if err := r.drain(); err != nil || r.isOpen(h) {
		return err
	}
	o := h.opening
	if o.made && o.lost != nil {
		return o.lost
	} else if err := r.reach(); err != nil {
		return err
	}
	p, err := r.askToOpen(o, o.request, nil)
	switch reason := p.call.Reason; {
	case err != nil:
		return beforeTheCall(err)
	case !p.failed():
		r.attach(o, &p)
		o.prepareToRepeat(&p)
		return nil
	case reason == mq.UnknownObjectName || reason == mq.NoSubscription:
		o.made, o.lost = true, mq.QDeleted.Because("it was temporary, or was deleted, and the connection to the home queue manager broke")
		return o.lost
	default:
		return reason.Because("the home queue manager would not open it again")
	}
}

func (r *Relay) askToOpen(o *opening, request wire.Segment, later *link.Data) (reply, error) {
	if o.destination != nil {
		if r.handles[o.destination.id] != o.destination {
			return reply{}, mq.QDeleted.Because("the connection to the home queue manager broke, and the subscription's queue has been closed")
		} else if err := r.reachHandle(o.destination); err != nil {
			return reply{}, err
		}
		request.Body = bytes.Clone(request.Body)
		request.SetIntAt(wire.HandlePlace, o.destination.atHome)
	}
	return r.ask(request, later, client.OpenExtra)
}

func isDurable(s *wire.Segment) bool {
	_, at := s.Subscription()
	return s.Subscribes() && at != 0 && s.IntAt(at)&mq.SubDurable != 0
}

// prepareToRepeat changes the request so that repeating it after a break opens the queue or subscription that it made.
// If that has gone, the repeat must fail: making a new, empty one would hide the loss of its messages.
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
