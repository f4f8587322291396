package gateway

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// maxOpenGroups bounds the groups of one handle that have a route each. Further ones share the handle's.
const maxOpenGroups = 1000

// routedHandle is the choices of route that a handle holds.
type routedHandle struct {
	origin string
	bind   conf.Bind
	own    *xmitq.Binding
	groups map[mq.ID]*xmitq.Binding
	// The groups that the unit of work has begun and ended. Its outcome decides which of them lose their routes.
	begun, ended []mq.ID
	crowded      bool // there have been too many open groups
	inUnit       bool // it has uncommitted puts
	latest       atomic.Pointer[xmitq.Binding]
}

// ownBinding is the key of the handle's own choice. The others are group ids.
var ownBinding mq.ID

func (c *conversation) openRouted(h *handle, object *wire.Object) error {
	select {
	case <-c.ready:
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
	queue := h.resolved.Remote
	if !c.Active(queue) {
		err := c.openAtHome(h, object)
		if mq.ReasonOf(err) != mq.UnknownObjectName {
			return err
		}
		c.learnFromHome(queue.Name, false)
	}
	if h.options&(mq.OpenInput|mq.OpenBrowse) != 0 {
		return mq.OptionNotValidForType.Because("it is a remote queue, so it can only be put to")
	}
	h.routed = &routedHandle{origin: routing.Origin(h.resolved.Name, h.qmgr), bind: queue.Bind}
	switch h.options & mq.OpenBind {
	case mq.OpenBindOnOpen:
		h.routed.bind = conf.BindOpen
	case mq.OpenBindNotFixed:
		h.routed.bind = conf.BindPut
	case mq.OpenBindOnGroup:
		h.routed.bind = conf.BindGroup
	}
	return nil
}

// bindAtOpen leaves the choice to the first put if no route can take a message now.
func (c *conversation) bindAtOpen(h *handle) {
	if h.routed.bind != conf.BindOpen || h.options&mq.OpenOutput == 0 {
		return
	}
	route := h.resolved.Remote.Choose(c.state)
	if state := c.state(route); !state.PutDisabled && !state.Full {
		h.routed.hold(ownBinding, c.store.Bind(c.targetOf(h, route), h.routed.origin))
	}
}

func (c *conversation) targetOf(h *handle, route *routing.Route) xmitq.Target {
	return xmitq.Target{
		Queue:   c.store.Queue(route.Xmitq),
		Address: xmitq.Address{Queue: cmp.Or(route.RemoteQueue, h.resolved.Name), QMgr: route.RemoteQMgr},
	}
}

// affinity says which of the handle's choices a message goes by, if any.
func (r *routedHandle) affinity(d *mq.Descriptor, syncpoint bool) (key mq.ID, bound bool) {
	grouped, segment := d.MsgFlags&mq.FlagInGroup != 0, d.MsgFlags&mq.FlagSegment != 0
	switch {
	case r.bind == conf.BindOpen:
		return ownBinding, true
	case r.groups[d.GroupID] != nil:
		return d.GroupID, true
	case r.bind == conf.BindCommit && (syncpoint || r.inUnit):
		return ownBinding, true
	case !segment && (!grouped || r.bind == conf.BindPut):
		return ownBinding, false
	}
	// Segments stay together whatever the bind, since nobody could read them apart.
	if r.crowded = r.crowded || len(r.groups)-len(r.ended) >= maxOpenGroups; r.crowded {
		return ownBinding, true
	}
	return d.GroupID, true
}

func (r *routedHandle) binding(key mq.ID) *xmitq.Binding {
	if key == ownBinding {
		return r.own
	}
	return r.groups[key]
}

func (r *routedHandle) hold(key mq.ID, b *xmitq.Binding) {
	switch r.latest.Store(b); {
	case key == ownBinding:
		r.own = b
	case r.groups == nil:
		r.groups = map[mq.ID]*xmitq.Binding{key: b}
	default:
		r.groups[key] = b
	}
}

func (r *routedHandle) unbind(key mq.ID) {
	b := r.binding(key)
	if delete(r.groups, key); key == ownBinding {
		r.own = nil
	}
	if b != nil {
		r.latest.CompareAndSwap(b, nil)
		b.Close()
	}
}

func (r *routedHandle) unbindAll() {
	r.unbind(ownBinding)
	for key := range r.groups {
		r.unbind(key)
	}
}

// loosen drops the handle's own choice if its queue is orphaned or an operator asked, and nothing depends on it.
func (c *conversation) loosen(h *handle) {
	b := h.routed.own
	if b == nil || h.routed.inUnit || h.writing.isOpen() {
		return
	}
	switch name := b.Target().Queue.Name(); {
	case h.table.File.Xmitqs[name] == nil:
		c.log.Warn("a handle's transmission queue left the routing file, so it chooses again", "queue", h.name, "xmitq", name, "application", c.application)
	case b.Spent() && !h.dropped:
		c.log.Info("a handle chooses again after rebind", "queue", h.name, "xmitq", name, "application", c.application)
	default:
		return
	}
	h.routed.unbind(ownBinding)
}

// putRouted stores a message on the transmission queue that the handle holds or chooses.
func (c *conversation) putRouted(h *handle, p *xmitq.Put, syncpoint bool) error {
	r := h.routed
	c.loosen(h)
	key, bound := r.affinity(&p.Descriptor, syncpoint)
	if bound {
		p.Binding = r.binding(key)
	}
	switch {
	case p.Binding != nil:
		p.To = p.Binding.Target()
	case h.dropped:
		return mq.QDeleted.Because("the queue left the routing file")
	default:
		p.To = c.targetOf(h, h.resolved.Remote.Choose(c.state))
	}
	if err := checkXmitq(h, p); err != nil {
		return err
	}
	fresh := bound && p.Binding == nil
	if p.Origin = r.origin; fresh {
		p.Binding = c.store.Bind(p.To, r.origin)
		r.hold(key, p.Binding)
	}
	err := c.storePut(p, h.routeTo(p.To), syncpoint)
	switch {
	case err == nil:
		r.follow(key, &p.Descriptor, fresh, syncpoint)
	case fresh:
		r.unbind(key) // a choice that took nothing binds nothing
	}
	return err
}

// follow notes where a stored message leaves its group.
func (r *routedHandle) follow(key mq.ID, d *mq.Descriptor, first, syncpoint bool) {
	last := endsGroup(d) || r.bind == conf.BindPut && d.MsgFlags&mq.FlagLastSegment != 0
	switch r.inUnit = r.inUnit || syncpoint; {
	case key == ownBinding:
	case syncpoint:
		if first {
			r.begun = append(r.begun, key)
		}
		if last {
			r.ended = append(r.ended, key)
		}
	case last:
		r.unbind(key)
	default:
		r.begun = slices.DeleteFunc(r.begun, func(other mq.ID) bool { return other == key })
	}
}

func checkXmitq(h *handle, p *xmitq.Put) error {
	name, limit := p.To.Queue.Name(), h.resolved.MaxMessageSize
	if def := h.table.File.Xmitqs[name]; def != nil {
		if !def.Put {
			return mq.PutInhibited.Because("put is disabled on transmission queue %s", name)
		}
		if p.MaxDepth = def.MaxDepth; def.MaxMessageSize > 0 {
			limit = min(cmp.Or(limit, def.MaxMessageSize), def.MaxMessageSize)
		}
	}
	return checkSize(p.Size, limit)
}

// routeTo returns the route whose use count a put raises, or nil if it has left the file.
func (h *handle) routeTo(to xmitq.Target) *routing.Route {
	return h.resolved.Remote.Route(conf.Destination{Xmitq: to.Queue.Name(), RemoteQueue: to.Address.Queue, RemoteQMgr: to.Address.QMgr})
}

// endRoutedUnit frees the routes of the groups that are over. A handle that binds on commit
// chooses again, unless it is in the middle of a group.
func (h *handle) endRoutedUnit(committed bool) {
	r, over := h.routed, h.routed.begun
	if committed {
		over = r.ended
	}
	for _, key := range over {
		r.unbind(key)
	}
	if r.begun, r.ended, r.inUnit = nil, nil, false; r.bind == conf.BindCommit && !h.writing.isOpen() && !r.crowded {
		r.unbind(ownBinding)
	}
}
