package session

import (
	"fmt"

	"github.com/zmqdr/zmqdr/gateway/internal/local"
	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// readable returns the handle that a get names, if it is on a local queue.
func (s *Session) readable(id int32) (*local.Handle, error) {
	h, err := s.handle(id)
	if queue, is := h.(*local.Handle); is || err != nil {
		return queue, err
	}
	return nil, mq.NotOpenForInput.Because("the handle was not opened for that")
}

func (s *Session) get(call *transport.Call) error {
	if s.isAtHome(call) {
		return s.relay.Get(call)
	}
	h, err := s.readable(call.Handle)
	if err != nil {
		return err
	}
	return h.Get(call)
}

// takeDemand serves a listener's request for a message, and a get on a socket where MQGET is not used.
func (s *Session) takeDemand(segment wire.Segment) error {
	var demand wire.Demand
	if _, err := segment.Decode(&demand); err != nil {
		return err
	}
	var checked bool
	var err error
	checks := segment.Flags&wire.FlagConfirm != 0
	if s.relay.Handles.Holds(demand.Handle) {
		checked, err = s.relay.Demands.Take(segment, &demand)
	} else if h, refusal := s.readable(demand.Handle); refusal != nil {
		err = refusal
	} else {
		err = h.Demand(&demand, checks)
	}
	if mq.ReasonOf(err) != mq.OK {
		s.client.Refused(err, "call", "MQGET")
		err = s.client.FailDemand(demand.Handle, err)
	}
	if err != nil || !checks || checked {
		return err
	}
	return s.client.Notify(segment.Request, demand.Handle, wire.NoteChecked, 0)
}

// takeNotification tells each owner that it may concern, and answers it if home has not.
func (s *Session) takeNotification(segment wire.Segment) error {
	var note wire.Notification
	if _, err := segment.Decode(&note); err != nil {
		return err
	}
	confirms := segment.Flags&wire.FlagConfirm != 0
	if confirms {
		s.reader.Notified(&note)
	}
	if s.relay.Handles.Holds(note.Handle) || note.Handle <= 0 {
		if answered, err := s.relay.Demands.Notify(segment, &note); answered || err != nil {
			return err
		}
	}
	switch {
	case !confirms:
		return nil
	case note.Code != wire.NoteConnectionState && note.Code != wire.NoteQueueState && note.Code != wire.NoteTransactionRevoked:
		return fmt.Errorf("notification %d wants an answer that the gateway does not know", note.Code)
	}
	return s.client.Notify(segment.Request, note.Handle, note.Code+1, 0)
}
