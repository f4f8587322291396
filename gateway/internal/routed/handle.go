package routed

import (
	"context"
	"sync/atomic"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/txn"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// Handle is an open routed or remote queue.
type Handle struct {
	object      *mqi.Object
	router      *Router
	work        *txn.Work
	application string
	origin      string

	affinity affinity
	own      *xmitq.Binding
	latest   atomic.Pointer[xmitq.Binding] // for the operator's display
}

// Open makes a handle. One for an MQPUT1 is single, and holds no choice.
func (r *Router) Open(ctx context.Context, o *mqi.Object, work *txn.Work, application string, single bool) (*Handle, error) {
	select {
	case <-r.Ready:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if o.Options&(mq.OpenInput|mq.OpenBrowse) != 0 {
		return nil, mq.OptionNotValidForType.Because("it is a remote queue, so it can only be put to")
	}
	h := &Handle{object: o, router: r, work: work, application: application, origin: routing.Origin(o.Resolved.Name, o.QMgr)}
	switch h.affinity.bind = o.Resolved.Remote.Bind; {
	case single || o.Options&mq.OpenBindNotFixed != 0:
		h.affinity.bind = conf.BindPut
	case o.Options&mq.OpenBindOnOpen != 0:
		h.affinity.bind = conf.BindOpen
	case o.Options&mq.OpenBindOnGroup != 0:
		h.affinity.bind = conf.BindGroup
	}
	if h.affinity.bind == conf.BindOpen && o.Options&mq.OpenOutput != 0 {
		// If no route can take a message now, the choice is left to the first put.
		if to, route := r.Choose(o.Table.File, &o.Resolved, 0); !r.State(route).PutDisabled && !r.State(route).Full {
			h.hold(ownChoice, r.Site.Store.Bind(to, h.origin))
		}
	}
	return h, nil
}

// Object returns the handle's common part, as the routing file in use defines it.
func (h *Handle) Object() *mqi.Object {
	h.object.Follow(h.router.Site.Table(), func(now *routing.Resolved) bool { return now.Remote != nil })
	return h.object
}

func (h *Handle) binding(key mq.ID) *xmitq.Binding {
	if key == ownChoice {
		return h.own
	}
	return h.affinity.groups[key]
}

func (h *Handle) hold(key mq.ID, b *xmitq.Binding) {
	switch h.latest.Store(b); {
	case key == ownChoice:
		h.own = b
	case h.affinity.groups == nil:
		h.affinity.groups = map[mq.ID]*xmitq.Binding{key: b}
	default:
		h.affinity.groups[key] = b
	}
}

func (h *Handle) unbind(key mq.ID) {
	b := h.binding(key)
	if delete(h.affinity.groups, key); key == ownChoice {
		h.own = nil
	}
	if b != nil {
		h.latest.CompareAndSwap(b, nil)
		b.Close()
	}
}

// Close ends every choice that the handle holds.
func (h *Handle) Close() {
	h.unbind(ownChoice)
	for key := range h.affinity.groups {
		h.unbind(key)
	}
}

// loosen drops the handle's own choice if its queue is orphaned or an operator asked, and nothing depends on it.
func (h *Handle) loosen() {
	o, log := h.object, h.router.Site.Log
	if h.own == nil || h.affinity.inUnit || o.Writing.IsOpen() {
		return
	}
	switch name := h.own.Target().Queue.Name(); {
	case o.Table.File.Xmitqs[name] == nil:
		log.Warn("a handle's transmission queue left the routing file, so it chooses again", "queue", o.Name, "xmitq", name, "application", h.application)
	case h.own.Spent() && !o.Dropped:
		log.Info("a handle chooses again after rebind", "queue", o.Name, "xmitq", name, "application", h.application)
	default:
		return
	}
	h.unbind(ownChoice)
}

// Put stores a message on the transmission queue that the handle holds or chooses, and returns where it is going.
func (h *Handle) Put(p *xmitq.Put, syncpoint bool) (xmitq.Address, error) {
	o := h.object
	h.loosen()
	key, bound := h.affinity.keyFor(&p.Descriptor, syncpoint)
	if bound {
		p.Binding = h.binding(key)
	}
	switch {
	case p.Binding != nil:
		p.To = p.Binding.Target()
	case o.Dropped:
		return p.To.Address, mq.QDeleted.Because("the queue left the routing file")
	default:
		p.To, _ = h.router.Choose(o.Table.File, &o.Resolved, p.Size)
	}
	if err := Check(o.Table.File, &o.Resolved, p); err != nil {
		return p.To.Address, err
	}
	fresh := bound && p.Binding == nil
	if p.Origin = h.origin; fresh {
		p.Binding = h.router.Site.Store.Bind(p.To, h.origin)
		h.hold(key, p.Binding)
	}
	// The route is nil if it has left the file, and then there is no use count to raise.
	route := o.Resolved.Remote.Route(conf.Destination{Xmitq: p.To.Queue.Name(), RemoteQueue: p.To.Address.Queue, RemoteQMgr: p.To.Address.QMgr})
	err := h.work.Put(p, route, syncpoint)
	if err == nil && h.affinity.stored(key, &p.Descriptor, fresh, syncpoint) || err != nil && fresh {
		h.unbind(key) // its group is over, or it is a choice that took nothing
	}
	return p.To.Address, err
}

// UnitBegan is part of [txn.Follower].
func (h *Handle) UnitBegan() { h.object.UnitBegan() }

// UnitEnded frees the routes of the groups that are over.
func (h *Handle) UnitEnded(committed bool) {
	h.object.UnitEnded(committed)
	for _, key := range h.affinity.unitEnded(committed, h.object.Writing.IsOpen()) {
		h.unbind(key)
	}
}

// Destination is where the handle's messages go, or its own name while it is bound to no route.
func (h *Handle) Destination() xmitq.Address {
	if b := h.latest.Load(); b != nil {
		return b.Target().Address
	}
	return xmitq.Address{Queue: h.object.Resolved.Name}
}

// Attributes answers MQINQ.
func (h *Handle) Attributes() mqi.Attributes {
	a, to := h.object.QueueAttributes(mqi.RemoteQueue), h.Destination()
	a[mq.AttrRemoteQueue], a[mq.AttrRemoteQMgr], a[mq.AttrXmitQ] = to.Queue, to.QMgr, h.Shown().Xmitq
	return h.object.AsOpened(a)
}

// Shown may be called by any goroutine.
func (h *Handle) Shown() mqi.Shown {
	if b := h.latest.Load(); b != nil {
		to := b.Target()
		return mqi.Shown{Queue: b.Origin(), Xmitq: to.Queue.Name(), RemoteQueue: to.Address.Queue, RemoteQMgr: to.Address.QMgr}
	}
	return mqi.Shown{Queue: h.object.Name}
}
