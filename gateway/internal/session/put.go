package session

import (
	"cmp"
	"io"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/relay"
	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/gateway/internal/txn"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/xmitq"
)

// put serves MQPUT, MQPUT1 and the SPI's put, by which JMS asks for a delivery delay.
func (s *Session) put(call *transport.Call) error {
	request := &s.putting.request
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
		s.noteAsync(call, options&mq.PutSyncpoint != 0 || carried && s.relay.Joins(options), carried && err == nil, err)
	}
	return err
}

// dispatchPut reports whether the put was for home.
func (s *Session) dispatchPut(call *transport.Call, request *wire.Put1) (carried bool, err error) {
	switch admitted := s.work.Admit(); {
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
			defer h.Close()
			return s.putHere(call, &request.Put, h)
		})
		return carried, err
	case s.isAtHome(call):
		return true, s.putAtHome(call, &request.Put, call.Object, relay.Target{})
	}
	h, err := s.handle(call.Handle)
	if err == nil {
		err = s.putHere(call, &request.Put, h)
	}
	return false, err
}

func (s *Session) putAtHome(call *transport.Call, request *wire.Put, name string, to relay.Target) error {
	if alias := s.site.File().Aliases[name]; alias != nil && !alias.Put {
		return errPutDisabled
	}
	if err := s.checkReports(request.Descriptor, true); err != nil {
		return err
	}
	return s.relay.Put(call, to)
}

var errPutDisabled = mq.PutInhibited.Because("put is disabled on the queue")

// checkReports keeps a user with a queues list from reaching others at home through a message.
func (s *Session) checkReports(d mq.Descriptor, atHome bool) error {
	if d.ReplyToQMgr.String() == s.site.QMgr {
		d.ReplyToQMgr = mq.NameOf("")
	}
	home, _ := s.shared.Home.Name()
	return s.rights().Put(&d, atHome, home)
}

func (s *Session) putHere(call *transport.Call, request *wire.Put, h owned) error {
	o, options := h.Object(), request.Options.Options
	syncpoint := options&mq.PutSyncpoint != 0
	if err := s.checkPut(call, request, o); err != nil {
		return err
	}
	if call.First.Flags&wire.FlagLast == 0 {
		memory := min(int(request.Length), callMemory)
		if err := s.shared.receiving.take(memory, o.Table.File.Limits.Receiving); err != nil {
			return err
		}
		defer s.shared.receiving.give(memory)
	}
	p := &s.putting.stored
	*p = xmitq.Put{Descriptor: request.Descriptor, Body: &call.Data, Size: int(request.Length)}
	defer func() { p.Body, p.Binding = nil, nil }() // which an idle session must not keep alive
	next, err := s.complete(o, p, &request.Options)
	if err != nil {
		return err
	}
	if syncpoint && o.ID != 0 {
		s.work.Follow(h)
	}
	to, err := h.Put(p, syncpoint)
	if err != nil {
		return err
	}
	if o.Writing = next; p.Descriptor.Priority > mq.MaxPriority {
		call.Warning = mq.PriorityExceedsMaximum
	}
	mqi.ReturnOutputs(&request.Descriptor, &p.Descriptor)
	request.Options.Known, request.Options.ResolvedQueue, request.Options.ResolvedQMgr = 1, mq.NameOf(to.Queue), mq.NameOf(to.QMgr)
	return nil
}

func (s *Session) checkPut(call *transport.Call, request *wire.Put, o *mqi.Object) error {
	options := request.Options.Options
	switch err := cmp.Or(o.Require(mq.OpenOutput, mq.NotOpenForOutput), mqi.CheckPut(&request.Options)); {
	case call.First.Type == wire.TypeSPI:
		return mq.FunctionNotSupported.Because("the gateway's own queues cannot honour a delivery delay")
	case err != nil:
		return err
	case call.First.Type == wire.TypePut1 && options&mq.PutLogicalOrder != 0:
		return mq.OptionsError.Because("MQPUT1 cannot use logical order")
	case request.Length < 0 || request.Length > s.client.Agreed().MaxMessage:
		return mq.DataLengthError.Because("%d bytes are outside the channel's limit of %d", request.Length, s.client.Agreed().MaxMessage)
	case !o.Resolved.Put:
		return errPutDisabled
	case options&mq.PutSyncpoint != 0:
		return s.work.Check(txn.PutsHere)
	}
	return nil
}

// complete makes p's descriptor the one that is stored, and returns the place in its group that follows it.
func (s *Session) complete(o *mqi.Object, p *xmitq.Put, options *wire.PutOptions) (next mqi.Sequence, err error) {
	d := &p.Descriptor
	if d.HasExtension() {
		extension := make([]byte, min(p.Size, mq.ExtensionLength))
		if _, err := io.ReadFull(p.Body, extension); err != nil {
			return next, mqi.StoreRefusal(err)
		}
		if p.Size -= len(extension); d.CCSID == 0 {
			d.CCSID = s.putter.CCSID
		}
		if err := d.Extend(extension); err != nil {
			return next, err
		}
	}
	if d.Report != 0 && o.Table.File.Home != nil {
		if err := s.checkReports(*d, false); err != nil {
			return next, err
		}
	}
	s.setReplyTo(o.Table.File, d)
	return s.putter.Complete(o, d, p.Size, options.Options, s.contextOf(options.Context), s.site.IDs)
}

// contextOf returns the descriptor of the last message got through a handle, or nil.
func (s *Session) contextOf(id int32) *mq.Descriptor {
	if h := s.handles[id]; h != nil {
		return h.Object().Context
	}
	return s.relay.Context(id)
}

// setReplyTo gives replies a way back. The gateway's own name is one only for its local queues.
func (s *Session) setReplyTo(file *conf.File, d *mq.Descriptor) {
	named := d.ReplyToQMgr.String()
	if named != "" && named != s.site.QMgr {
		return
	}
	queue := d.ReplyToQ.String()
	switch fixed := file.RemoteQueues[queue]; {
	case fixed != nil && named == "":
		d.ReplyToQ, d.ReplyToQMgr = mq.NameOf(fixed.RemoteQueue), mq.NameOf(fixed.RemoteQMgr)
	case file.ReplyToQMgr != "":
		d.ReplyToQMgr = mq.NameOf(file.ReplyToQMgr)
	case file.Home != nil && queue != "" && file.LocalQueues[queue] == nil && !s.shared.Locals.IsTemporary(queue):
		d.ReplyToQMgr = mq.NameOf(cmp.Or(s.relay.HomeName(), s.site.QMgr))
	default:
		d.ReplyToQMgr = mq.NameOf(s.site.QMgr)
	}
}

// noteAsync keeps an asynchronous put's outcome for MQSTAT, unless home keeps it. Its failure also dooms its unit of work.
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
	if answered, err := s.relay.Stat(call, &s.async); answered || err != nil {
		return err
	}
	s.async.Version, s.async.Rest = request.Version, request.Rest
	request, s.async = s.async, wire.Stat{}
	return nil
}
