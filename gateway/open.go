package gateway

import (
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/routing"
)

// policyQueue is opened by older JMS clients to look for Advanced Message Security, which the gateway has not.
const policyQueue = "SYSTEM.PROTECTION.POLICY.QUEUE"

// handle is an open object. Exactly one of routed, local and home is set, except for the queue manager itself.
type handle struct {
	id         int32
	name, qmgr string // as opened, but qmgr is empty for the gateway's own
	options    int32

	table    *routing.Table // that resolved is from
	resolved routing.Resolved
	dropped  bool // the file no longer defines the name as it did

	routed *routedHandle
	local  *localHandle
	home   *homeHandle

	writing, reading sequence // where puts and gets stand in their groups
	demand           demandState
	context          *mq.Descriptor // of the last message got, for MQPMO_PASS_*_CONTEXT
}

func (h *handle) isQueue() bool { return h.routed != nil || h.local != nil || h.home != nil }

// refresh follows a reload. A handle keeps the last definition of a name that is gone or has changed its kind.
func (h *handle) refresh(table *routing.Table) {
	if h.table == table || h.local != nil && h.local.use.temporary {
		return
	}
	h.table = table
	now := table.Resolve(h.name, h.qmgr)
	h.dropped = h.routed != nil && now.Remote == nil || h.local != nil && (now.Local == nil || now.Name != h.resolved.Name)
	if !h.dropped && (h.home == nil || now.Remote == nil && now.Local == nil) {
		h.resolved = now
	}
}

// handleFor returns the handle that a call names, if it was opened with one of options.
func (c *conversation) handleFor(id, options int32, otherwise mq.Reason) (*handle, error) {
	h := c.handles[id]
	if h == nil {
		return nil, mq.HobjError.Because("handle %d is not open", id)
	}
	if c.request.object = h.name; h.options&options == 0 {
		return nil, otherwise.Because("the handle was not opened for that")
	}
	h.refresh(c.Table())
	return h, nil
}

func (c *conversation) openCall(r *request) error {
	var request wire.Open
	if err := c.decode(r, &request, mq.UnexpectedError); err != nil {
		return err
	}
	defaults, err := c.openHandle(r, &request.Object, request.Options)
	request.Defaults, request.Protection.Offset, request.Protection.Length = defaults, request.Length, 0
	return err
}

// openHandle opens an object for the application, and fills in what the reply says of it.
func (c *conversation) openHandle(r *request, object *wire.Object, options int32) (wire.Defaults, error) {
	defaults := wire.Defaults{Persistence: -1, PutResponse: -1, ReadAhead: -1, PropertyControl: -1}
	if limit := c.Table().File.Limits.Handles; len(c.handles) >= limit {
		return defaults, mq.HandleNotAvailable.Because("the connection has limits.handles open, %d; close some", limit)
	}
	h, err := c.openObject(object, options)
	if err != nil {
		return defaults, err
	}
	if h.isQueue() {
		const synchronous = 1
		defaults = wire.Defaults{Persistence: persistence(h.resolved.Persistent), PutResponse: synchronous}
	}
	if h.home != nil {
		defaults.Persistence = h.home.queue.Defaults.Persistence
	} else if h.routed != nil {
		c.bindAtOpen(h)
	}
	object.Known = 1
	object.ResolvedQueue, object.ResolvedQMgr = c.resolvedNames(h)
	c.shown.Lock()
	defer c.shown.Unlock()
	for h.id = 0; h.id <= 0 || c.handles[h.id] != nil; h.id = c.lastHandle {
		c.lastHandle = max(c.lastHandle+1, 2)
	}
	c.handles[h.id], r.call.Handle = h, h.id
	return defaults, nil
}

func persistence(persistent bool) int32 {
	if persistent {
		return mq.Persistent
	}
	return mq.NotPersistent
}

func (c *conversation) resolvedNames(h *handle) (queue, qmgr mq.Name) {
	switch {
	case h.home != nil:
		return mq.NameOf(h.home.queue.Object.Name.String()), mq.NameOf(h.home.conn.QMgr)
	case h.routed == nil:
		return mq.NameOf(h.resolved.Name), mq.NameOf(c.qmgr)
	}
	if b := h.routed.latest.Load(); b != nil {
		return mq.NameOf(b.Target().Address.Queue), mq.NameOf(b.Target().Address.QMgr)
	}
	return mq.NameOf(h.resolved.Name), mq.NameOf("")
}

func (c *conversation) openObject(object *wire.Object, options int32) (*handle, error) {
	h := &handle{name: object.Name.String(), qmgr: object.QMgr.String(), options: options, table: c.Table()}
	if c.request.object = h.name; h.qmgr == c.qmgr {
		h.qmgr = ""
	}
	if err := checkOpen(object, options); err != nil || object.Type == mq.ObjectQMgr {
		return h, err
	}
	if h.name == policyQueue {
		return nil, mq.UnknownObjectName
	}
	if err := c.mayOpen(h.table.File.Users, h.name); err != nil {
		return nil, err
	}
	h.resolved = h.table.Resolve(h.name, h.qmgr)
	switch {
	case h.resolved.Remote != nil:
		return h, c.openRouted(h, object)
	case h.resolved.Local != nil:
		return h, c.openLocal(h)
	case h.qmgr == "" && c.isTemporary(h.name):
		return h, c.openLocal(h)
	case h.table.File.Xmitqs[h.name] != nil && h.qmgr == "":
		return nil, mq.XmitQUsageError.Because("it is a transmission queue; open a routed queue, or use zmqdr browse")
	case h.table.File.Home != nil:
		return h, c.openAtHome(h, object)
	case h.qmgr != "":
		return nil, mq.UnknownRemoteQMgr.Because("no route or transmission queue leads to %q", h.qmgr)
	case isModelQueue(h.name):
		return h, c.openTemporary(h, object)
	}
	return nil, mq.UnknownObjectName.Because("the routing file does not define it; names are case-sensitive")
}

func checkOpen(object *wire.Object, options int32) error {
	several := func(bits int32) bool { return options&bits&(options&bits-1) != 0 }
	switch {
	case object.Type == mq.ObjectTopic:
		return mq.FunctionNotSupported.Because("the gateway has no publish/subscribe")
	case object.Type != mq.ObjectQueue && object.Type != mq.ObjectQMgr:
		return mq.ObjectTypeError.Because("object type %d is not a queue or the queue manager", object.Type)
	case object.Records != 0:
		return mq.FunctionNotSupported.Because("the gateway has no distribution lists")
	case object.HasSelector():
		return mq.SelectorSyntaxError.Because("the gateway has no selectors, but for those on JMSMessageID or JMSCorrelationID in ID: form")
	case options&mq.OpenAlternateUser != 0:
		return mq.NotAuthorized.Because("the gateway has no alternate user authority")
	case several(mq.OpenInput) || several(mq.OpenBind) || options&(mq.OpenInput|mq.OpenBrowse|mq.OpenOutput|mq.OpenInquire|mq.OpenSet) == 0:
		return mq.OptionsError.Because("open options %#x conflict, or ask for nothing", options)
	case object.Type == mq.ObjectQMgr && options&(mq.OpenInput|mq.OpenBrowse|mq.OpenOutput) != 0:
		return mq.OptionNotValidForType.Because("the queue manager can be opened only to inquire")
	}
	return nil
}

func (c *conversation) closeCall(r *request) error {
	var request wire.Close
	if err := c.decode(r, &request, mq.OptionsError); err != nil {
		return err
	}
	h, err := c.handleFor(r.call.Handle, ^0, mq.HobjError)
	if r.reply = nil; err != nil {
		return err
	}
	r.warning, r.call.Handle = h.writing.unfinished(), -1
	c.closeHandle(h, request.Options)
	return nil
}

func (c *conversation) closeHandle(h *handle, options int32) {
	c.cancelWaits(func(w *wait) bool { return w.handle == h })
	c.shown.Lock()
	delete(c.handles, h.id)
	c.shown.Unlock()
	switch {
	case h.routed != nil:
		h.routed.unbindAll()
	case h.local != nil:
		c.closeLocal(h)
	case h.home != nil && h.home.conn.Err() == nil:
		_ = h.home.queue.Close(options) // the application's handle is gone either way
	}
}
