package relay

import (
	"bytes"
	"errors"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Target is the name at home of the queue that a call names: after any alias, and with no mention of the gateway.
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

// Open carries an MQOPEN or an SPI open. name is the queue's for the operator, or "" for another kind of object.
func (r *Relay) Open(call *transport.Call, name string, to Target) error {
	o := &opening{request: call.First, name: name}
	undo := retarget(&o.request, to)
	return r.open(call, o, func(p *reply) {
		if made, _, err := p.Object(); err == nil && name != "" && made.Name.String() != to.Name {
			o.name = made.Name.String()
		}
		undo(p)
	})
}

// Subscribe carries an MQSUB, or IBM's private form of it.
func (r *Relay) Subscribe(call *transport.Call) error {
	return r.open(call, &opening{request: call.First, destination: r.handles[call.Handle]}, func(*reply) {})
}

func (r *Relay) open(call *transport.Call, o *opening, see func(*reply)) error {
	var p reply
	err := r.reach()
	if err == nil {
		p, err = r.askToOpen(o, o.request, &call.Data)
	}
	if r.mayPutOff(call, refusal(err, false)) {
		r.putOff(call, o)
		return nil
	} else if err != nil {
		return refusal(err, isDurable(&o.request))
	}
	if p.failed() {
		see(&p)
		return r.answer(call, p)
	}
	o.prepareToRepeat(&p)
	see(&p)
	at, _ := p.Subscription()
	r.addHandles(call, o, p.call.Handle, p.IntAt(at))
	if r.attach(o, &p); o.subscription != nil {
		p.SetIntAt(at, o.subscription.id)
	}
	return r.answer(call, p)
}

func (r *Relay) addHandles(call *transport.Call, o *opening, object, subscription int32) {
	if o.destination == nil {
		o.object = r.add(o, object)
		call.Handle = o.object.id
	}
	if o.request.Subscribes() {
		o.subscription = r.add(o, subscription)
	}
}

// mayPutOff reports whether an open that failed for want of home is part of a reconnection.
// IBM's client gives up the whole connection if it cannot have one of its old handles back.
func (r *Relay) mayPutOff(call *transport.Call, err error) bool {
	return mq.ReasonOf(err) == mq.ResourceProblem && time.Now().Before(r.reconnectingUntil) && call.First.Flags&wire.FlagLast != 0
}

// putOff answers an open at once. It is made at home when its handle is first used.
func (r *Relay) putOff(call *transport.Call, o *opening) {
	var subscription int32
	if r.addHandles(call, o, 0, 0); o.subscription != nil {
		subscription = o.subscription.id
	}
	call.Reply = call.First.Opened(subscription)
}

// Reserve returns a handle on home's queue manager object, which is opened when it is first used.
func (r *Relay) Reserve(open wire.Segment) int32 {
	o := &opening{request: open}
	retarget(&o.request, Target{})
	o.object = r.add(o, 0)
	return o.object.id
}

// ErrNotAtHome means that home does not define a queue that yields to it.
var ErrNotAtHome = errors.New("home does not define the queue")

// WhileDefined runs carry with a queue held open at home, where it then cannot be deleted. So a call for
// a name that is being handed over to the gateway is served on one side or the other, and is never refused.
func (r *Relay) WhileDefined(call *transport.Call, to Target, carry func() error) error {
	var p reply
	err := r.reach()
	if err == nil {
		open := wire.NewOpen(wire.NewObject(mq.ObjectQueue, to.Name, to.QMgr), mq.OpenOutput)
		p, err = r.askForOurselves(wire.TypeOpen, wire.Call{Length: wire.PolicyRoom}, open, client.OpenExtra)
	}
	switch err = refusal(err, false); {
	case r.mayPutOff(call, err) && !call.First.IsPut():
		return carry()
	case err != nil:
		return err
	case p.call.Reason == mq.UnknownObjectName:
		return ErrNotAtHome
	}
	held := r.line
	if err = carry(); !p.failed() && r.line == held {
		_, _ = r.askForOurselves(wire.TypeClose, wire.Call{Handle: p.call.Handle}, &wire.Close{}, 0) // a lost line closes it too
	}
	return err
}

// CloseHandle carries an MQCLOSE. It needs home only if the handle is open there, or the options ask for a deletion.
func (r *Relay) CloseHandle(call *transport.Call) error {
	h, deletes := r.handles[call.Handle], call.First.IntAt(wire.CallLength) != 0
	err := r.drain()
	if err == nil && deletes {
		err = r.reachHandle(h)
	}
	if err == nil && r.isOpen(h) {
		var p reply
		h.demands.standing = nil
		if p, err = r.ask(h.closing(call.First), &call.Data, 0); err == nil {
			if !p.failed() {
				r.remove(h)
			}
			return r.answer(call, p)
		}
	}
	if err == nil || errors.Is(err, h.opening.lost) || isTrouble(err) && !deletes {
		r.remove(h)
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

// Release closes a handle from [Relay.Reserve].
func (r *Relay) Release(id int32) {
	h := r.handles[id]
	if h == nil {
		return // the relay has been closed
	} else if r.isOpen(h) {
		_, _ = r.askForOurselves(wire.TypeClose, wire.Call{Handle: h.atHome}, &wire.Close{}, 0) // a lost line closes it too
	}
	r.remove(h)
}
