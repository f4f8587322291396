package xmitq

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// Unit is a unit of work, atomic across queues. One goroutine uses it at a
// time. After Commit, Backout or Release it is empty and can be used again.
type Unit struct {
	store   *Store
	puts    []pendingPut
	taken   []taken
	notes   []note
	copied  []copied // the bound messages that Copy added
	added   int      // messages in puts
	spilled int      // this many of puts are links, from the first
	memory  int64
	credit  int // bytes taken, less bytes put

	// Scratch, so that a put allocates nothing but its record.
	descriptor Descriptor
	head       recordHead
	entry      entry

	needsRoom bool // its commit waits for room in the log, though it has no puts
	assured   bool // it has been prepared, so its commit neither waits for room nor gives up
}

// pendingPut is one message in memory or, with link, several that are in the vault.
type pendingPut struct {
	to         Target
	binding    *Binding
	origin     string
	priority   byte
	persistent bool
	slot       slot
	body       uint64
	link       *contents // holds its blob once, and each of its large bodies
}

// blobs yields each blob as often as p holds it.
func (p *pendingPut) blobs() iter.Seq[uint64] {
	ids := []uint64{p.body}
	if p.link != nil {
		ids = append([]uint64{p.link.blob}, p.link.bodies...)
	}
	return slices.Values(slices.DeleteFunc(ids, func(id uint64) bool { return id == 0 }))
}

func (p *pendingPut) bind(b *Binding) {
	n := int64(messagesIn(p.link))
	p.binding = b
	b.uncommitted.Add(n)
	b.queued.Add(n)
}

// follow moves the put to where its binding has been redirected, and reports whether that is elsewhere.
func (p *pendingPut) follow() bool {
	if p.binding == nil || p.binding.Target() == p.to {
		return false
	}
	to, n := p.binding.Target(), int64(messagesIn(p.link))
	to.Queue.depth.Add(n)
	p.to.Queue.depth.Add(-n)
	p.to = to
	return true
}

type copied struct {
	binding uint64
	to      Target
}

type taken struct {
	ref
	binding uint64
	size    int
}

func (m *Message) asTaken() taken { return taken{m.ref, m.Binding, len(m.record)} }

// Target is a queue and the address that a message gets on it.
type Target struct {
	Queue   *Queue
	Address Address
}

// Descriptor is a message's MQMD.
type Descriptor = mq.Descriptor

// NewDescriptor returns that of a persistent datagram of priority 0, which never expires and has a new id.
func NewDescriptor() Descriptor {
	d := mq.NewDescriptor()
	d.Persistence, d.Priority, d.CCSID, d.MsgID = mq.Persistent, 0, mq.CCSIDUTF8, mq.RandomID()
	return d
}

// Put is a message to store.
type Put struct {
	To         Target
	Binding    *Binding   // optional; when it is redirected, an uncommitted message follows
	MaxDepth   int        // 0 is no limit
	Descriptor Descriptor // the zero value stands for [NewDescriptor], and an Expiry of 0 for none
	Origin     string
	Body       io.Reader
	Size       int
}

// Begin returns an empty unit of work.
func (s *Store) Begin() *Unit { return &Unit{store: s} }

// Len counts the unit's puts and takes.
func (u *Unit) Len() int { return u.added + len(u.taken) }

// Put adds a message, reading its body. On an error the unit is as it was.
func (u *Unit) Put(p *Put) error {
	// A unit that takes as much as it puts, as for a dead letter, may go on for a while on a disk that is full.
	replacement := len(u.taken) > 0 && p.Size <= u.credit
	if err := u.store.awaitAdmission(replacement); err != nil {
		return err
	}
	if err := u.makeRoom(); err != nil {
		return err
	}
	q := p.To.Queue
	if depth := q.depth.Add(1); p.MaxDepth > 0 && depth > int64(p.MaxDepth) {
		q.depth.Add(-1)
		return fmt.Errorf("%w: %s holds its max_depth of %d messages", ErrFull, q.name, p.MaxDepth)
	}
	u.descriptor = p.stored()
	record, body, err := u.encode(p, replacement)
	if err != nil {
		q.depth.Add(-1)
		return err
	}
	pending := pendingPut{
		to: p.To, origin: p.Origin, priority: lanePriority(u.descriptor.Priority), persistent: u.descriptor.Persistence == mq.Persistent,
		slot: slot{tag: tag{arrived: uint64(time.Now().UnixMilli())}, record: record}, body: body,
	}
	if b := p.Binding; b != nil {
		pending.slot.binding = b.id
		pending.bind(b)
	}
	u.add(pending)
	u.added, u.credit = u.added+1, u.credit-p.Size
	return nil
}

// stored returns the descriptor as it is kept. p is left alone, so that a caller can use it again.
func (p *Put) stored() Descriptor {
	if p.Descriptor.Version == 0 && p.Descriptor == (Descriptor{}) {
		return NewDescriptor()
	}
	d := p.Descriptor
	d.Version, d.Expiry = 2, cmp.Or(d.Expiry, mq.ExpiryUnlimited)
	return d
}

func (u *Unit) encode(p *Put, replacement bool) (record []byte, body uint64, err error) {
	u.head = recordHead{descriptor: &u.descriptor, origin: p.Origin, size: uint64(p.Size)}
	if p.Size > maxInlineBody {
		record = newRecord(&u.head, 0)
		body, err = u.store.writeBody(p.Body, p.Size, replacement)
	} else {
		record = newRecord(&u.head, p.Size)
		_, err = io.ReadFull(p.Body, record[len(record)-p.Size:])
	}
	finishFrame(record, unsealed)
	return record, body, err
}

func (u *Unit) add(p pendingPut) {
	u.puts = append(u.puts, p)
	u.charge(p.memory())
}

// Take returns the next message, or nil, and hides it from others. Commit removes it.
func (u *Unit) Take(q *Queue, sel Selector) (*Message, error) {
	for {
		if m, err := q.Browse(sel); m == nil || u.Claim(m) {
			return m, err
		}
	}
}

// Claim takes a message that was browsed, unless another reader was first.
func (u *Unit) Claim(m *Message) bool {
	if !u.store.lockMessage(m.ref) {
		return false
	}
	const addedHeaders = 512
	u.taken, u.credit = append(u.taken, m.asTaken()), u.credit+m.Size+addedHeaders
	return true
}

// Absorb moves what other has taken into u, with no moment in which a third reader could take it.
func (u *Unit) Absorb(other *Unit) {
	u.taken, other.taken = append(u.taken, other.taken...), other.taken[:0]
}

// SetNote stores a small value with the unit. An empty one deletes the note.
// Keys should come from a bounded set, since a deleted one keeps a little space.
func (u *Unit) SetNote(key string, value []byte) { u.notes = append(u.notes, note{key, value}) }

// Backout undoes the unit and raises the BackoutCount of what it took.
func (u *Unit) Backout() { u.undo(1) }

// Release undoes the unit as if it had never been.
func (u *Unit) Release() { u.undo(0) }

func (u *Unit) undo(backouts int32) {
	if u.Len() > 0 {
		s := u.store
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, p := range u.puts {
			n := messagesIn(p.link)
			p.to.Queue.depth.Add(int64(-n))
			for id := range p.blobs() {
				s.releaseBlob(id)
			}
			if p.binding != nil {
				p.binding.leave(n)
				p.binding.settle(n)
			}
		}
		s.unlock(u.taken, backouts)
	}
	u.reset()
}

// unlock needs Store.mu.
func (s *Store) unlock(messages []taken, backouts int32) {
	for _, t := range messages {
		p, index := s.find(t.ref)
		if p == nil {
			continue
		}
		p.locked &^= 1 << index
		if backouts > 0 {
			if p.lane.backouts == nil {
				p.lane.backouts = map[uint64]int32{}
			}
			p.lane.backouts[t.seq] += backouts
		}
		p.lane.queue.announce()
	}
}

func (u *Unit) reset() {
	u.store.uncommitted.Add(-u.memory)
	*u = Unit{store: u.store, puts: emptied(u.puts), taken: emptied(u.taken), entry: entry{puts: emptied(u.entry.puts)}}
}

// emptied keeps a slice's room for reuse, unless it has grown large.
func emptied[T any](s []T) []T {
	if cap(s) > 512 {
		return nil
	}
	return slices.Delete(s, 0, len(s))
}
