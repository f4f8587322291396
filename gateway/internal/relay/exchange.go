package relay

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// This file moves segments between the line and the client. Each function needs a line, and may lose it.

// heldAtMost is how much of a long answer is gathered before any is passed on. If the line breaks
// before that, the call just fails. After it, only closing the client's socket can take the half back.
const heldAtMost = 256 << 10

// forever is the patience of a get that waits without limit.
const forever = 100 * 365 * 24 * time.Hour

func (r *Relay) send(s wire.Segment) error {
	for {
		select {
		case r.line.outgoing <- s:
			return nil
		case in, open := <-r.line.incoming:
			if err := r.passUnasked(in, open); err != nil {
				return err
			}
		}
	}
}

// sendCall sends a call's first segment, and streams the later ones, if later is not nil.
func (r *Relay) sendCall(first wire.Segment, later *link.Data) error {
	err := r.send(first)
	if err != nil || later == nil {
		return beforeTheCall(err)
	}
	for s := range later.Segments {
		if err := r.send(s); err != nil {
			return beforeTheCall(err) // home never had its last segment
		}
	}
	if err := later.Skip(); err != nil {
		r.hangUp()
		return err
	}
	return nil
}

// next waits for a segment, for the channel's timeout and extra.
func (r *Relay) next(extra time.Duration) (wire.Segment, error) {
	silence := time.NewTimer(r.line.timeout + extra)
	defer silence.Stop()
	var beat <-chan time.Time
	if r.client.Agreed().Sharing == 0 && extra > 0 {
		beat = time.Tick(time.Second)
	}
	for {
		select {
		case s, open := <-r.line.incoming:
			return s, r.check(&s, open)
		case <-silence.C:
			return wire.Segment{}, r.lose(fmt.Errorf("it was silent for %s", r.line.timeout), false)
		case <-r.client.Context().Done():
			return wire.Segment{}, r.client.Context().Err()
		case <-beat:
			if err := r.client.KeepAlive(); err != nil {
				return wire.Segment{}, err
			}
		}
	}
}

// check loses the line if a segment says that home is going away.
func (r *Relay) check(s *wire.Segment, open bool) error {
	if !open {
		return r.lose(r.line.failure, false)
	}
	var reason mq.Reason
	var call wire.Call
	var note wire.Notification
	var delivery wire.Delivery
	switch {
	case s.Type == wire.TypeStatus && s.Flags&(wire.FlagError|wire.FlagCloseChannel) != 0:
		return r.lose(errors.New("it ended the channel"), false)
	case s.Flags&wire.FlagFirst == 0:
	case s.Type.IsReply() && s.ReadAt(0, &call) == nil:
		reason = call.Reason
	case s.Type == wire.TypeDelivery && s.ReadAt(0, &delivery) == nil:
		reason = delivery.Reason
	case s.Type != wire.TypeNotification || s.ReadAt(0, &note) != nil:
	case note.Code == wire.NoteQuiescing:
		return r.lose(errors.New("it is quiescing"), false)
	case note.Code == wire.NoteFailure || note.Code == wire.NoteChecked:
		reason = mq.Reason(note.Value)
	}
	if endsConnection(reason) {
		// Quiescing, in a call's own reply, is a refusal. With the others, IBM's documents say that the call may have succeeded.
		return r.lose(fmt.Errorf("it answered %s", reason.Error()), s.Type.IsReply() && (reason == mq.QMgrQuiescing || reason == mq.ConnectionQuiescing))
	}
	return nil
}

func endsConnection(reason mq.Reason) bool {
	return slices.Contains([]mq.Reason{
		mq.ConnectionBroken, mq.HconnError, mq.QMgrNotAvailable, mq.QMgrQuiescing, mq.QMgrStopping, mq.ConnectionQuiescing, mq.ConnectionStopping,
	}, reason)
}

// await passes on what home sends until a segment is the wanted one, and returns that.
func (r *Relay) await(extra time.Duration, wanted func(*wire.Segment) bool) (wire.Segment, error) {
	for {
		s, err := r.next(extra)
		if err != nil || wanted(&s) {
			return s, err
		}
		if err := r.pass(s); err != nil {
			return s, err
		}
	}
}

// reply is the first segment of a call's answer.
type reply struct {
	wire.Segment
	call wire.Call
}

func (p *reply) failed() bool { return p.call.Completion == mq.Failed }

// ask makes a call and returns its answer, which the caller passes on or drops.
func (r *Relay) ask(first wire.Segment, later *link.Data, extra time.Duration) (p reply, err error) {
	if err := r.sendCall(first, later); err != nil {
		return p, err
	}
	if p.Segment, err = r.await(extra, func(s *wire.Segment) bool { return s.Type == first.Type.Reply() }); err != nil {
		return p, err
	}
	if err := p.ReadAt(0, &p.call); err != nil {
		return p, r.lose(err, false)
	}
	return p, nil
}

// askForOurselves makes a call of the gateway's own. body may be nil.
func (r *Relay) askForOurselves(t wire.Type, call wire.Call, body field.Record, extra time.Duration) (reply, error) {
	return r.ask(r.ownCall(t, call, body), nil, extra)
}

func (r *Relay) ownCall(t wire.Type, call wire.Call, body field.Record) wire.Segment {
	s := wire.Segment{Header: r.line.Header.With(t, wire.FlagWhole), Body: make([]byte, wire.CallLength)}
	if body != nil {
		s.Body = field.Append(s.Body, s.Format(), body)
	}
	call.Length += int32(s.Length() + len(s.Body))
	s.WriteAt(0, &call)
	return s
}

// answer passes a call's answer on to the client.
func (r *Relay) answer(call *transport.Call, p reply) error {
	if p.call.Handle != 0 && p.call.Handle != -1 {
		p.SetIntAt(wire.HandlePlace, call.Handle)
	}
	err := r.forward(p.Segment, func(*wire.Segment) {})
	call.NoReply = err == nil
	return err
}

// forward passes on first and the later segments of the same answer or delivery. It lets change see each just before it goes.
func (r *Relay) forward(first wire.Segment, change func(*wire.Segment)) error {
	held, size, streaming := []wire.Segment{first}, len(first.Body), false
	for last := first.Flags&wire.FlagLast != 0; ; {
		if streaming = streaming || size > heldAtMost; last || streaming {
			for _, s := range held {
				change(&s)
				if err := r.client.Forward(s); err != nil {
					return err
				}
			}
			if held = held[:0]; last {
				return nil
			}
		}
		r.midAnswer = streaming
		s, err := r.next(0)
		if err == nil && (s.Type != first.Type || s.Flags&wire.FlagFirst != 0) {
			err = r.lose(fmt.Errorf("it sent %s in the middle of %s", s.Type, first.Type), false)
		}
		if r.midAnswer = false; err != nil && streaming {
			return r.client.Drop(fmt.Errorf("the home queue manager failed in the middle of a long message: %s", err.Error()))
		} else if err != nil {
			return err
		}
		held, size, last = append(held, s), size+s.Length()+len(s.Body), s.Flags&wire.FlagLast != 0
	}
}

// drain passes on what home has sent unasked, without waiting. Losing the line is no error here.
func (r *Relay) drain() error {
	for range lineBuffer + 1 { // so that a busy listener leaves room for calls
		if r.line == nil {
			return nil
		}
		select {
		case s, open := <-r.line.incoming:
			if err := r.passUnasked(s, open); err != nil && !isTrouble(err) {
				return err
			}
		default:
			return nil
		}
	}
	r.client.Wake()
	return nil
}

func (r *Relay) passUnasked(s wire.Segment, open bool) error {
	if err := r.check(&s, open); err != nil {
		return err
	}
	return r.pass(s)
}

func (r *Relay) pass(s wire.Segment) error {
	switch s.Type {
	case wire.TypeDelivery:
		return r.passDelivery(s)
	case wire.TypeNotification:
		return r.passNotification(s)
	case wire.TypeStatus, wire.TypeSocketAction:
		return nil // they are about the line's own socket
	}
	// The client would take it for the answer to another call.
	return r.lose(fmt.Errorf("it sent %s unasked", s.Type), false)
}
