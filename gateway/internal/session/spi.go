package session

import (
	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// spi serves the private calls that IBM's Java clients make beside the MQI.
func (s *Session) spi(call *transport.Call) error {
	switch verb := call.First.Verb(); {
	case verb == wire.VerbPut:
		return s.put(call)
	case verb == wire.VerbSubscribe:
		return s.subscribe(call)
	case verb == wire.VerbQuery || verb == wire.VerbReserve || verb == wire.VerbNotify || verb == wire.VerbOpen:
		return s.knownSPI(call)
	case s.site.File().Home == nil || s.handles.byID[call.Handle] != nil:
		return mq.FunctionNotSupported.Because("the gateway does not know SPI verb %d", verb)
	case call.Handle > 0 && !s.isAtHome(call):
		return mq.HobjError.Because("handle %d is not open", call.Handle)
	}
	if err := s.access.rights().Unchecked("a private call"); err != nil {
		return err
	}
	return s.relay.Call(call, call.Handle)
}

func (s *Session) knownSPI(call *transport.Call) (err error) {
	var request wire.SPI
	if err := call.Decode(&request, mq.UnexpectedError); err != nil {
		return err
	}
	var answer field.Record = &wire.Raw{}
	format := call.First.Format()
	switch request.Verb {
	case wire.VerbQuery:
		answer = &wire.KnownVerbs
	case wire.VerbReserve:
		answer = s.site.IDs.Reserve()
	case wire.VerbNotify:
		var interruption wire.Interruption
		if _, err = field.Decode(request.Own.Content, format, &interruption); err == nil {
			err = s.interruptGet(call, &interruption)
		}
	case wire.VerbOpen:
		open, unread := call.First.PrivateOpen()
		if unread != nil {
			return mq.UnexpectedError.Because("%w", unread)
		}
		var defaults wire.Defaults
		defaults, err = s.openHandle(call, &open.Object, open.Options)
		open.Answer(defaults)
		answer = open
	}
	request.Answer(field.Append(nil, call.First.Format(), answer))
	return err
}

// interruptGet is how JMS closes a consumer that is blocked in receive.
func (s *Session) interruptGet(call *transport.Call, i *wire.Interruption) error {
	other := s.shared.Fleet.Find(i.Connection)
	if i.Reason == mq.OK {
		return mq.OptionsError.Because("an interruption needs a reason code")
	}
	if other == nil {
		return mq.HconnError.Because("the connection to interrupt has gone")
	}
	if atHome := other.Session.Interrupt(i.Reason); atHome != (mq.ID{}) {
		return s.relay.Interrupt(call, atHome)
	}
	return nil
}
