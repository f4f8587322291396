package xmitq

import (
	"sync/atomic"

	"github.com/zmqdr/zmqdr/xmitq/internal/format"
)

// Binding ties the messages of one open handle, one group, or one slot of keys to a target.
// The goroutine that puts with it is the one that closes it.
type Binding struct {
	id     uint64
	origin string
	loose  atomic.Bool
	target atomic.Pointer[Target]
	queued atomic.Int64 // uncommitted, waiting or in doubt

	started     bool // guarded by the index's lock
	closed      bool // the same
	uncommitted atomic.Int64
}

// bindings finds those that have not ended. It needs the index's lock.
type bindings struct {
	byID  map[uint64]*Binding // all but those of slots
	slots *Slots
}

// find returns nil for a binding that has ended.
func (all bindings) find(id uint64) *Binding {
	if format.IsOwnKeySlot(id) {
		return all.slots.byID[id]
	}
	return all.byID[id]
}

// ownerless returns the binding with an id, for a put whose handle is not there to close it.
func (all bindings) ownerless(id uint64, put *pendingPut) *Binding {
	if format.IsOwnKeySlot(id) {
		return all.slots.binding(id, put.to)
	}
	if all.byID[id] == nil {
		all.byID[id] = &Binding{id: id, origin: put.origin, started: true, closed: true}
		all.byID[id].target.Store(new(put.to))
	}
	return all.byID[id]
}

// Bind returns a new binding for messages put to origin. Its id is greater than any that this store
// gave before.
func (s *Store) Bind(to Target, origin string) *Binding {
	b := &Binding{origin: origin}
	b.target.Store(&to)
	s.index.Lock()
	defer s.index.Unlock()
	b.id = s.index.newID()
	s.bindings.byID[b.id] = b
	return b
}

// ID is what [Message.Binding] holds.
func (b *Binding) ID() uint64 { return b.id }

// IsSlot reports whether it is that of a slot of keys.
func (b *Binding) IsSlot() bool { return format.IsOwnKeySlot(b.id) }

// Target is where the next message goes.
func (b *Binding) Target() Target { return *b.target.Load() }

// Redirect sends later, uncommitted and prepared messages elsewhere. Call it inside [Queue.Freeze].
// For the prepared ones that is durable with the next commit.
func (b *Binding) Redirect(to Target) {
	s := to.Queue.store
	s.index.Lock()
	defer s.index.Unlock()
	b.target.Store(&to)
	if b.uncommitted.Load() == 0 {
		return
	}
	for _, p := range s.Prepared.byNumber {
		if p.followBindings() {
			p.save(s.Begin(), nil, false)
		}
	}
}

// Origin is the name that its messages are put to.
func (b *Binding) Origin() string { return b.origin }

// Loosen asks the binding's owner to end it as soon as that keeps order.
func (b *Binding) Loosen() { b.loose.Store(true) }

// Spent reports whether the binding was loosened and has no messages.
func (b *Binding) Spent() bool { return b.loose.Load() && !b.HasMessages() }

// HasMessages reports whether any is uncommitted, waiting or in doubt.
func (b *Binding) HasMessages() bool { return b.queued.Load() > 0 }

// Close ends the binding once its uncommitted messages are settled. A slot's ends when it has no
// message and no other user.
func (b *Binding) Close() {
	s := b.Target().Queue.store
	s.index.Lock()
	defer s.index.Unlock()
	if format.IsOwnKeySlot(b.id) {
		b.leave(1)
		return
	}
	b.closed = true
	b.retire()
}

// leave counts messages as gone. It needs the index's lock.
func (b *Binding) leave(messages int) {
	if b.queued.Add(int64(-messages)) == 0 && format.IsOwnKeySlot(b.id) {
		b.Target().Queue.store.Slots.drop(b)
	}
}

// settle counts puts as committed or undone. It needs the index's lock.
func (b *Binding) settle(puts int) {
	b.uncommitted.Add(int64(-puts))
	b.retire()
}

func (b *Binding) retire() {
	if b.closed && b.uncommitted.Load() == 0 {
		delete(b.Target().Queue.store.bindings.byID, b.id)
	}
}

// Bindings returns those that may still put to q, and an id below that of any made later.
func (q *Queue) Bindings() (open map[uint64]*Binding, newest uint64) {
	s := q.store
	s.index.Lock()
	defer s.index.Unlock()
	open = map[uint64]*Binding{}
	for id, b := range s.bindings.byID {
		if b.Target().Queue == q {
			open[id] = b
		}
	}
	return open, s.index.lastID.Load()
}

// Freeze runs f while no bound message can be committed to q, and with all
// that were committed visible. Only one may run on a queue at a time.
func (q *Queue) Freeze(f func() error) error {
	s, thaw := q.store, make(chan struct{})
	s.index.Lock()
	q.frozen = thaw
	s.index.Unlock()
	defer func() {
		s.index.Lock()
		q.frozen = nil
		s.index.Unlock()
		close(thaw)
	}()
	if err := s.Sync(); err != nil {
		return err
	}
	return f()
}
