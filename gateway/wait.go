package gateway

import (
	"reflect"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

const (
	// homePatience is how long one get waits at home before the conversation looks at its inbox again.
	homePatience = 200 * time.Millisecond
	// recheckEvery lets a waiting get notice a reload, or that home is back.
	recheckEvery = time.Second
)

// wait is a get that has no message yet: an MQGET, or a demand.
type wait struct {
	handle   *handle
	wanted   wanted
	deadline time.Time // zero for none
	listener bool      // it outlasts failures, since the client cannot resume after one
	answer   func(*got, error) error
	retryAt  time.Time
}

func deadlineIn(milliseconds int32) time.Time {
	if milliseconds < 0 {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(milliseconds) * time.Millisecond)
}

func (c *conversation) cancelWaits(which func(*wait) bool) {
	c.waits = slices.DeleteFunc(c.waits, which)
}

// awaitSegment serves the waiting gets until the next segment comes or the conversation ends.
func (c *conversation) awaitSegment() (segment wire.Segment, open bool, err error) {
	for len(c.waits) > 0 && len(c.inbox) == 0 {
		cases := []reflect.SelectCase{receive(c.inbox), receive(c.interrupt)}
		for _, w := range c.waits {
			if w.handle.local != nil {
				cases = append(cases, receive(w.handle.local.queue.Arrival()))
			}
		}
		if !c.enter() {
			return segment, false, nil
		}
		pause, err := c.serveWaits()
		if c.leave(); err != nil {
			return segment, false, err
		}
		switch chosen, value, open := reflect.Select(append(cases, receive(time.After(pause)))); chosen {
		case 0:
			return value.Interface().(wire.Segment), open, nil
		case 1:
			err = c.interruptWaits(value.Interface().(mq.Reason))
		default:
			err = c.keepAlive()
		}
		if err != nil {
			return segment, false, err
		}
	}
	if len(c.waits) == 0 {
		c.restingAfter.Store(c.received)
	}
	segment, open = <-c.inbox
	return segment, open, nil
}

func receive[T any](channel <-chan T) reflect.SelectCase {
	return reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(channel)}
}

// keepAlive stands in for the reader's heartbeats, which a client that shares no conversations does not answer.
func (c *conversation) keepAlive() error {
	if c.agreed.Sharing > 0 || c.agreed.Heartbeat == 0 || time.Since(c.lastBeat) < time.Duration(c.agreed.Heartbeat)*time.Second/2 {
		return nil
	}
	c.lastBeat = time.Now()
	return c.heartbeat(wire.FlagConfirm)
}

// serveWaits tries each waiting get once, and returns how long there is nothing more to try.
func (c *conversation) serveWaits() (pause time.Duration, err error) {
	pause = recheckEvery
	for _, w := range slices.Clone(c.waits) {
		if resting := time.Until(w.retryAt); resting > 0 {
			pause = min(pause, resting)
			continue
		}
		if done, err := c.try(w); err != nil {
			return 0, err
		} else if done {
			c.cancelWaits(func(other *wait) bool { return other == w })
		} else if w.handle.home != nil {
			pause = 0
		} else if !w.deadline.IsZero() {
			pause = min(pause, time.Until(w.deadline))
		}
	}
	return pause, nil
}

func (c *conversation) try(w *wait) (done bool, err error) {
	patience := homePatience / time.Duration(max(len(c.waits), 1))
	if !w.deadline.IsZero() {
		patience = max(min(patience, time.Until(w.deadline)), 0)
	}
	m, err := c.fetch(w.handle, w.wanted, patience)
	switch reason := mq.ReasonOf(err); {
	case err == nil:
		if m.Closer != nil {
			defer m.Close()
		}
	case reason == mq.OK:
		return true, err
	case reason == mq.NoMsgAvailable:
		if w.deadline.IsZero() || time.Now().Before(w.deadline) {
			return false, nil
		}
	default:
		if c.refused(err, "call", "MQGET", "object", w.handle.name); w.listener {
			w.retryAt = time.Now().Add(recheckEvery)
			return false, nil
		}
	}
	return true, w.answer(m, err)
}

// begin tries a get at once, and keeps it if it must wait.
func (c *conversation) begin(w *wait) error {
	select {
	case <-c.interrupt: // it was meant for an earlier get
	default:
	}
	done, err := c.try(w)
	if !done {
		c.waits = append(c.waits, w)
	}
	return err
}

func (c *conversation) interruptWaits(reason mq.Reason) error {
	for _, w := range c.waits {
		if w.listener {
			continue
		}
		if err := w.answer(nil, reason); err != nil {
			return err
		}
	}
	c.cancelWaits(func(w *wait) bool { return !w.listener })
	return nil
}

func (c *conversation) getCall(r *request) error {
	var request wire.Get
	if err := c.decode(r, &request, mq.MDError); err != nil {
		return err
	}
	d, options, buffer := &request.Descriptor, &request.Options, request.Length
	request.Length = 0
	h, err := c.handleForGet(r.call.Handle, options.Options)
	switch {
	case err != nil:
		return err
	case buffer < 0:
		return mq.BufferLengthError.Because("the buffer's length is %d", buffer)
	case len(c.waits) > 0:
		return mq.UnexpectedError.Because("another get is still waiting")
	case options.Options&mq.GetWait == 0:
		options.Wait = 0
	}
	header := r.header.With(wire.TypeGet.Reply(), wire.FlagWhole)
	r.noReply = true
	return c.begin(&wait{
		handle: h, deadline: deadlineIn(options.Wait),
		wanted: wanted{Options: options.Options, Buffer: int(min(buffer, c.agreed.MaxMessage)), Selection: wire.Selection{
			Match: options.Match, MsgID: d.MsgID, CorrelID: d.CorrelID, GroupID: d.GroupID, Token: options.Token,
			MsgSeqNumber: d.MsgSeqNumber, Offset: d.Offset, CCSID: d.CCSID, Encoding: d.Encoding,
		}},
		answer: func(m *got, err error) error {
			out := link.Out{Header: header, Call: outcome(h.id, mq.ReasonOf(err), mq.OK), Body: &request}
			if err == nil {
				request.Fill(&m.Descriptor, h.resolved.Name, m.Token, m.Length, m.Size)
				out.Call, out.Data, out.Size = outcome(h.id, mq.OK, m.Warning), m.Body, m.Size
			}
			return c.link.Send(out)
		},
	})
}
