package gateway

import (
	"cmp"
	"errors"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

func (c *conversation) putCall(r *request) error {
	var request wire.Put
	if err := c.decode(r, &request, mq.MDError); err != nil {
		return err
	}
	h, err := c.handleFor(r.call.Handle, mq.OpenOutput, mq.NotOpenForOutput)
	if err == nil {
		err = c.put(r, h, &request)
	}
	return c.noteAsync(r, &request, err)
}

func (c *conversation) put1Call(r *request) error {
	var request wire.Put1
	if err := c.decode(r, &request, mq.MDError); err != nil {
		return err
	}
	// The context and alternate-user options have the same bits for a put as for an open.
	const implied = mq.PutPassIdentity | mq.PutPassAll | mq.PutSetIdentity | mq.PutSetAll | mq.PutAlternateUser
	h, err := c.openObject(&request.Object, mq.OpenOutput|request.Options.Options&implied)
	if err == nil {
		if h.routed != nil {
			h.routed.bind = conf.BindPut
		}
		if request.Options.Options&mq.PutLogicalOrder != 0 {
			err = mq.OptionsError.Because("MQPUT1 cannot use logical order")
		} else {
			err = c.put(r, h, &request.Put)
		}
		c.closeHandle(h, 0)
	}
	return c.noteAsync(r, &request.Put, err)
}

// noteAsync keeps an asynchronous put's outcome for MQSTAT. Its failure also dooms its unit of work.
func (c *conversation) noteAsync(r *request, put *wire.Put, err error) error {
	if put.Options.Options&mq.PutAsyncResponse == 0 {
		return err
	}
	if r.noReply = true; put.Options.Options&mq.PutSyncpoint == 0 {
		c.unheard.Store(true)
	}
	result, stat := outcome(0, mq.ReasonOf(err), r.warning), &c.async
	switch result.Completion {
	case mq.Failed:
		stat.Failed++
	case mq.Warning:
		stat.Warned++
	default:
		stat.Succeeded++
	}
	if result.Completion > stat.Completion {
		stat.Completion, stat.Reason, stat.ObjectType = result.Completion, result.Reason, mq.ObjectQueue
		stat.Queue, stat.QMgr = mq.NameOf(r.object), mq.NameOf("")
		stat.ResolvedQueue, stat.ResolvedQMgr = stat.Queue, mq.NameOf(c.qmgr)
	}
	if err != nil && put.Options.Options&mq.PutSyncpoint != 0 {
		c.work.doomed = cmp.Or(c.work.doomed, err)
	}
	return err
}

func (c *conversation) stat(r *request) error {
	var request wire.Stat
	if err := c.decode(r, &request, mq.UnexpectedError); err != nil || request.Kind != 0 {
		return err
	}
	c.async.Version, c.async.Rest = request.Version, request.Rest
	request, c.async = c.async, wire.Stat{}
	return nil
}

func (c *conversation) put(r *request, h *handle, request *wire.Put) error {
	syncpoint := request.Options.Options&mq.PutSyncpoint != 0
	if err := c.admitPut(r, h, request); err != nil {
		return err
	}
	if h.home != nil {
		return c.putAtHome(r, h, request)
	}
	if syncpoint {
		if err := c.enlist(h, localPuts); err != nil {
			return err
		}
	}
	p := xmitq.Put{Descriptor: request.Descriptor, Body: &r.data, Size: int(request.Length)}
	next, err := c.complete(h, &p.Descriptor, request)
	if err != nil {
		return err
	}
	if h.routed != nil {
		err = c.putRouted(h, &p, syncpoint)
	} else {
		err = c.putLocal(h, &p, syncpoint)
	}
	if err != nil {
		return err
	}
	if h.writing = next; syncpoint {
		c.work.kinds |= localPuts
	}
	if p.Descriptor.Priority > mq.MaxPriority {
		r.warning = mq.PriorityExceedsMaximum
	}
	returnOutputs(&request.Descriptor, &p.Descriptor)
	request.Options.Known, request.Options.ResolvedQueue, request.Options.ResolvedQMgr = 1, mq.NameOf(h.resolved.Name), mq.NameOf(c.qmgr)
	if h.routed != nil {
		request.Options.ResolvedQueue, request.Options.ResolvedQMgr = mq.NameOf(p.To.Address.Queue), mq.NameOf(p.To.Address.QMgr)
	}
	return nil
}

func (c *conversation) admitPut(r *request, h *handle, request *wire.Put) error {
	const bothSyncpoints = mq.PutSyncpoint | mq.PutNoSyncpoint
	switch options, context := request.Options.Options, request.Options.Options&mq.PutContext; {
	case c.dismissed.Load():
		return errDismissed
	case request.Length < 0 || request.Length > c.agreed.MaxMessage:
		return mq.DataLengthError.Because("%d bytes are outside the channel's limit of %d", request.Length, c.agreed.MaxMessage)
	case options&bothSyncpoints == bothSyncpoints || context&(context-1) != 0:
		return mq.OptionsError.Because("put options %#x conflict", options)
	case request.Options.Records != 0:
		return mq.FunctionNotSupported.Because("the gateway has no distribution lists")
	case !h.resolved.Put:
		return mq.PutInhibited.Because("put is disabled on the queue")
	case c.quiescing.Load() && !c.work.isOpen() && !c.movable:
		return mq.QMgrQuiescing.Because("the gateway takes no new work")
	case r.header.Flags&wire.FlagLast != 0:
		return nil
	}
	memory := min(int(request.Length), callMemory)
	if err := c.receiving.take(memory, h.table.File.Limits.Receiving); err != nil {
		return err
	}
	r.reserved = memory
	return nil
}

func checkSize(size, limit int) error {
	if limit = cmp.Or(limit, mq.DefaultMaxMessage); size > limit {
		return mq.MsgTooBigForQ.Because("%d bytes are past the limit of %d; raise max_message_size", size, limit)
	}
	return nil
}

// complete fills in what the queue manager decides of a descriptor.
func (c *conversation) complete(h *handle, d *mq.Descriptor, request *wire.Put) (sequence, error) {
	options := request.Options.Options
	if err := d.CheckForPut(); err != nil {
		return sequence{}, err
	}
	if err := c.setContext(h, d, &request.Options); err != nil {
		return sequence{}, err
	}
	if d.Persistence == mq.PersistenceAsQDef {
		d.Persistence = persistence(h.resolved.Persistent)
	}
	if d.Priority == mq.PriorityAsQDef {
		d.Priority = int32(h.resolved.DefaultPriority)
	}
	if d.MsgID == (mq.ID{}) || options&mq.PutNewMsgID != 0 {
		d.MsgID = c.ids.next()
	}
	if options&mq.PutNewCorrelID != 0 {
		d.CorrelID = c.ids.next()
	}
	d.CCSID, d.BackoutCount = cmp.Or(d.CCSID, int32(c.agreed.CCSID)), 0
	c.setReplyTo(h.table, d)
	return h.writing.place(d, int(request.Length), options&mq.PutLogicalOrder != 0, options&mq.PutSyncpoint != 0, c.ids.next)
}

func returnOutputs(reply, stored *mq.Descriptor) {
	reply.MsgID, reply.CorrelID, reply.Identity, reply.Origin = stored.MsgID, stored.CorrelID, stored.Identity, stored.Origin
	reply.GroupID, reply.MsgSeqNumber, reply.Offset = stored.GroupID, stored.MsgSeqNumber, stored.Offset
}

func (c *conversation) setContext(h *handle, d *mq.Descriptor, options *wire.PutOptions) error {
	context := options.Options & mq.PutContext
	if context&(mq.PutPassIdentity|mq.PutPassAll) != 0 {
		from := c.handles[options.Context]
		if from == nil || from.context == nil {
			return mq.ContextHandleError.Because("no message has been got through handle %d", options.Context)
		}
		d.Identity, d.Origin = from.context.Identity, from.context.Origin
	}
	switch {
	case context == mq.PutSetAll && h.options&mq.OpenSetAll == 0:
		return mq.NotOpenForSetAll.Because("open the queue with MQOO_SET_ALL_CONTEXT")
	case context == mq.PutSetIdentity && h.options&(mq.OpenSetAll|mq.OpenSetIdentity) == 0:
		return mq.NotOpenForSetIdent.Because("open the queue with MQOO_SET_IDENTITY_CONTEXT")
	case context == mq.PutSetAll || context == mq.PutPassAll:
		return nil
	case context == mq.PutNoContext:
		d.ClearContext()
		return nil
	case context != mq.PutSetIdentity && context != mq.PutPassIdentity:
		d.Identity = c.context
	}
	d.Origin = c.origin
	d.Origin.Stamp(time.Now())
	return nil
}

// setReplyTo gives replies a way back. The gateway's own name is one only for its local queues.
func (c *conversation) setReplyTo(table *routing.Table, d *mq.Descriptor) {
	named := d.ReplyToQMgr.String()
	if named != "" && named != c.qmgr {
		return
	}
	queue := d.ReplyToQ.String()
	switch fixed := table.File.RemoteQueues[queue]; {
	case fixed != nil && named == "":
		d.ReplyToQ, d.ReplyToQMgr = mq.NameOf(fixed.RemoteQueue), mq.NameOf(fixed.RemoteQMgr)
	case table.File.ReplyToQMgr != "":
		d.ReplyToQMgr = mq.NameOf(table.File.ReplyToQMgr)
	case table.File.Home != nil && queue != "" && table.File.LocalQueues[queue] == nil:
		d.ReplyToQMgr = mq.NameOf(cmp.Or(c.homeName(), c.qmgr))
	default:
		d.ReplyToQMgr = mq.NameOf(c.qmgr)
	}
}

// storePut adds a message to the conversation's unit of work, or commits it alone. route may be nil.
func (c *conversation) storePut(p *xmitq.Put, route *routing.Route, syncpoint bool) error {
	unit := c.work.unit
	if !syncpoint {
		unit = c.work.single
	}
	err := unit.Put(p)
	if err == nil && !syncpoint {
		err = unit.Commit()
	}
	switch {
	case err != nil:
		return storeRefusal(err)
	case route != nil && syncpoint:
		c.work.routes = append(c.work.routes, route)
	case route != nil:
		route.Count(1)
	}
	return nil
}

// storeRefusal gives a reason code only to errors after which nothing was stored.
func storeRefusal(err error) error {
	switch {
	case errors.Is(err, xmitq.ErrFull):
		return mq.QFull.Because("%w", err)
	case errors.Is(err, xmitq.ErrUnitsFull):
		return mq.SyncpointLimitReached.Because("%v", err)
	case errors.Is(err, xmitq.ErrNoSpace):
		return mq.QSpaceNotAvailable.Because("%w", err)
	case errors.Is(err, link.ErrShortData):
		return mq.DataLengthError.Because("%w", err)
	}
	return err
}
