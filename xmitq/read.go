package xmitq

import (
	"encoding/json"
	"maps"
	"time"

	"github.com/zmqdr/zmqdr/xmitq/internal/vault"
)

// Selector narrows a read. The zero value takes the first message by priority.
// Its functions must not call the store.
type Selector struct {
	// Skip passes over an address at no cost.
	Skip func(Address) bool
	// Match is asked of each message in turn.
	Match func(*Message) bool
	// After starts the read at a cursor, and moves that past each message seen.
	After *Cursor
}

// Cursor is a place in a queue. The zero value is its start.
type Cursor struct {
	next map[uint64]uint64 // by lane
	lane uint64            // the last one read from
}

// Clone returns a cursor that moves separately.
func (c *Cursor) Clone() *Cursor { return &Cursor{next: maps.Clone(c.next)} }

// MarshalJSON saves the cursor, which stays valid when its store is reopened.
func (c *Cursor) MarshalJSON() ([]byte, error) { return json.Marshal(c.next) }

// UnmarshalJSON restores a saved cursor.
func (c *Cursor) UnmarshalJSON(saved []byte) error { return json.Unmarshal(saved, &c.next) }

func (c *Cursor) pass(r ref) {
	if c.next == nil {
		c.next = map[uint64]uint64{}
	}
	c.next[r.lane], c.lane = r.seq+1, r.lane
}

// Browse returns the next committed message that nobody has taken, or nil.
// It removes the expired and damaged ones that it meets.
func (q *Queue) Browse(sel Selector) (*Message, error) {
	if sel.After == nil {
		sel.After = &Cursor{}
	}
	for {
		r, found := q.nextFree(sel)
		if !found {
			return nil, nil
		}
		m, err := q.read(r)
		if err != nil {
			return nil, err
		}
		sel.After.pass(r)
		switch {
		case m == nil:
		case !m.age():
			q.expire(m)
		case sel.Match == nil || sel.Match(m):
			return m, nil
		}
	}
}

func (q *Queue) nextFree(sel Selector) (ref, bool) {
	s := q.store
	s.mu.Lock()
	defer s.mu.Unlock()
	durable := s.log.Durable()
	inLane := func(l *lane) (ref, bool) {
		if len(l.pages) == 0 || sel.Skip != nil && sel.Skip(l.key.address) {
			return ref{}, false
		}
		p, index := l.firstFree(sel.After.next[l.id])
		if p == nil || p.slots != nil && p.slots[index].group > durable {
			return ref{}, false
		}
		return ref{l.id, p.first + uint64(index)}, true
	}
	// A reader that skips stays in its lane, or each message would cost it a pass over all that it skips.
	if l := s.lanes[sel.After.lane]; l != nil && l.queue == q && sel.Skip != nil {
		if r, found := inLane(l); found {
			return r, true
		}
	}
	for _, l := range q.lanes {
		if r, found := inLane(l); found {
			return r, true
		}
	}
	return ref{}, false
}

// read returns a message, or nil if it has gone or was damaged.
func (q *Queue) read(r ref) (*Message, error) {
	m, pageBlob, err := q.fetch(r)
	if m == nil || m.decode() {
		return m, err
	}
	return nil, q.store.setAside(m, pageBlob)
}

// fetch returns a message still undecoded, bringing its page back from the vault if need be.
func (q *Queue) fetch(r ref) (m *Message, pageBlob uint64, err error) {
	s := q.store
	s.mu.Lock()
	defer s.mu.Unlock()
	p, index := s.find(r)
	if p != nil && p.slots == nil {
		id, count := p.blob, int(p.count)
		s.mu.Unlock()
		blob, err := s.vault.Get(vault.ChunkKey(id, 0))
		slots, size := unpackPage(blob, count)
		s.mu.Lock()
		if err != nil {
			return nil, 0, err
		}
		if p, index = s.find(r); p != nil && p.slots == nil {
			s.cache.add(p, slots, size)
		}
	}
	if p == nil {
		return nil, 0, nil
	}
	slot := p.slots[index]
	if slot.record == nil {
		pageBlob = p.blob
	}
	return &Message{
		Address: p.lane.key.address, Arrived: time.UnixMilli(int64(slot.arrived)), Binding: slot.binding,
		Opens: slot.first && !q.sent.mayHaveOvertaken(slot.binding, p.lane.key.priority),
		queue: q, ref: r, record: slot.record, body: p.body(index), backouts: p.lane.backouts[r.seq],
	}, pageBlob, nil
}

func (q *Queue) expire(m *Message) {
	if q.store.lockMessage(m.ref) && q.store.discard(m) {
		q.expired.Add(1)
	}
}

// lockMessage takes a message for one reader, unless another was first.
func (s *Store) lockMessage(r ref) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, index := s.find(r)
	if p == nil || p.locked&(1<<index) != 0 {
		return false
	}
	p.locked |= 1 << index
	return true
}

// discard removes a message without waiting for the disk, and reports whether it was there.
func (s *Store) discard(m *Message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p, _ := s.find(m.ref); p == nil {
		return false
	}
	s.record(&Unit{taken: []taken{m.asTaken()}}, false)
	return true
}
