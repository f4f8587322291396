package gateway

import (
	"fmt"
	"strings"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/xmitq"
)

// TemporaryPrefix starts the stored name of a temporary queue. No MQ name can.
const TemporaryPrefix = "~"

var temporaryQueue = &conf.LocalQueue{
	Attributes: conf.Attributes{Put: true, MaxMessageSize: mq.MaxMessage}, MaxDepth: 1_000_000, Get: true,
}

// localUse is who has a local queue open. It is guarded by Gateway.mu, but for temporary, which never changes.
type localUse struct {
	handles, readers, writers int
	exclusive                 bool
	temporary                 bool
	creator                   *handle // of a temporary queue; nil once that is closed
}

// localHandle is a handle on one of the gateway's own queues.
type localHandle struct {
	queue       *xmitq.Queue
	use         *localUse
	cursor      *xmitq.Cursor
	underCursor *[16]byte
}

func isModelQueue(name string) bool {
	return name == "SYSTEM.DEFAULT.MODEL.QUEUE" || name == "SYSTEM.JMS.TEMPQ.MODEL"
}

func (g *Gateway) isTemporary(name string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	use := g.locals[TemporaryPrefix+name]
	return use != nil && use.creator != nil
}

func (c *conversation) openTemporary(h *handle, object *wire.Object) error {
	name, generate := strings.CutSuffix(object.DynamicName.String(), "*")
	if generate {
		id := c.ids.next()
		name += fmt.Sprintf("%X", id[16:])
	}
	if err := mq.CheckName(name, mq.NameLength); err != nil {
		return mq.DynamicQNameError.Because("%w", err)
	}
	c.mu.Lock()
	taken := c.locals[TemporaryPrefix+name] != nil || h.table.Resolve(name, "").Local != nil
	if !taken {
		c.locals[TemporaryPrefix+name] = &localUse{temporary: true, creator: h}
	}
	c.mu.Unlock()
	if taken {
		return mq.ObjectInUse.Because("queue %q exists already", name)
	}
	h.name, h.resolved.Name = name, name
	object.Name, object.QMgr = mq.NameOf(name), mq.NameOf(c.qmgr)
	return c.openLocal(h)
}

func (c *conversation) openLocal(h *handle) error {
	stored := h.resolved.Name
	if h.resolved.Local == nil {
		stored, h.resolved.Local, h.resolved.Attributes = TemporaryPrefix+stored, temporaryQueue, temporaryQueue.Attributes
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	use := c.locals[stored]
	switch reads := h.options&mq.OpenInput != 0; {
	case h.resolved.Local == temporaryQueue && (use == nil || use.creator == nil):
		return mq.UnknownObjectName.Because("the temporary queue has just been deleted")
	case use == nil:
		use = &localUse{}
		c.locals[stored] = use
	case reads && (use.exclusive || use.readers > 0 && h.options&mq.OpenInputExclusive != 0):
		return mq.ObjectInUse.Because("another handle has it open for input, and one of the two is exclusive")
	}
	use.count(h.options, 1)
	h.local = &localHandle{queue: c.store.Queue(stored), use: use, cursor: &xmitq.Cursor{}}
	return nil
}

func (u *localUse) count(options int32, by int) {
	if u.handles += by; options&mq.OpenInput != 0 {
		u.readers += by
		u.exclusive = by > 0 && options&mq.OpenInputExclusive != 0
	}
	if options&mq.OpenOutput != 0 {
		u.writers += by
	}
}

// closeLocal deletes a temporary queue once its creator and every other handle have closed it.
// One that a unit of work still has a part in waits for a later close.
func (c *conversation) closeLocal(h *handle) {
	use := h.local.use
	c.mu.Lock()
	if use.count(h.options, -1); use.creator == h {
		use.creator = nil
	}
	var doomed []*xmitq.Queue
	if use.handles == 0 && use.temporary {
		doomed, c.doomedQueues = append(c.doomedQueues, h.local.queue), nil
	}
	c.mu.Unlock()
	for _, queue := range doomed {
		if _, err := queue.Purge(); err != nil {
			c.log.Error("a temporary queue could not be emptied", "queue", queue.Name(), "error", err)
		}
		forgotten := queue.Forget()
		c.mu.Lock()
		if forgotten {
			delete(c.locals, queue.Name())
		} else {
			c.doomedQueues = append(c.doomedQueues, queue)
		}
		c.mu.Unlock()
	}
}

func (g *Gateway) dropTemporaryQueues() error {
	for _, q := range g.store.Queues() {
		if strings.HasPrefix(q.Name(), TemporaryPrefix) {
			if _, err := q.Purge(); err != nil {
				return err
			}
			q.Forget()
		}
	}
	return nil
}

func (c *conversation) checkStillThere(h *handle) error {
	if h.dropped || h.local.use.temporary && !c.isTemporary(h.resolved.Name) {
		return mq.QDeleted.Because("the queue left the routing file, or was temporary")
	}
	return nil
}

func (c *conversation) putLocal(h *handle, p *xmitq.Put, syncpoint bool) error {
	if err := c.checkStillThere(h); err != nil {
		return err
	}
	if err := checkSize(p.Size, h.resolved.MaxMessageSize); err != nil {
		return err
	}
	p.To, p.MaxDepth = xmitq.Target{Queue: h.local.queue}, h.resolved.Local.MaxDepth
	return c.storePut(p, nil, syncpoint)
}
