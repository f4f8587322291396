package gateway

import (
	"cmp"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

const maxSelectors = 256

// attributes are an object's, by selector: an int or a string.
type attributes map[int32]any

func (c *conversation) inquire(r *request) error {
	var request wire.Inquire
	if err := c.decode(r, &request, mq.SelectorError); err != nil {
		return err
	}
	asked := wire.Inquire{Selectors: request.Selectors, IntCount: request.IntCount, TextLength: request.TextLength}
	request = wire.Inquire{Selectors: asked.Selectors}
	h, err := c.handleFor(r.call.Handle, mq.OpenInquire, mq.NotOpenForInquire)
	switch {
	case err != nil:
	case max(len(asked.Selectors), int(asked.IntCount)) > maxSelectors || asked.IntCount < 0 || asked.TextLength < 0:
		err = mq.SelectorError.Because("the counts are negative, or past the limit of %d selectors", maxSelectors)
	case h.home != nil:
		err = c.inquireAtHome(h, asked, &request)
	default:
		request, r.warning = c.attributesOf(h).answer(asked)
	}
	return err
}

// answer gives -1 or asterisks, with a warning, for what the object does not have.
func (a attributes) answer(asked wire.Inquire) (reply wire.Inquire, warning mq.Reason) {
	reply = wire.Inquire{Selectors: asked.Selectors, Answered: true}
	for _, selector := range asked.Selectors {
		value, known := a[selector]
		if !known {
			warning = mq.SelectorNotForType
		}
		if selector < mq.FirstText {
			number, _ := cmp.Or[any](value, -1).(int)
			reply.Ints = append(reply.Ints, int32(number))
			continue
		}
		text := make([]byte, mq.TextLength(selector))
		if words, isText := value.(string); isText {
			mq.Pad(text, words)
		} else {
			for i := range text {
				text[i] = '*'
			}
		}
		reply.Text = append(reply.Text, text...)
	}
	if len(reply.Text) > int(asked.TextLength) {
		warning, reply.Text = mq.CharAttrsTooShort, reply.Text[:asked.TextLength]
	}
	// Client 9.0 leaves room for a spare integer, and reads the text from after it.
	reply.Ints = append(reply.Ints, make([]int32, asked.IntCount)...)[:asked.IntCount]
	reply.IntCount, reply.TextLength = int32(len(reply.Ints)), int32(len(reply.Text))
	return reply, warning
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

func (c *conversation) attributesOf(h *handle) attributes {
	const platformUnix, typeLocal, typeRemote, predefined, temporary, inputShared = 3, 1, 6, 1, 3, 2
	if !h.isQueue() {
		return attributes{
			mq.AttrCommandLevel: commandLevel, mq.AttrPlatform: platformUnix, mq.AttrCCSID: int(c.agreed.CCSID),
			mq.AttrAdvancedCapability: 0, mq.AttrMaxMsgLength: mq.MaxMessage, mq.AttrMaxPriority: mq.MaxPriority,
			mq.AttrSyncpoint: 1, mq.AttrDistLists: 0, mq.AttrMaxUncommitted: h.table.File.Limits.Uncommitted,
			mq.AttrQMgrName: c.qmgr, mq.AttrQMgrIdentifier: c.qmgrID, mq.AttrDeadLetterQ: mq.DeadLetterQueue, mq.AttrQMgrDesc: "zmqdr gateway",
		}
	}
	def := &h.resolved
	a := attributes{
		mq.AttrQueueName: h.name, mq.AttrQueueDesc: def.Description, mq.AttrDefPersistence: flag(def.Persistent),
		mq.AttrDefPriority: def.DefaultPriority, mq.AttrInhibitPut: flag(!def.Put),
	}
	if h.routed != nil {
		queue, qmgr := c.resolvedNames(h)
		a[mq.AttrQueueType], a[mq.AttrRemoteQueue], a[mq.AttrRemoteQMgr], a[mq.AttrXmitQ] = typeRemote, queue.String(), qmgr.String(), ""
		if b := h.routed.latest.Load(); b != nil {
			a[mq.AttrXmitQ] = b.Target().Queue.Name()
		}
		return a
	}
	a[mq.AttrQueueType], a[mq.AttrDefinitionType], a[mq.AttrUsage] = typeLocal, predefined, 0
	a[mq.AttrCurrentDepth], a[mq.AttrMaxDepth] = h.local.queue.Depth(), def.Local.MaxDepth
	a[mq.AttrMaxMsgLength], a[mq.AttrInhibitGet] = cmp.Or(def.MaxMessageSize, mq.DefaultMaxMessage), flag(!def.Local.Get)
	a[mq.AttrBackoutThreshold], a[mq.AttrBackoutQueue], a[mq.AttrShareability], a[mq.AttrDefInputOpenOption] = 0, "", 1, inputShared
	a[mq.AttrTriggerControl] = 0
	if h.local.use.temporary {
		a[mq.AttrDefinitionType] = temporary
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	a[mq.AttrOpenInputCount], a[mq.AttrOpenOutputCount] = h.local.use.readers, h.local.use.writers
	return a
}
