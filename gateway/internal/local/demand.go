package local

import (
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Demand serves a listener's request for a message, and a get on a socket where MQGET is not used.
// checks is set if the client waits to be told that the demand has been dealt with, which is left to
// the caller.
func (h *Handle) Demand(demand *wire.Demand, checks bool) error {
	r := h.reader
	r.cancel(func(w *wait) bool { return w.handle == h })
	if err := h.checkGet(demand.Options); err != nil {
		return err
	}
	if demand.Flags&wire.DemandSelection != 0 {
		h.selection = demand.Selection
	}
	w := &wait{handle: h, answer: h.answerDemand, wanted: wanted{selection: h.selection, options: demand.Options, buffer: int(r.conversation.Agreed().MaxMessage)}}
	if demand.MaxLength >= 0 {
		w.wanted.buffer = min(w.wanted.buffer, int(demand.MaxLength))
	}
	switch {
	case demand.Options&mq.GetUnlock != 0:
		h.unlock()
		return nil
	case checks && demand.Seen < h.last:
		return nil // a message crossed this demand on its way, and is the answer
	case checks:
		w.deadline = time.Now()
	case demand.Flags&wire.DemandGet != 0:
		w.deadline = deadlineIn(demand.Wait)
	default:
		w.listener = true
	}
	return r.begin(w)
}

func (h *Handle) answerDemand(g *got, err error) error {
	c := h.reader.conversation
	if mq.ReasonOf(err) == mq.NoMsgAvailable {
		return nil // the client keeps its own time
	}
	if err != nil {
		return c.FailDemand(h.object.ID, err)
	}
	h.index, h.last = h.index+1, c.NextDelivery()
	name := h.object.Resolved.Name + " " // the client reads one character less than the length says
	return c.Send(link.Out{Header: c.Header(wire.TypeDelivery, wire.RequestUnanswered), Data: g.body, Size: g.size, Body: &wire.Delivery{
		Piece:  wire.Piece{Version: 1, Handle: h.object.ID, Index: h.index, Global: h.last, Selection: h.selection.Index},
		Reason: g.warning, Sent: int32(g.size), Length: int32(g.length), Token: g.token, Status: 1,
		Queue: []byte(name[:min(len(name), mq.NameLength)]), Descriptor: g.descriptor,
	}})
}

// Notified ends the demands that the client has stopped. It demands again when they restart.
func (r *Reader) Notified(note *wire.Notification) {
	r.cancel(func(w *wait) bool {
		return note.Code == wire.NoteConnectionState && w.listener || note.Code == wire.NoteQueueState && w.handle.object.ID == note.Handle
	})
}
