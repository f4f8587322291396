package client

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Wanted describes a get.
type Wanted struct {
	Selection wire.Selection
	Options   int32
	Wait      time.Duration
	Buffer    int
}

// ByMsgID selects one message, or any if id is zero.
func ByMsgID(id mq.ID) wire.Selection {
	return wire.Selection{Match: mq.MatchMsgID | mq.MatchCorrelID, MsgID: id, CCSID: mq.CCSIDLatin1, Encoding: mq.EncodingBig}
}

// Message is the result of a get. Its body can be read until the connection's next call.
type Message struct {
	Descriptor   mq.Descriptor
	Token        [16]byte
	Warning      mq.Reason
	Length, Size int // of the whole message, and of what Body holds
	Body         io.Reader
}

// propertiesAsRFH2 is MQGMO_PROPERTIES_FORCE_MQRFH2, which IBM's Java clients always add.
const propertiesAsRFH2 = 0x02000000

// Get gets a message, or fails with 2033.
func (q *Queue) Get(w Wanted) (*Message, error) {
	c := q.conn
	w.Buffer = min(w.Buffer, int(c.agreed.MaxMessage))
	w.Options = w.Options&^mq.GetWait | propertiesAsRFH2
	if w.Wait > 0 {
		w.Options |= mq.GetWait
	}
	if c.header.Framing == wire.Plain || c.agreed.Level > wire.LevelPlainPassword && c.agreed.Capabilities[2]&wire.CapPlainGet != 0 {
		return q.plainGet(w)
	}
	return q.demand(w)
}

func (q *Queue) plainGet(w Wanted) (*Message, error) {
	c, s := q.conn, &w.Selection
	get := wire.Get{Descriptor: mq.Descriptor{Version: 2}, Length: int32(w.Buffer), Options: wire.GetOptions{
		Version: 4, Options: w.Options, Wait: int32(w.Wait.Milliseconds()), Match: s.Match, Token: s.Token,
	}}
	d := &get.Descriptor
	d.MsgID, d.CorrelID, d.GroupID = s.MsgID, s.CorrelID, s.GroupID
	d.CCSID, d.Encoding = s.CCSID, s.Encoding
	d.MsgSeqNumber, d.Offset = max(s.MsgSeqNumber, 1), s.Offset
	out := link.Out{Header: c.header.With(wire.TypeGet, wire.FlagWhole), Call: &wire.Call{Handle: q.Handle, Length: get.Length}, Body: &get}
	if err := c.send(out); err != nil {
		return nil, err
	}
	reply, err := c.await(wire.TypeGet, w.Wait, &get)
	if err != nil {
		return nil, err
	}
	size := min(max(int(get.Length), 0), w.Buffer)
	return &Message{
		Descriptor: get.Descriptor, Token: get.Options.Token, Warning: reply.Reason,
		Length: int(get.Length), Size: size, Body: io.LimitReader(c.unread, int64(size)),
	}, nil
}

// demand gets without MQGET. A demand that waits has no answer when it expires,
// so one that does not wait follows it and settles the matter.
func (q *Queue) demand(w Wanted) (*Message, error) {
	if w.Wait > 0 {
		if err := q.sendDemand(w, wire.RequestUnanswered, wire.FlagWhole, wire.DemandGet); err != nil {
			return nil, err
		}
		s, arrived, err := q.conn.within(w.Wait)
		if err != nil {
			return nil, err
		}
		if arrived {
			if m, _, err := q.receive(s); m != nil || err != nil {
				return m, err
			}
		}
		w.Wait = 0
	}
	if err := q.sendDemand(w, wire.RequestAnswered, wire.FlagWhole|wire.FlagConfirm, wire.DemandGet|wire.DemandNoWait); err != nil {
		return nil, err
	}
	return q.awaitCheck()
}

// mostHeld is the size of the largest message that a get holds in memory.
const mostHeld = 1 << 20

// awaitCheck reads the answer to a demand that does not wait. The notification that ends the answer
// comes after any message. So it holds a small message in memory, and after a large one leaves the
// notification to the connection's next call.
func (q *Queue) awaitCheck() (got *Message, refusal error) {
	refusal = mq.NoMsgAvailable
	for {
		s, err := q.conn.next(0)
		if err != nil {
			return nil, err
		}
		switch m, checked, err := q.receive(s); {
		case checked && got != nil:
			return got, nil
		case checked:
			return nil, cmp.Or(err, refusal)
		case mq.ReasonOf(err) != mq.OK:
			refusal = err
		case err != nil:
			return nil, err
		case m != nil && got != nil:
			return nil, q.conn.fail(errors.New("a get was answered with two messages"))
		case m != nil && m.Size > mostHeld:
			q.conn.unchecked = q
			return m, nil
		case m != nil:
			var body bytes.Buffer
			body.Grow(m.Size + bytes.MinRead)
			if _, err := body.ReadFrom(m.Body); err != nil || q.conn.unread.Skip() != nil {
				return nil, q.conn.fail(fmt.Errorf("read a message: %w", err))
			}
			got, m.Body = m, &body
		}
	}
}

// finishCheck reads what [Queue.awaitCheck] has left of an answer.
func (q *Queue) finishCheck() error {
	q.conn.unchecked = nil
	if m, _ := q.awaitCheck(); m != nil {
		return errors.New("a get was answered with two messages")
	}
	return q.conn.Err()
}

func (q *Queue) sendDemand(w Wanted, request int32, flags byte, kind int32) error {
	d := wire.Demand{
		Version: 1, Handle: q.Handle, Received: q.received, Wanted: 1, MaxLength: int32(w.Buffer),
		Options: w.Options, Wait: int32(w.Wait.Milliseconds()), Flags: kind, Seen: q.conn.seen, Selection: w.Selection,
	}
	d.Selection.Index, d.Selection.DescriptorVersion = q.selection.Index, 2
	if d.Selection != q.selection {
		d.Selection.Index++
		d.Flags |= wire.DemandSelection
		q.selection = d.Selection
	}
	h := q.conn.header.With(wire.TypeDemand, flags)
	h.Request = request
	q.received = 0
	return q.conn.send(link.Out{Header: h, Body: &d})
}

// receive takes one segment of the answer to a demand.
func (q *Queue) receive(s wire.Segment) (m *Message, checked bool, err error) {
	c := q.conn
	if s.Type == wire.TypeNotification {
		var note wire.Notification
		if _, err := s.Decode(&note); err != nil {
			return nil, false, c.fail(err)
		}
		if note.Handle != q.Handle && note.Handle != -1 {
			return nil, false, nil // about another queue
		}
		return nil, note.Code == wire.NoteChecked, c.refusal(failureIn(&note))
	}
	var d wire.Delivery
	rest, err := s.Decode(&d)
	if s.Type != wire.TypeDelivery || err != nil || d.Handle != q.Handle || d.Sent < 0 {
		return nil, false, c.fail(fmt.Errorf("a get was answered with an unexpected %s segment", s.Type))
	}
	const descriptorLength = 364
	c.seen, q.seen = d.Global, d.Index
	q.received = descriptorLength + d.Sent
	c.expectData(&s.Header, link.PieceData(&d.Piece, rest))
	if d.Reason != mq.OK && d.Length == 0 && d.Descriptor.MsgID == (mq.ID{}) {
		if err := c.unread.Skip(); err != nil {
			return nil, false, c.fail(err)
		}
		return nil, false, c.refusal(d.Reason)
	}
	return &Message{
		Descriptor: d.Descriptor, Token: d.Token, Warning: d.Reason,
		Length: int(d.Length), Size: int(d.Sent), Body: io.LimitReader(c.unread, int64(d.Sent)),
	}, false, nil
}

// failureIn returns why a get failed, if a notification says or may say so. Only the
// notifications known to be harmless leave an answer with no message to mean 2033.
func failureIn(note *wire.Notification) mq.Reason {
	switch note.Code {
	case wire.NoteGetAllowed, wire.NoteTransactionAllowed, wire.NoteEmpty:
		return mq.OK
	case wire.NoteChecked:
		return mq.Reason(note.Value)
	case wire.NoteFailure:
		return cmp.Or(mq.Reason(note.Value), mq.UnexpectedError)
	case wire.NoteGetInhibited:
		return mq.GetInhibited
	case wire.NoteQuiescing:
		return mq.ConnectionQuiescing
	}
	return mq.UnexpectedError
}
