package xmitq

import (
	"fmt"
	"iter"
	"math"
	"strconv"

	"github.com/zmqdr/zmqdr/internal/field"
)

// preparedRecord is a prepared unit as its note holds it.
type preparedRecord Prepared

func (p *preparedRecord) Fields(c *field.Codec) {
	c.Blob(&p.note)
	field.List(c, &p.commits.taken, func(t *taken) { t.Fields(c) })
	for _, u := range []*Unit{p.commits, p.returns} {
		field.List(c, &u.puts, func(put *pendingPut) { p.store.putFields(c, put) })
	}
}

// putFields needs Store.mu, or the store to itself.
func (s *Store) putFields(c *field.Codec, put *pendingPut) {
	var key laneKey
	var binding uint64
	var link []byte
	if c.Writing() {
		if key = (laneKey{put.to.Queue.name, put.to.Address, put.priority}); put.binding != nil {
			binding = put.binding.id
		}
		if put.link != nil {
			link = field.Append(nil, stored, put.link)
		}
	}
	key.Fields(c)
	c.String(&put.origin)
	put.slot.Fields(c)
	c.Uvarint(&binding, &put.body)
	c.Blob(&put.slot.record)
	if c.Blob(&link); c.Writing() || c.Err() != nil {
		return
	}
	if put.to, put.priority, put.persistent = (Target{s.queue(key.queue), key.address}), key.priority, true; len(link) > 0 {
		put.link = &contents{}
		if _, err := field.Decode(link, stored, put.link); err != nil {
			c.Failf("%v", err)
		}
	}
	if binding != 0 {
		put.bind(s.ownerless(binding, put))
	}
}

// restorePrepared takes up again all that a prepared unit held.
func (s *Store) restorePrepared(slot string, note []byte) error {
	p := &Prepared{store: s, commits: s.Begin().moved(), returns: s.Begin().moved()}
	_, err := field.Decode(note, stored, (*preparedRecord)(p))
	if err == nil {
		p.slot, err = strconv.Atoi(slot)
	}
	if err != nil {
		return err
	}
	s.lockAgain(p.commits.taken)
	for u, put := range p.puts() {
		n := messagesIn(put.link)
		put.to.Queue.depth.Add(int64(n))
		u.added += n
		u.charge(put.memory())
		for id := range put.blobs() {
			s.blobs[id]++
		}
	}
	s.prepared[p.slot], s.unclaimed = p, append(s.unclaimed, p)
	s.preparedMemory.Add(p.memory())
	return nil
}

// puts yields each of the unit's puts, and of those that would undo it.
func (p *Prepared) puts() iter.Seq2[*Unit, *pendingPut] {
	return func(yield func(*Unit, *pendingPut) bool) {
		for _, u := range []*Unit{p.commits, p.returns} {
			for i := range u.puts {
				if !yield(u, &u.puts[i]) {
					return
				}
			}
		}
	}
}

// noLane is the lane of a message that is not yet on its queue.
const noLane = math.MaxUint64

// asPage lets a put be read like stored messages.
func (put *pendingPut) asPage() *page {
	p := &page{lane: &lane{id: noLane, queue: put.to.Queue, key: laneKey{put.to.Queue.name, put.to.Address, put.priority}}}
	if put.link != nil {
		p.contents = *put.link
	} else {
		p.slots = []slot{put.slot}
		p.include(0, &put.slot, put.body)
	}
	return p
}

// Adopt copies another store's prepared unit, and stores notes in the same write. target says where each of its messages belongs here.
// The copy is for [Store.ClaimPrepared].
func (s *Store) Adopt(other *Prepared, target func(*Queue, Address) Target, notes map[string][]byte) error {
	commits, returns := s.Begin(), s.Begin()
	defer commits.Release()
	defer returns.Release()
	for u, put := range other.puts() {
		into := commits
		if u == other.returns {
			into = returns
		}
		if err := into.copyPut(put, target(put.to.Queue, put.to.Address)); err != nil {
			return err
		}
	}
	for _, t := range other.commits.taken {
		if l := other.store.laneOf(t.ref); l != nil {
			m, err := l.queue.read(t.ref)
			if m != nil {
				err = returns.Copy(m, target(l.queue, m.Address))
			}
			if err != nil {
				return err
			}
		}
	}
	p, err := s.prepare(commits, returns, other.note, notes)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unclaimed = append(s.unclaimed, p)
	}
	return err
}

func (s *Store) laneOf(r ref) *lane {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lanes[r.lane]
}

// copyPut adds another store's put. Its binding gets the id that the other's stored messages have here, so that a swing keeps them together.
func (u *Unit) copyPut(put *pendingPut, to Target) (err error) {
	p, s := put.asPage(), u.store
	if p.slots == nil {
		if p.slots, _, err = put.to.Queue.store.readPage(&p.contents); err != nil {
			return err
		}
	}
	for index := range eachBit(p.live) {
		m := p.message(index, p.slots[index])
		if !m.decode() {
			return fmt.Errorf("a message of a prepared unit: %w; use zmqdr salvage first", ErrDamaged)
		} else if err := u.Copy(m, to); err != nil {
			return err
		}
		if copied := &u.puts[len(u.puts)-1]; copied.slot.binding != 0 {
			s.mu.Lock()
			copied.bind(s.ownerless(copied.slot.binding, copied))
			s.mu.Unlock()
		}
	}
	return nil
}
