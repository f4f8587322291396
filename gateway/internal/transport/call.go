package transport

import (
	"fmt"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Call is one MQI call. Its server fills in the reply, or takes the answering upon itself.
type Call struct {
	First  wire.Segment // as it came
	Handle int32        // from its API header, and for the reply's
	Data   link.Data    // what follows the structures, once they are decoded
	Object string       // for the log

	Reply   field.Record // nil echoes the request
	Warning mq.Reason
	// NoReply is set when the call is asynchronous, has been answered, or will be later.
	NoReply bool

	conversation *Conversation
	outcome      wire.Call
}

// Begin makes call the one that a segment starts.
func (c *Conversation) Begin(call *Call, first wire.Segment) error {
	if len(first.Body) < wire.CallLength || first.Flags&wire.FlagFirst == 0 {
		return fmt.Errorf("%s does not start as a call must", first.Type)
	}
	*call = Call{First: first, Handle: first.IntAt(wire.HandlePlace), conversation: c}
	call.Data = link.NewData(&first.Header, nil, c.next)
	return nil
}

// Decode reads the call's structures, which become its reply, and leaves the rest as data.
func (call *Call) Decode(into field.Record, otherwise mq.Reason) error {
	rest, err := field.Decode(call.First.Body[wire.CallLength:], call.First.Format(), into)
	if err != nil {
		return otherwise.Because("%w", err)
	}
	call.Reply, call.Data = into, link.NewData(&call.First.Header, rest, call.conversation.next)
	return nil
}

// Answer ends a call. An error with no reason code means that the outcome
// is unknown, which only a broken connection can truthfully say.
func (call *Call) Answer(failure error) error {
	if err := call.Data.Skip(); err != nil {
		return err
	}
	reason := mq.ReasonOf(failure)
	switch {
	case failure != nil && reason == mq.OK:
		return failure
	case call.NoReply:
		return nil
	case call.Reply == nil:
		call.Reply = call.First.Echo()
	}
	if call.First.Type == wire.TypeCommit {
		call.conversation.holdCommit()
	}
	call.outcome = *wire.Outcome(call.Handle, reason, call.Warning)
	return call.conversation.Send(link.Out{Header: call.First.With(call.First.Type.Reply(), wire.FlagWhole), Call: &call.outcome, Body: call.Reply})
}
