package local

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/gateway/internal/txn"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// recheckEvery lets a waiting get notice a reload.
const recheckEvery = time.Second

// Reader is one conversation's use of the local queues, and its gets that have no message yet.
type Reader struct {
	queues       *Queues
	conversation *transport.Conversation
	work         *txn.Work
	waits        []*wait
	interruption atomic.Int32 // a reason code
}

// wait is an MQGET or a demand that has not been answered.
type wait struct {
	handle   *Handle
	wanted   wanted
	deadline time.Time // zero for none
	listener bool      // it outlasts failures, since the client cannot resume after one
	answer   func(*got, error) error
	retryAt  time.Time
}

// NewReader returns a reader with nothing open.
func NewReader(queues *Queues, c *transport.Conversation, work *txn.Work) *Reader {
	return &Reader{queues: queues, conversation: c, work: work}
}

func deadlineIn(milliseconds int32) time.Time {
	if milliseconds < 0 {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(milliseconds) * time.Millisecond)
}

func (r *Reader) cancel(which func(*wait) bool) { r.waits = slices.DeleteFunc(r.waits, which) }

// Waits reports whether any get is waiting.
func (r *Reader) Waits() bool { return len(r.waits) > 0 }

// Interrupt makes the next poll fail the waiting gets, but not the listeners. Any goroutine may call it.
func (r *Reader) Interrupt(reason mq.Reason) {
	r.interruption.Store(int32(reason))
	r.conversation.Wake()
}

// Poll tries each waiting get once, and adds to pause what could change that.
func (r *Reader) Poll(pause *transport.Pause) error {
	if !r.Waits() {
		return nil
	}
	interruption := mq.Reason(r.interruption.Swap(0))
	for _, w := range slices.Clone(r.waits) {
		arrival := w.handle.queue.Arrival() // before the try, so that none is missed
		var done bool
		var err error
		switch {
		case interruption != mq.OK && !w.listener:
			done, err = true, w.answer(nil, interruption)
		case time.Now().After(w.retryAt):
			done, err = r.try(w)
		}
		if err != nil {
			return err
		}
		if done {
			r.cancel(func(other *wait) bool { return other == w })
			continue
		}
		pause.Arrivals = append(pause.Arrivals, arrival)
		pause.EndBy(w.deadline)
		pause.EndBy(time.Now().Add(recheckEvery))
	}
	if !r.Waits() {
		return nil
	}
	return r.conversation.KeepAlive()
}

func (r *Reader) try(w *wait) (done bool, err error) {
	g, err := w.handle.get(w.wanted)
	switch reason := mq.ReasonOf(err); {
	case err == nil:
		defer g.stored.Close()
	case reason == mq.OK:
		return true, err
	case reason == mq.NoMsgAvailable:
		if w.deadline.IsZero() || time.Now().Before(w.deadline) {
			return false, nil
		}
	default:
		r.conversation.Refused(err, "call", "MQGET", "object", w.handle.object.Name)
		if w.listener {
			w.retryAt = time.Now().Add(recheckEvery / 2)
			return false, nil
		}
	}
	return true, w.answer(g, err)
}

// begin tries a get at once, and keeps it if it must wait.
func (r *Reader) begin(w *wait) error {
	r.interruption.Store(0) // it was meant for an earlier get
	done, err := r.try(w)
	if !done {
		r.waits = append(r.waits, w)
	}
	return err
}

// Get serves an MQGET.
func (h *Handle) Get(call *transport.Call) error {
	var request wire.Get
	if err := call.Decode(&request, mq.MDError); err != nil {
		return err
	}
	r, d, options, buffer := h.reader, &request.Descriptor, &request.Options, request.Length
	request.Length = 0
	switch err := h.checkGet(options.Options); {
	case err != nil:
		return err
	case options.Options&mq.GetUnlock != 0:
		if !h.unlock() {
			call.Warning = mq.NoMsgLocked
		}
		return nil
	case buffer < 0:
		return mq.BufferLengthError.Because("the buffer's length is %d", buffer)
	case r.Waits():
		return mq.UnexpectedError.Because("another get is still waiting")
	case options.Options&mq.GetWait == 0:
		options.Wait = 0
	}
	header := call.First.With(wire.TypeGet.Reply(), wire.FlagWhole)
	call.NoReply = true
	return r.begin(&wait{
		handle: h, deadline: deadlineIn(options.Wait),
		wanted: wanted{options: options.Options, buffer: int(min(buffer, r.conversation.Agreed().MaxMessage)), selection: wire.Selection{
			Match: options.Match, MsgID: d.MsgID, CorrelID: d.CorrelID, GroupID: d.GroupID, Token: options.Token,
			MsgSeqNumber: d.MsgSeqNumber, Offset: d.Offset, CCSID: d.CCSID, Encoding: d.Encoding,
		}},
		answer: func(g *got, err error) error {
			out := link.Out{Header: header, Call: wire.Outcome(h.object.ID, mq.ReasonOf(err), mq.OK), Body: &request}
			if err == nil {
				request.Fill(&g.descriptor, h.object.Resolved.Name, g.token, g.length, g.size)
				out.Call, out.Data, out.Size = wire.Outcome(h.object.ID, mq.OK, g.warning), g.body, g.size
			}
			return r.conversation.Send(out)
		},
	})
}

// Fail ends the gets and listeners that wait on a handle.
func (r *Reader) Fail(handle int32, cause error) {
	r.cancel(func(w *wait) bool {
		if w.handle.object.ID == handle {
			_ = w.answer(nil, cause) // a failure closes the socket
		}
		return w.handle.object.ID == handle
	})
}
