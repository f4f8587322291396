package xmitq

import (
	"maps"
	"math/bits"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// Address is where a message on a transmission queue is going. It is zero on a local queue.
type Address struct {
	Queue, QMgr string
}

// Queue is a named queue. It needs no definition, and exists on disk while it holds messages.
type Queue struct {
	store            *Store
	name             string
	depth            atomic.Int64 // stored, plus uncommitted puts
	expired, damaged atomic.Int64
	arrival          atomic.Pointer[chan struct{}]

	// Guarded by Store.mu.
	stored int
	lanes  rota
	byKey  map[laneKey]*lane
	doubt  *Doubt
	sent   sentMarks
	frozen chan struct{}
}

// Queue returns the queue with that name.
func (s *Store) Queue(name string) *Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queue(name)
}

func (s *Store) queue(name string) *Queue {
	q := s.queues[name]
	if q == nil {
		q = &Queue{store: s, name: name, byKey: map[laneKey]*lane{}}
		s.queues[name] = q
	}
	return q
}

// Queues returns, by name, the queues that hold anything.
func (s *Store) Queues() []*Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	queues := slices.DeleteFunc(slices.Collect(maps.Values(s.queues)), func(q *Queue) bool { return q.Depth() == 0 && q.doubt == nil })
	slices.SortFunc(queues, func(a, b *Queue) int { return strings.Compare(a.name, b.name) })
	return queues
}

// Name returns the queue's name.
func (q *Queue) Name() string { return q.name }

// Depth counts every message: uncommitted, waiting, in flight and in doubt.
func (q *Queue) Depth() int { return int(q.depth.Load()) }

// Stats describes a queue at one moment.
type Stats struct {
	Depth, Uncommitted, InDoubt int
	Oldest                      time.Time // zero when empty; early by at most one page of messages
	Expired, Damaged            int64     // since the store was opened
}

// Stats returns the queue's figures.
func (q *Queue) Stats() Stats {
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	stats := Stats{Depth: q.Depth(), Expired: q.expired.Load(), Damaged: q.damaged.Load()}
	stats.Uncommitted = stats.Depth - q.stored
	if q.doubt != nil {
		stats.InDoubt = len(q.doubt.taken)
	}
	for l := range q.lanes.from(nil) {
		stats.noteOldest(l)
	}
	return stats
}

// StatsFor returns Depth and Oldest of the committed messages for one address.
func (q *Queue) StatsFor(address Address) (stats Stats) {
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	for priority := range byte(mq.MaxPriority + 1) {
		if l := q.byKey[laneKey{q.name, address, priority}]; l != nil {
			stats.noteOldest(l)
			for _, p := range l.pages {
				stats.Depth += p.messages()
			}
		}
	}
	return stats
}

func (s *Stats) noteOldest(l *lane) {
	if len(l.pages) == 0 {
		return
	}
	p := l.pages[0]
	arrived := p.oldest
	if p.slots != nil {
		arrived = max(arrived, p.slots[bits.TrailingZeros64(p.live)].arrived)
	}
	if t := time.UnixMilli(int64(arrived)); s.Oldest.IsZero() || t.Before(s.Oldest) {
		s.Oldest = t
	}
}

// Arrival returns a channel that is closed when a message may have become
// available. Call it before looking, so that none is missed.
func (q *Queue) Arrival() <-chan struct{} {
	for {
		if c := q.arrival.Load(); c != nil {
			return *c
		}
		c := make(chan struct{})
		if q.arrival.CompareAndSwap(nil, &c) {
			return c
		}
	}
}

func (q *Queue) announce() {
	if c := q.arrival.Swap(nil); c != nil {
		close(*c)
	}
}

// Purge deletes every message that nobody has taken, and counts them.
func (q *Queue) Purge() (purged int, err error) {
	u := q.store.Begin()
	for {
		m, err := u.Take(q, Selector{})
		if err != nil {
			u.Release()
			return purged, err
		}
		if n := u.Len(); m == nil || n == 1000 {
			if err := u.Commit(); err != nil {
				return purged, err
			}
			purged += n
		}
		if m == nil {
			return purged, nil
		}
	}
}

// Forget frees the memory of a queue that will not be used again, if it is empty, and reports whether it was.
func (q *Queue) Forget() bool {
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	if q.Depth() > 0 {
		return false
	}
	for _, l := range q.byKey {
		delete(q.store.lanes, l.id)
	}
	clear(q.byKey)
	delete(q.store.queues, q.name)
	return true
}

// lanePriority treats a priority above the greatest as the greatest, as MQ does.
func lanePriority(priority int32) byte { return byte(min(max(priority, 0), mq.MaxPriority)) }

// laneFor needs Store.mu.
func (q *Queue) laneFor(address Address, priority byte) *lane {
	key := laneKey{queue: q.name, address: address, priority: priority}
	if l := q.byKey[key]; l != nil {
		return l
	}
	return q.store.laneByID(q.store.newID(), key)
}
