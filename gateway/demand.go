package gateway

import (
	"fmt"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// demandState is what a handle remembers between demands.
type demandState struct {
	selection   wire.Selection
	index, last int32 // its own count of deliveries, and the conversation's at its last one
}

// takeDemand serves a listener's request for a message, and gets on sockets where MQGET is not used.
func (c *conversation) takeDemand(segment wire.Segment) error {
	var demand wire.Demand
	if _, err := segment.Decode(&demand); err != nil {
		return err
	}
	c.cancelWaits(func(w *wait) bool { return w.handle.id == demand.Handle })
	h, err := c.handleForGet(demand.Handle, demand.Options)
	if err == nil {
		err = c.serveDemand(segment.Header, h, &demand)
	} else {
		c.refused(err, "call", "MQGET")
		err = c.notify(segment.Header, wire.RequestUnanswered, demand.Handle, wire.NoteFailure, int32(mq.ReasonOf(err)))
	}
	if err != nil || segment.Flags&wire.FlagConfirm == 0 {
		return err
	}
	return c.notify(segment.Header, segment.Request, demand.Handle, wire.NoteChecked, 0)
}

func (c *conversation) serveDemand(header wire.Header, h *handle, demand *wire.Demand) error {
	if demand.Flags&wire.DemandSelection != 0 {
		h.demand.selection = demand.Selection
	}
	w := &wait{handle: h, wanted: wanted{Selection: h.demand.selection, Options: demand.Options, Buffer: int(c.agreed.MaxMessage)}}
	if demand.MaxLength >= 0 {
		w.wanted.Buffer = min(w.wanted.Buffer, int(demand.MaxLength))
	}
	switch {
	case header.Flags&wire.FlagConfirm != 0 && demand.Seen < h.demand.last:
		return nil // a message crossed this demand on its way, and is the answer
	case header.Flags&wire.FlagConfirm != 0:
		w.deadline = time.Now()
	case demand.Flags&wire.DemandGet != 0:
		w.deadline = deadlineIn(demand.Wait)
	default:
		w.listener = true
	}
	w.answer = func(m *got, err error) error {
		switch reason := mq.ReasonOf(err); reason {
		case mq.OK:
			return c.deliverTo(header, h, m)
		case mq.NoMsgAvailable:
			return nil
		default:
			return c.notify(header, wire.RequestUnanswered, h.id, wire.NoteFailure, int32(reason))
		}
	}
	return c.begin(w)
}

func (c *conversation) deliverTo(header wire.Header, h *handle, m *got) error {
	c.delivered++
	h.demand.index, h.demand.last = h.demand.index+1, c.delivered
	name := h.resolved.Name + " " // the client reads one character less than the length says
	delivery := &wire.Delivery{
		Piece:  wire.Piece{Version: 1, Handle: h.id, Index: h.demand.index, Global: c.delivered, Selection: h.demand.selection.Index},
		Reason: m.Warning, Sent: int32(m.Size), Length: int32(m.Length), Token: m.Token,
		Queue: []byte(name[:min(len(name), mq.NameLength)]), Descriptor: m.Descriptor,
	}
	header.Request = wire.RequestUnanswered
	return c.link.Send(link.Out{Header: header.With(wire.TypeDelivery, wire.FlagWhole), Body: delivery, Data: m.Body, Size: m.Size})
}

func (c *conversation) notify(header wire.Header, request, handle, code, value int32) error {
	header.Request = request
	return c.link.Control(header.With(wire.TypeNotification, wire.FlagWhole), &wire.Notification{Version: 1, Handle: handle, Code: code, Value: value})
}

// takeNotification ends listeners' demands when the client stops them. It demands again when they restart.
func (c *conversation) takeNotification(segment wire.Segment) error {
	var note wire.Notification
	if _, err := segment.Decode(&note); err != nil || segment.Flags&wire.FlagConfirm == 0 {
		return err
	}
	switch note.Code {
	case wire.NoteConnectionState:
		c.cancelWaits(func(w *wait) bool { return w.listener })
	case wire.NoteQueueState:
		c.cancelWaits(func(w *wait) bool { return w.handle.id == note.Handle })
	default:
		return fmt.Errorf("notification %d wants an answer that the gateway does not know", note.Code)
	}
	return c.notify(segment.Header, segment.Request, note.Handle, note.Code+1, 0)
}
