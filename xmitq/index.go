package xmitq

import (
	"bytes"
)

// Everything in this file needs Store.mu and does no I/O.

// unsaved is what has changed since the sweeper last took a snapshot.
type unsaved struct {
	pages   []*page // new ones in the order of their making
	notes   map[string]struct{}
	garbage []uint64 // blobs that nobody holds
	bytes   int64    // put or removed
	put     int64    // the part of that which Store.unswept counts
}

// apply makes an entry's changes, for a commit and for recovery alike.
// It leaves depths and the holders of large bodies to the caller.
func (s *Store) apply(e *entry) {
	for i := range e.puts {
		op := &e.puts[i]
		if l := s.laneByID(op.lane, op.key); op.seq >= l.next {
			p := l.add(op)
			s.touch(p)
			s.expires = earlier(s.expires, p.expires)
			if l.queue.stored += messagesIn(op.link); op.link != nil {
				s.blobs[p.blob]++
			}
		}
	}
	for _, r := range e.removes {
		if p, index := s.find(r); p != nil {
			p.lane.queue.stored--
			p.lane.remove(p, index)
			s.touch(p)
			s.thinned = s.thinned || p.blob != 0
		}
	}
	for _, n := range e.notes {
		if len(n.value) == 0 {
			delete(s.notes, n.key)
		} else {
			s.notes[n.key] = bytes.Clone(n.value)
		}
		if s.unsaved.notes == nil {
			s.unsaved.notes = map[string]struct{}{}
		}
		s.unsaved.notes[n.key] = struct{}{}
	}
}

// messagesIn counts what one put adds.
func messagesIn(link *contents) int {
	if link == nil {
		return 1
	}
	return link.messages()
}

func (s *Store) touch(p *page) {
	if !p.dirty {
		p.dirty = true
		s.unsaved.pages = append(s.unsaved.pages, p)
	}
}

func (s *Store) find(r ref) (*page, int) {
	if l := s.lanes[r.lane]; l != nil {
		return l.find(r.seq)
	}
	return nil, 0
}

func (s *Store) laneByID(id uint64, key laneKey) *lane {
	l := s.lanes[id]
	if l == nil {
		q := s.queue(key.queue)
		l = &lane{id: id, key: key, queue: q}
		s.lanes[id], q.byKey[key] = l, l
	}
	return l
}

func (s *Store) dropEmptyLanes() {
	for _, l := range s.lanes {
		if len(l.pages) == 0 {
			delete(s.lanes, l.id)
			delete(l.queue.byKey, l.key)
		}
	}
	// Recovery can meet a dropped lane again beside its successor, which has the greater id.
	for _, l := range s.lanes {
		if other := l.queue.byKey[l.key]; other == nil || other.id < l.id {
			l.queue.byKey[l.key] = l
		}
	}
}

// newBlob returns an id that is held once.
func (s *Store) newBlob() uint64 {
	id := s.newID()
	s.blobs[id] = 1
	return id
}

// holdBlob keeps a blob from deletion, unless its last holder has already let go.
func (s *Store) holdBlob(id uint64) bool {
	if s.blobs[id] == 0 {
		return false
	}
	s.blobs[id]++
	return true
}

func (s *Store) releaseBlob(id uint64) {
	if id == 0 {
		return
	}
	if s.blobs[id]--; s.blobs[id] == 0 {
		s.unsaved.garbage = append(s.unsaved.garbage, id)
		s.unsaved.bytes += chunkSize
	}
}
