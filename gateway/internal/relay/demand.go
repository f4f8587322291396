package relay

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Demands carries the client's requests for messages, and home's deliveries. It brings listeners
// back after a break.
type Demands struct {
	conn    *Connection
	handles *Handles
	unit    *Unit

	// The last that the client has said of the whole conversation, for telling a new line.
	state, transactionAllowed *wire.Segment
	refused                   bool // the last try to bring a listener back failed
}

// demandState is what a handle must remember to go on with its gets on another line.
type demandState struct {
	standing  *wire.Demand // the one that home has yet to answer, or nil
	sent      bool         // on the present line
	options   int32        // of the last one
	selection *wire.Selection
	selected  bool          // home has been told the selection
	state     *wire.Segment // the client's last notification of the handle's state
	stateSent bool
	owed      error // a failure that the client must hear once more

	index, base int32 // the client's count of the handle's deliveries, now and when it was last opened
	last        int32 // the conversation's number of the last one
}

func (d *demandState) restart() {
	d.sent, d.selected, d.stateSent, d.base = false, false, false, d.index
}

// outlasts reports whether a demand is one that the client does not repeat after a failure: a
// listener's, or one to read ahead.
func outlasts(d *wire.Demand) bool { return d.Flags&wire.DemandGet == 0 || d.Wanted > 1 }

// Take carries a request for messages. If the client waits to be told that it has been dealt with, so
// does this. An error with a reason code is the get's failure, and telling the client is then left to
// the caller.
func (ds *Demands) Take(s wire.Segment, demand *wire.Demand) (checked bool, err error) {
	h, checks := ds.handles.byID[demand.Handle], s.Flags&wire.FlagConfirm != 0
	d := &h.demands
	if err := ds.conn.Drain(); err != nil {
		return false, err
	}
	if demand.Flags&wire.DemandSelection != 0 {
		d.selection, d.selected = &demand.Selection, false
	}
	owed, crossed := d.owed, demand.Seen-d.last < 0
	// A client ends a waiting get with a second demand, the check. Until that is answered, the get may
	// have removed a message for good.
	atRisk := checks && d.standing != nil && d.sent && h.isOpenOn(ds.conn) && ds.unit.getLasts(d.options)
	d.standing, d.sent, d.owed = nil, false, nil
	switch {
	case checks && crossed && !h.isOpenOn(ds.conn):
		return false, nil // a message that was already on its way answers it, and asking on a new line would get a second
	case checks && owed != nil:
		return false, owed
	case !checks && outlasts(demand) && (!ds.unit.work.InBranch() || !ds.unit.getJoins(demand.Options)):
		d.standing = demand
		if !h.isOpenOn(ds.conn) {
			return false, nil // Poll sends it
		}
	case !checks || !crossed && !atRisk:
		if err = ds.handles.reach(h); err == nil {
			err = ds.unit.admitGet(h, demand.Options)
		}
		if err != nil {
			return false, refusal(err, false)
		}
	}
	before := d.last
	err = ds.sendDemand(h, s.Header, demand)
	if err == nil && checks {
		err = ds.awaitNotification(wire.NoteChecked)
	} else if err == nil {
		d.standing = demand
	}
	if isTrouble(err) && (d.standing != nil || crossed || d.last != before) {
		return false, nil // it will be sent again, or has had its message
	}
	if t, is := errors.AsType[*trouble](err); is && atRisk {
		t.certain = false
	}
	return checks && err == nil, refusal(err, ds.unit.getLasts(demand.Options))
}

func (ds *Demands) sendDemand(h *handle, header wire.Header, demand *wire.Demand) error {
	d, sent := &h.demands, *demand
	if !d.stateSent {
		if err := ds.repeat(d.state); err != nil {
			return beforeTheCall(err)
		}
	}
	if d.selection != nil && !d.selected {
		sent.Flags, sent.Selection = sent.Flags|wire.DemandSelection, *d.selection
	}
	sent.Handle, sent.Seen = h.atHome, ds.conn.line.deliveries.atHome(demand.Seen)
	if d.index == d.base {
		sent.Received = 0
	}
	err := ds.conn.send(wire.Segment{Header: header, Body: field.Append(nil, header.Format(), &sent)})
	d.options, d.sent, d.selected, d.stateSent = demand.Options, err == nil, err == nil, err == nil
	return beforeTheCall(err)
}

// awaitNotification passes on what home sends, up to and including the answer to a segment that asked for one.
func (ds *Demands) awaitNotification(code int32) error {
	s, err := ds.conn.await(0, func(s *wire.Segment) bool {
		var note wire.Notification
		return s.Type == wire.TypeNotification && s.ReadAt(0, &note) == nil && note.Code == code
	})
	if err != nil {
		return err
	}
	return ds.conn.pass(s)
}

// passDelivery numbers a message for the client, and passes it on.
func (ds *Demands) passDelivery(first wire.Segment) error {
	var delivery wire.Delivery
	if err := first.ReadAt(0, &delivery); err != nil {
		return ds.conn.lose(err, false)
	}
	h := ds.conn.line.handles[delivery.Handle]
	if h == nil {
		return ds.conn.lose(fmt.Errorf("it sent a message for handle %d, which is not open", delivery.Handle), false)
	}
	d := &h.demands
	err := ds.conn.forward(first, func(s *wire.Segment) {
		if s.Flags&wire.FlagFirst != 0 {
			d.index, d.last = d.base+delivery.Index, ds.conn.client.NextDelivery()
			ds.conn.line.deliveries.add(d.last, delivery.Global)
			ds.unit.got(h, &delivery.Descriptor, d.options, delivery.Reason)
			if d.standing != nil && d.standing.Wanted <= 1 {
				d.standing = nil
			}
		}
		var piece wire.Piece
		if s.ReadAt(0, &piece) == nil {
			piece.Handle, piece.Index, piece.Global = h.id, d.index, d.last
			s.WriteAt(0, &piece)
		}
	})
	if err == nil && ds.unit.getJoins(d.options) && ds.unit.work.HomeIsOutsideBranch() {
		return ds.conn.lose(errors.New("a listener that was started before the XA branch got a message outside it"), true) // ending the line puts the message back
	}
	// A listener would just go on, and never hear of a persistent message that home has given up.
	if isTrouble(err) && d.standing != nil && ds.unit.getLasts(d.options) && !ds.unit.getJoins(d.options) && delivery.Descriptor.Persistence == mq.Persistent {
		d.standing = nil
		_ = ds.conn.client.FailDemand(h.id, refusal(err, true)) // a failure closes the socket
	}
	return err
}

const notifiedHandle = wire.Place(4)

func (ds *Demands) passNotification(s wire.Segment) error {
	var note wire.Notification
	if err := s.ReadAt(0, &note); err != nil {
		return ds.conn.lose(err, false)
	}
	if h := ds.conn.line.handles[note.Handle]; h != nil {
		s.SetIntAt(notifiedHandle, h.id)
		if note.Code == wire.NoteFailure {
			h.demands.standing = nil
		}
	} else if note.Handle > 0 {
		return nil // its handle has been closed, and the client may know another by that number
	}
	return ds.conn.client.Forward(s)
}

// failWaitingGet tells a get that waited on a lost line. If it may have taken a message, the check
// with which the client follows a failure must say so too, or that would pass for an empty queue.
func (ds *Demands) failWaitingGet(h *handle, cause error) {
	d := &h.demands
	if d.standing == nil || outlasts(d.standing) {
		return
	}
	failure := refusal(&trouble{cause: cause}, ds.unit.getLasts(d.options))
	d.standing = nil
	if mq.ReasonOf(failure) == mq.CallInterrupted {
		d.owed = failure
	}
	ds.conn.client.Refused(failure, "call", "MQGET", "object", h.opening.name)
	_ = ds.conn.client.FailDemand(h.id, failure) // a failure closes the socket
}

// Notify carries a notification from the client, and reports whether home has answered it.
func (ds *Demands) Notify(s wire.Segment, note *wire.Notification) (answered bool, err error) {
	h, confirms := ds.handles.byID[note.Handle], s.Flags&wire.FlagConfirm != 0
	if note.Code == wire.NoteReconnected {
		ds.handles.reconnectingUntil = time.Time{}
		return false, nil // home has seen no reconnection
	}
	ds.remember(s, note, h)
	if err := ds.conn.Drain(); err != nil || ds.conn.line == nil || h != nil && !h.isOpenOn(ds.conn) {
		return false, err
	}
	if h != nil {
		s.SetIntAt(notifiedHandle, h.atHome)
		h.demands.stateSent = h.demands.stateSent || note.Code == wire.NoteQueueState
	}
	err = ds.conn.send(s)
	if err == nil && confirms {
		err = ds.awaitNotification(note.Code + 1)
	}
	if isTrouble(err) {
		return false, nil
	}
	return confirms, err
}

// remember keeps what a new line must be told. A client that stops a listener, and waits to hear so,
// demands again when it restarts.
func (ds *Demands) remember(s wire.Segment, note *wire.Notification, about *handle) {
	kept := &wire.Segment{Header: s.With(s.Type, wire.FlagWhole), Body: bytes.Clone(s.Body)}
	kept.Request = wire.RequestUnanswered
	switch {
	case note.Code == wire.NoteTransactionAllowed:
		ds.transactionAllowed = kept
		return
	case note.Code == wire.NoteTransactionRevoked:
		ds.transactionAllowed = nil
		return
	case note.Code == wire.NoteConnectionState:
		ds.state = kept
	case note.Code == wire.NoteQueueState && about != nil:
		about.demands.state, about.demands.stateSent = kept, false
	default:
		return
	}
	for _, h := range ds.handles.byID {
		if d := h.demands.standing; s.Flags&wire.FlagConfirm != 0 && (about == nil || about == h) && d != nil && d.Wanted <= 1 && outlasts(d) {
			h.demands.standing = nil
		}
	}
}

func (ds *Demands) repeatState() error { return ds.repeat(ds.state) }

// repeat sends a notification that was kept, if there is one.
func (ds *Demands) repeat(kept *wire.Segment) error {
	if kept == nil {
		return nil
	}
	s := wire.Segment{Header: kept.Header, Body: bytes.Clone(kept.Body)}
	if h := ds.handles.byID[s.IntAt(notifiedHandle)]; h != nil {
		s.SetIntAt(notifiedHandle, h.atHome)
	}
	return ds.conn.send(s)
}
