// Package local owns the handles on the gateway's own queues: puts, gets, browsing, waits and temporary queues.
package local

import (
	"fmt"
	"strings"
	"sync"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
)

// TemporaryPrefix starts the stored name of a temporary queue. No MQ name can.
const TemporaryPrefix = "~"

// Queues knows who has each local queue open. It is safe for concurrent use.
type Queues struct {
	site *mqi.Site

	mu     sync.Mutex
	uses   map[string]*use // by stored name
	doomed []*xmitq.Queue  // temporary ones that are closed, but that a unit of work still had a part in
}

// use is guarded by Queues.mu, but for temporary and unique, which never change.
type use struct {
	handles, readers, writers int
	exclusive                 bool
	temporary                 *conf.LocalQueue // its definition, or nil
	unique                    bool             // the gateway made up its name
	creator                   *mqi.Object      // of a temporary queue; nil once that is closed
}

// NewQueues returns a registry with nothing open.
func NewQueues(site *mqi.Site) *Queues { return &Queues{site: site, uses: map[string]*use{}} }

// DropTemporary deletes the temporary queues of an earlier run.
func (qs *Queues) DropTemporary() error {
	for _, q := range qs.site.Store.Queues() {
		if strings.HasPrefix(q.Name(), TemporaryPrefix) {
			if _, err := q.Purge(); err != nil {
				return err
			}
			q.Forget()
		}
	}
	return nil
}

// IsTemporary reports whether a temporary queue of that name exists.
func (qs *Queues) IsTemporary(name string) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	u := qs.uses[TemporaryPrefix+name]
	return u != nil && u.creator != nil
}

// HasUniqueName reports whether a temporary queue's name was made up, so that no other queue has it.
func (qs *Queues) HasUniqueName(name string) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	u := qs.uses[TemporaryPrefix+name]
	return u != nil && u.unique
}

// Create makes a temporary queue, and gives o its name. A pattern that ends in * is filled up to a unique name.
func (qs *Queues) Create(o *mqi.Object, model *conf.ModelQueue, pattern string) error {
	name, generate := strings.CutSuffix(pattern, "*")
	if generate {
		id := qs.site.IDs.Next()
		name += fmt.Sprintf("%X", id[16:])
	}
	if err := mq.CheckName(name, mq.NameLength); err != nil {
		return mq.DynamicQNameError.Because("%w", err)
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if defined := o.Table.Resolve(name, ""); qs.uses[TemporaryPrefix+name] != nil || defined.Local != nil || defined.Remote != nil {
		return mq.ObjectInUse.Because("queue %q exists already", name)
	}
	qs.uses[TemporaryPrefix+name] = &use{creator: o, unique: generate, temporary: &conf.LocalQueue{
		Attributes: conf.Attributes{Put: true, MaxMessageSize: model.MaxMessageSize}, MaxDepth: model.MaxDepth, Get: true,
	}}
	o.Name, o.Resolved.Name = name, name
	return nil
}

// open counts a handle on a defined queue or, if the file does not define o, on a temporary one.
func (qs *Queues) open(o *mqi.Object) (*xmitq.Queue, *use, error) {
	stored, temporary := o.Resolved.Name, o.Resolved.Local == nil
	if temporary {
		stored = TemporaryPrefix + stored
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	u := qs.uses[stored]
	switch reads := o.Options&mq.OpenInput != 0; {
	case temporary && (u == nil || u.creator == nil):
		return nil, nil, mq.UnknownObjectName.Because("the temporary queue has just been deleted")
	case u == nil:
		u = &use{}
		qs.uses[stored] = u
	case reads && (u.exclusive || u.readers > 0 && o.Options&mq.OpenInputExclusive != 0):
		return nil, nil, mq.ObjectInUse.Because("another handle has it open for input, and one of the two is exclusive")
	}
	u.count(o.Options, 1)
	if temporary {
		o.Resolved.Local, o.Resolved.Attributes = u.temporary, u.temporary.Attributes
	}
	return qs.site.Store.Queue(stored), u, nil
}

func (u *use) count(options int32, by int) {
	u.handles += by
	if options&mq.OpenInput != 0 {
		u.readers += by
		u.exclusive = by > 0 && options&mq.OpenInputExclusive != 0
	}
	if options&mq.OpenOutput != 0 {
		u.writers += by
	}
}

func (qs *Queues) counts(u *use) (readers, writers int) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return u.readers, u.writers
}

// close deletes a temporary queue once its creator and every other handle have closed it.
func (qs *Queues) close(h *Handle) {
	qs.mu.Lock()
	h.use.count(h.object.Options, -1)
	if h.use.creator == h.object {
		h.use.creator = nil
	}
	var doomed []*xmitq.Queue
	if h.use.handles == 0 && h.use.temporary != nil {
		doomed, qs.doomed = append(qs.doomed, h.queue), nil
	}
	qs.mu.Unlock()
	for _, queue := range doomed {
		if _, err := queue.Purge(); err != nil {
			qs.site.Log.Error("a temporary queue could not be emptied", "queue", queue.Name(), "error", err)
		}
		forgotten := queue.Forget()
		qs.mu.Lock()
		if forgotten {
			delete(qs.uses, queue.Name())
		} else {
			qs.doomed = append(qs.doomed, queue)
		}
		qs.mu.Unlock()
	}
}
