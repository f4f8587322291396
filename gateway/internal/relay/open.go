package relay

import (
	"bytes"
	"errors"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Target is the name at home of the queue that a call names: after any alias, and with no mention of
// the gateway.
type Target struct{ Name, QMgr string }

// retarget rewrites a call's MQOD if need be, and returns how to undo that in its reply.
func retarget(s *wire.Segment, to Target) (undo func(*reply)) {
	asked, at, _ := s.Object() // the caller has read it
	if asked.Name.String() == to.Name && asked.QMgr.String() == to.QMgr {
		return func(*reply) {}
	}
	changed := asked
	changed.Name, changed.QMgr = mq.NameOf(to.Name), mq.NameOf(to.QMgr)
	s.Body = bytes.Clone(s.Body)
	s.WriteAt(at, &changed)
	return func(p *reply) {
		if answered, at, err := p.Object(); err == nil && answered.Name.String() == to.Name {
			answered.Name, answered.QMgr = asked.Name, asked.QMgr
			p.WriteAt(at, &answered)
		}
	}
}

// Open carries an MQOPEN or an SPI open. name is the queue's for the operator, or "" for another kind
// of object.
func (hs *Handles) Open(call *transport.Call, name string, to Target) error {
	o := &opening{request: call.First, name: name}
	undo := retarget(&o.request, to)
	return hs.open(call, o, func(p *reply) {
		if made, _, err := p.Object(); err == nil && name != "" && made.Name.String() != to.Name {
			o.name = made.Name.String()
		}
		undo(p)
	})
}

// Subscribe carries an MQSUB, or IBM's private form of it.
func (hs *Handles) Subscribe(call *transport.Call) error {
	return hs.open(call, &opening{request: call.First, destination: hs.byID[call.Handle]}, func(*reply) {})
}

func (hs *Handles) open(call *transport.Call, o *opening, see func(*reply)) error {
	var p reply
	err := hs.conn.reach()
	if err == nil {
		p, err = hs.askToOpen(o, o.request, &call.Data)
	}
	if hs.mayPutOff(call, refusal(err, false)) {
		call.Reply = call.First.Opened(hs.addHandles(call, o, 0, 0))
		return nil
	}
	if err != nil {
		return refusal(err, isDurable(&o.request))
	}
	if p.failed() {
		see(&p)
		return hs.conn.answer(call, p)
	}
	o.prepareToRepeat(&p)
	see(&p)
	at, _ := p.Subscription()
	subscription := hs.addHandles(call, o, p.call.Handle, p.IntAt(at))
	hs.attach(o, &p)
	if subscription != 0 {
		p.SetIntAt(at, subscription)
	}
	return hs.conn.answer(call, p)
}

// addHandles gives the client an opening's handles, and returns its number for the subscription, or 0.
func (hs *Handles) addHandles(call *transport.Call, o *opening, object, subscription int32) int32 {
	if o.destination == nil {
		o.object = hs.add(o, object)
		call.Handle = o.object.id
	}
	if !o.request.Subscribes() {
		return 0
	}
	o.subscription = hs.add(o, subscription)
	return o.subscription.id
}

// mayPutOff reports whether an open that failed for want of home is part of a reconnection.
// IBM's client gives up the whole connection if it cannot have one of its old handles back, so
// such an open is answered at once, and made at home when its handle is first used.
func (hs *Handles) mayPutOff(call *transport.Call, err error) bool {
	return mq.ReasonOf(err) == mq.ResourceProblem && time.Now().Before(hs.reconnectingUntil) && call.First.Flags&wire.FlagLast != 0
}

// Reserve returns a handle on home's queue manager object, which is opened when it is first used.
func (hs *Handles) Reserve(open wire.Segment) int32 {
	o := &opening{request: open}
	retarget(&o.request, Target{})
	o.object = hs.add(o, 0)
	return o.object.id
}

// Reopen makes at home an open that the gateway has served, and gives it the number that the client knows.
func (hs *Handles) Reopen(id int32, open wire.Segment, name string, to Target) error {
	h := &handle{id: id, opening: &opening{request: open, name: name}}
	h.opening.object = h
	retarget(&h.opening.request, to)
	hs.keep(h)
	err := hs.reach(h)
	if err != nil {
		hs.remove(h)
	}
	return refusal(err, false)
}

// ErrNotAtHome means that home does not define a queue that yields to it.
var ErrNotAtHome = errors.New("home does not define the queue")

// WhileDefined runs carry with a queue held open at home, where it then cannot be deleted. So a call for
// a name that is being handed over to the gateway is served on one side or the other, and is never refused.
func (hs *Handles) WhileDefined(call *transport.Call, to Target, carry func() error) error {
	var p reply
	err := hs.conn.reach()
	if err == nil {
		p, err = hs.conn.openOwn(to, mq.OpenOutput)
	}
	err = refusal(err, false)
	switch {
	case hs.mayPutOff(call, err) && !call.First.IsPut():
		return carry()
	case err != nil:
		return err
	case p.call.Reason == mq.UnknownObjectName:
		return ErrNotAtHome
	}
	held := hs.conn.line
	err = carry()
	if !p.failed() && hs.conn.line == held {
		hs.conn.closeOwn(p.call.Handle)
	}
	return err
}

// Close carries an MQCLOSE. It needs home only if the handle is open there, or the options ask for a deletion.
func (hs *Handles) Close(call *transport.Call) error {
	h, deletes := hs.byID[call.Handle], call.First.IntAt(wire.CallLength) != 0
	err := hs.conn.Drain()
	if err == nil && deletes {
		err = hs.reach(h)
	}
	if err == nil && h.isOpenOn(hs.conn) {
		var p reply
		h.demands.standing = nil
		if p, err = hs.conn.ask(h.closing(call.First), &call.Data, 0); err == nil {
			if !p.failed() {
				hs.remove(h)
			}
			return hs.conn.answer(call, p)
		}
	}
	if err == nil || errors.Is(err, h.opening.lost) || isTrouble(err) && !deletes {
		hs.remove(h)
		call.Handle = -1
		return nil
	}
	return refusal(err, true)
}

// closing returns an MQCLOSE with home's numbers: of the handle, and of its last delivery.
func (h *handle) closing(s wire.Segment) wire.Segment {
	const lastDelivery = wire.Place(4)
	s.SetIntAt(wire.HandlePlace, h.atHome)
	s.SetIntAt(lastDelivery, max(s.IntAt(lastDelivery)-h.demands.base, 0))
	return s
}

// Release closes a handle from [Handles.Reserve] or [Handles.Reopen].
func (hs *Handles) Release(id int32) {
	h := hs.byID[id]
	if h == nil {
		return // the relay has been closed
	}
	if h.isOpenOn(hs.conn) {
		hs.conn.closeOwn(h.atHome)
	}
	hs.remove(h)
}
