package session

import (
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/relay"
	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// put serves MQPUT, MQPUT1 and the SPI's put, by which JMS asks for a delivery delay.
func (s *Session) put(call *transport.Call) error {
	request := &s.put1
	*request = wire.Put1{}
	var err error
	switch call.First.Type {
	case wire.TypePut:
		err = call.Decode(&request.Put, mq.MDError)
	case wire.TypePut1:
		err = call.Decode(request, mq.MDError)
	default:
		if request.Put, _, err = call.First.Put(); err != nil {
			err = mq.FunctionNotSupported.Because("the gateway cannot read this put: %w", err)
		}
	}
	if err != nil {
		return err
	}
	carried, err := s.dispatchPut(call, request)
	if options := request.Options.Options; options&mq.PutAsyncResponse != 0 {
		call.NoReply = true
		s.noteAsync(call, s.relay.Unit.Joins(options), carried && err == nil, err)
	}
	return err
}

// dispatchPut reports whether the put was for home.
func (s *Session) dispatchPut(call *transport.Call, request *wire.Put1) (carried bool, err error) {
	admitted := s.work.Admit()
	switch {
	case s.client.Socket.Dismissed():
		return false, transport.ErrDismissed
	case !admitted && !s.member.Movable:
		return false, mq.QMgrQuiescing.Because("the gateway takes no new work")
	case call.First.Type == wire.TypePut1:
		// The context and alternate-user options have the same bits for a put as for an open.
		const implied = mq.PutPassIdentity | mq.PutPassAll | mq.PutSetIdentity | mq.PutSetAll | mq.PutAlternateUser
		err = s.serve(call, &request.Object, mq.OpenOutput|request.Options.Options&implied, func(o *mqi.Object, to relay.Target) error {
			carried = true
			return s.putAtHome(call, &request.Put, o.Name, to)
		}, func(h owned) error {
			defer s.handles.close(h)
			return s.puts.put(call, &request.Put, h)
		})
		return carried, err
	case s.isAtHome(call):
		return true, s.putAtHome(call, &request.Put, call.Object, relay.Target{})
	}
	h, err := s.handle(call.Handle)
	if err == nil {
		err = s.puts.put(call, &request.Put, h)
	}
	return false, err
}

func (s *Session) putAtHome(call *transport.Call, request *wire.Put, name string, to relay.Target) error {
	if alias := s.site.File().Aliases[name]; alias != nil && !alias.Put {
		return errPutDisabled
	}
	if err := s.access.checkReports(request.Descriptor, true); err != nil {
		return err
	}
	return s.relay.Put(call, to)
}

var errPutDisabled = mq.PutInhibited.Because("put is disabled on the queue")

// noteAsync keeps an asynchronous put's outcome for MQSTAT, unless home keeps it. Its failure also
// dooms its unit of work.
func (s *Session) noteAsync(call *transport.Call, inUnit, carried bool, err error) {
	if !inUnit {
		s.member.PutsAsync.Store(true)
	} else if err != nil {
		s.work.Doom(err)
	}
	if carried {
		return
	}
	result := wire.Outcome(0, mq.ReasonOf(err), call.Warning)
	if result.Completion == mq.Completed {
		s.async.Succeeded++
		return
	}
	queue := mq.NameOf(call.Object)
	s.async.Add(&wire.Stat{
		Completion: result.Completion, Reason: result.Reason, Failed: int32(mqi.Flag(err != nil)), Warned: int32(mqi.Flag(err == nil)),
		ObjectType: mq.ObjectQueue, Queue: queue, QMgr: mq.NameOf(""), ResolvedQueue: queue, ResolvedQMgr: mq.NameOf(s.site.QMgr),
	})
}

func (s *Session) stat(call *transport.Call) error {
	var request wire.Stat
	if err := call.Decode(&request, mq.UnexpectedError); err != nil || request.Kind != 0 {
		return err
	}
	if answered, err := s.relay.Async.Stat(call, &s.async); answered || err != nil {
		return err
	}
	s.async.Version, s.async.Rest = request.Version, request.Rest
	request, s.async = s.async, wire.Stat{}
	return nil
}
