package mqi

import (
	"cmp"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Putter is what a connection gives to the messages that it puts.
type Putter struct {
	Identity mq.Identity
	Origin   mq.Origin
	CCSID    int32
}

// CheckPut refuses options that conflict, or that the gateway's own queues do not have.
func CheckPut(o *wire.PutOptions) error {
	const bothSyncpoints = mq.PutSyncpoint | mq.PutNoSyncpoint
	switch context := o.Options & mq.PutContext; {
	case o.Options&bothSyncpoints == bothSyncpoints || context&(context-1) != 0:
		return mq.OptionsError.Because("put options %#x conflict", o.Options)
	case o.Records != 0:
		return mq.FunctionNotSupported.Because("the gateway's own queues have no distribution lists")
	}
	return nil
}

// Complete fills in what a queue manager decides of a descriptor, and returns the place in its group
// that follows it. passed is the descriptor that the put's context handle holds, or nil.
func (p *Putter) Complete(o *Object, d *mq.Descriptor, size int, options int32, passed *mq.Descriptor, ids *IDs) (Sequence, error) {
	if err := d.CheckForPut(); err != nil {
		return Sequence{}, err
	}
	if err := p.setContext(o, d, options&mq.PutContext, passed); err != nil {
		return Sequence{}, err
	}
	if d.Persistence == mq.PersistenceAsQDef {
		d.Persistence = o.Persistence()
	}
	if d.Priority == mq.PriorityAsQDef {
		d.Priority = int32(o.Resolved.DefaultPriority)
	}
	if d.MsgID == (mq.ID{}) || options&mq.PutNewMsgID != 0 {
		d.MsgID = ids.Next()
	}
	if options&mq.PutNewCorrelID != 0 {
		d.CorrelID = ids.Next()
	}
	d.CCSID, d.BackoutCount = cmp.Or(d.CCSID, p.CCSID), 0
	return o.Writing.Place(d, size, options&mq.PutLogicalOrder != 0, options&mq.PutSyncpoint != 0, ids.Next)
}

func (p *Putter) setContext(o *Object, d *mq.Descriptor, context int32, passed *mq.Descriptor) error {
	if context&(mq.PutPassIdentity|mq.PutPassAll) != 0 {
		if passed == nil {
			return mq.ContextHandleError.Because("no message has been got through the context handle")
		}
		d.Identity, d.Origin = passed.Identity, passed.Origin
	}
	switch {
	case context == mq.PutSetAll && o.Options&mq.OpenSetAll == 0:
		return mq.NotOpenForSetAll.Because("open the queue with MQOO_SET_ALL_CONTEXT")
	case context == mq.PutSetIdentity && o.Options&(mq.OpenSetAll|mq.OpenSetIdentity) == 0:
		return mq.NotOpenForSetIdent.Because("open the queue with MQOO_SET_IDENTITY_CONTEXT")
	case context == mq.PutSetAll || context == mq.PutPassAll:
		return nil
	case context == mq.PutNoContext:
		d.ClearContext()
		return nil
	case context != mq.PutSetIdentity && context != mq.PutPassIdentity:
		d.Identity = p.Identity
	}
	d.Origin = p.Origin
	d.Origin.Stamp(time.Now())
	return nil
}

// ReturnOutputs copies to a put's reply the fields that MQPUT returns.
func ReturnOutputs(reply, stored *mq.Descriptor) {
	reply.MsgID, reply.CorrelID, reply.Identity, reply.Origin = stored.MsgID, stored.CorrelID, stored.Identity, stored.Origin
	reply.GroupID, reply.MsgSeqNumber, reply.Offset = stored.GroupID, stored.MsgSeqNumber, stored.Offset
}
