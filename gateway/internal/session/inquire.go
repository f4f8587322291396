package session

import (
	"cmp"
	"slices"

	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/xmitq"
)

func (s *Session) inquire(call *transport.Call) error {
	if s.isAtHome(call) {
		return s.relay.Call(call, call.Handle)
	}
	var asked wire.Inquire
	if err := call.First.ReadAt(wire.CallLength, &asked); err != nil {
		return mq.SelectorError.Because("%w", err)
	}
	h, err := s.handle(call.Handle)
	if err == nil {
		err = h.Object().Require(mq.OpenInquire, mq.NotOpenForInquire)
	}
	if err != nil {
		return err
	}
	attributes := h.Attributes()
	unknown := slices.DeleteFunc(slices.Clone(asked.Selectors), func(n int32) bool { return attributes[n] != nil })
	if q, is := h.(*queueManager); is && s.site.File().Home != nil && len(unknown) > 0 {
		// A client that we have not met may ask for more as it connects. With home down, part of an answer
		// lets it go on.
		if err := s.relay.Call(call, q.atHome()); mq.ReasonOf(err) != mq.ResourceProblem || len(unknown) == len(asked.Selectors) {
			return err
		}
	}
	if err := mqi.CheckInquiry(&asked); err != nil {
		return err
	}
	reply, warning := attributes.Answer(asked)
	call.Reply, call.Warning = &reply, warning
	return nil
}

// queueManager is a handle on the queue manager object. It answers what an application asks in
// order to connect, which must not need home. An inquiry about anything else goes there whole.
type queueManager struct {
	session *Session
	object  *mqi.Object
	twin    int32 // the relay's handle, or 0
}

func (q *queueManager) atHome() int32 {
	if q.twin == 0 {
		q.twin = q.session.relay.Handles.Reserve(q.object.Request)
	}
	return q.twin
}

func (q *queueManager) Attributes() mqi.Attributes {
	site := q.session.site
	limits := site.File().Limits
	a := mqi.Attributes{
		mq.AttrCommandLevel: transport.CommandLevel, mq.AttrPlatform: mq.PlatformUnix, mq.AttrCCSID: int(q.session.client.Agreed().CCSID),
		mq.AttrAdvancedCapability: 0, mq.AttrMaxMsgLength: mq.MaxMessage, mq.AttrMaxPriority: mq.MaxPriority,
		mq.AttrSyncpoint: 1, mq.AttrDistLists: 0, mq.AttrMaxUncommitted: limits.Uncommitted,
		mq.AttrQMgrName: site.QMgr, mq.AttrQMgrIdentifier: site.QMgrID, mq.AttrDeadLetterQ: mq.DeadLetterQueue, mq.AttrQMgrDesc: "zmqdr gateway",
	}
	if site.File().Home == nil {
		a[mq.AttrCommandQueue], a[mq.AttrMaxHandles], a[mq.AttrDefaultXmitQ] = "SYSTEM.ADMIN.COMMAND.QUEUE", limits.Handles, ""
	} else if terms := q.session.shared.Home.Terms(); terms != nil && terms.Platform != 0 {
		a[mq.AttrAdvancedCapability] = int(terms.Advanced)
		// PCF's format goes by the platform, and JMS sets a bad message aside on the dead-letter queue.
		a[mq.AttrPlatform], a[mq.AttrDeadLetterQ] = int(terms.Platform), cmp.Or(terms.DeadLetters, mq.DeadLetterQueue)
	}
	return a
}

func (q *queueManager) Close() {
	if q.twin != 0 {
		q.session.relay.Handles.Release(q.twin)
	}
}

func (q *queueManager) Put(*xmitq.Put, bool) (xmitq.Address, error) {
	return xmitq.Address{}, mq.NotOpenForOutput
}

func (q *queueManager) Object() *mqi.Object        { return q.object }
func (q *queueManager) Destination() xmitq.Address { return xmitq.Address{QMgr: q.session.site.QMgr} }
func (q *queueManager) Shown() mqi.Shown           { return mqi.Shown{} }
func (q *queueManager) UnitBegan()                 {}
func (q *queueManager) UnitEnded(bool)             {}
