package xmitq

import "sync/atomic"

// Binding ties the messages of one open handle, one group, or one slot of keys to a target.
// The goroutine that puts with it is the one that closes it.
type Binding struct {
	id     uint64
	origin string
	loose  atomic.Bool
	target atomic.Pointer[Target]
	queued atomic.Int64 // uncommitted, waiting or in doubt

	started     bool // guarded by Store.mu
	closed      bool // the same
	uncommitted atomic.Int64
}

// Bind returns a new binding for messages put to origin. Its id is greater than any that this store gave before.
func (s *Store) Bind(to Target, origin string) *Binding {
	b := &Binding{origin: origin}
	b.target.Store(&to)
	s.mu.Lock()
	defer s.mu.Unlock()
	b.id = s.newID()
	s.bindings[b.id] = b
	return b
}

// ID is what [Message.Binding] holds.
func (b *Binding) ID() uint64 { return b.id }

// Target is where the next message goes.
func (b *Binding) Target() Target { return *b.target.Load() }

// Redirect sends later, uncommitted and prepared messages elsewhere. Call it inside [Queue.Freeze].
// For the prepared ones that is durable with the next commit.
func (b *Binding) Redirect(to Target) {
	s := to.Queue.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.target.Store(&to); b.uncommitted.Load() == 0 {
		return
	}
	for _, p := range s.prepared {
		if p.followBindings() {
			p.save(s.Begin(), nil, false)
		}
	}
}

// Origin is the name that its messages are put to.
func (b *Binding) Origin() string { return b.origin }

// Loosen asks the binding's owner to end it as soon as that keeps order.
func (b *Binding) Loosen() { b.loose.Store(true) }

// Spent reports whether the binding was loosened and has nothing uncommitted, waiting or in doubt.
func (b *Binding) Spent() bool { return b.loose.Load() && b.queued.Load() == 0 }

// Close ends the binding once its uncommitted messages are settled. A slot's ends when it has no message and no other user.
func (b *Binding) Close() {
	s := b.Target().Queue.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if isOwnKeySlot(b.id) {
		b.leave(1)
		return
	}
	b.closed = true
	b.retire()
}

// leave counts messages as gone. It needs Store.mu.
func (b *Binding) leave(messages int) {
	if b.queued.Add(int64(-messages)) == 0 && isOwnKeySlot(b.id) {
		b.Target().Queue.store.keys.drop(b)
	}
}

// bindingOf returns the one that a message has, or nil if that has ended. It needs Store.mu.
func (s *Store) bindingOf(id uint64) *Binding {
	if isOwnKeySlot(id) {
		return s.keys.bindings[id]
	}
	return s.bindings[id]
}

// settle counts puts as committed or undone. It needs Store.mu.
func (b *Binding) settle(puts int) {
	b.uncommitted.Add(int64(-puts))
	b.retire()
}

func (b *Binding) retire() {
	if b.closed && b.uncommitted.Load() == 0 {
		delete(b.Target().Queue.store.bindings, b.id)
	}
}

// Bindings returns those that may still put to q, and an id below that of any made later.
func (q *Queue) Bindings() (open map[uint64]*Binding, newest uint64) {
	s := q.store
	s.mu.Lock()
	defer s.mu.Unlock()
	open = map[uint64]*Binding{}
	for id, b := range s.bindings {
		if b.Target().Queue == q {
			open[id] = b
		}
	}
	return open, s.lastID.Load()
}

// Freeze runs f while no bound message can be committed to q, and with all
// that were committed visible. Only one may run on a queue at a time.
func (q *Queue) Freeze(f func() error) error {
	s, thaw := q.store, make(chan struct{})
	s.mu.Lock()
	q.frozen = thaw
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		q.frozen = nil
		s.mu.Unlock()
		close(thaw)
	}()
	if err := s.Sync(); err != nil {
		return err
	}
	return f()
}
