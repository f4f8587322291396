package xmitq

import (
	"encoding/json"
	"maps"
	"time"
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
	// Search passes over the messages that lack its ids.
	Search *Search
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
		case sel.Search.finds(m) && (sel.Match == nil || sel.Match(m)):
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
		p, index := sel.Search.firstFree(l, sel.After.next[l.id])
		if p == nil && sel.Search != nil {
			sel.After.pass(ref{l.id, l.next - 1}) // as reading them all would have
		}
		if p == nil || p.group > durable || p.slots != nil && p.slots[index].group > durable {
			return ref{}, false
		}
		return ref{l.id, p.first + uint64(index)}, true
	}
	last := s.lanes[sel.After.lane]
	if last != nil && last.queue != q {
		last = nil
	}
	// A reader that skips stays in its lane, or each message would cost it a pass over all that it skips.
	if last != nil && sel.Skip != nil {
		if r, found := inLane(last); found {
			return r, true
		}
	}
	for l := range q.lanes.from(last) {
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
	for p != nil && p.slots == nil {
		wanted := p.contents
		s.mu.Unlock()
		slots, size, err := s.readPage(&wanted)
		s.mu.Lock()
		// Meanwhile another reader may have done the same, or the page may have been repacked and that blob deleted.
		if p, index = s.find(r); p == nil || p.slots != nil || p.blob != wanted.blob {
			continue
		} else if err != nil {
			return nil, 0, err
		}
		s.cache.add(p, slots, size)
		for index := range eachBit(p.live) {
			p.noteIDs(index, &slots[index])
		}
	}
	if p == nil {
		return nil, 0, nil
	}
	if p.slots[index].record == nil {
		pageBlob = p.blob
	}
	return p.message(index, p.slots[index]), pageBlob, nil
}

func (s *Store) readPage(c *contents) (slots []slot, size int, err error) {
	value, err := s.readChunk(c.blob, 0)
	slots, size = s.sealing.unpackPage(value, c)
	return slots, size, err
}

// message needs Store.mu.
func (p *page) message(index int, s slot) *Message {
	l, r := p.lane, ref{p.lane.id, p.first + uint64(index)}
	first := s.first != (p.flipped>>index&1 != 0)
	return &Message{
		Address: l.key.address, Arrived: time.UnixMilli(int64(s.arrived)), Binding: s.binding,
		Opens: first && !l.queue.sent.mayHaveOvertaken(s.binding, l.key.priority),
		queue: l.queue, ref: r, record: s.record, body: p.body(index), tag: s.tag, backouts: l.backouts[r.seq],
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

// discard removes messages without waiting for the disk, and counts those that were there.
func (s *Store) discard(messages ...*Message) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	var u Unit
	for _, m := range messages {
		if p, _ := s.find(m.ref); p != nil {
			u.taken = append(u.taken, m.asTaken())
		}
	}
	if len(u.taken) > 0 {
		s.record(&u, false)
	}
	return len(u.taken)
}
