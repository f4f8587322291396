package xmitq

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/xmitq/internal/groupcommit"
)

// admissionTimeout bounds a commit's wait for the sweeper or a swing.
const admissionTimeout = 30 * time.Second

// Commit makes the unit's changes, all or none, and returns once they are on disk.
// A unit that only puts non-persistent messages does not wait for the disk.
//
// [ErrNoSpace] means that the unit was backed out. After any other error the
// store has failed, and only reopening it tells what became of the unit.
func (u *Unit) Commit() error {
	if u.Len() == 0 && len(u.notes) == 0 {
		return nil
	}
	s := u.store
	if err := s.lockForCommit(u); err != nil {
		u.Backout()
		return err
	}
	group, durable := s.record(u, u.needsDisk())
	s.mu.Unlock()
	var err error
	if durable {
		err = group.Wait()
	}
	u.finish()
	return err
}

// finish wakes the readers of what u has committed, and empties it.
func (u *Unit) finish() {
	for _, p := range u.puts {
		p.to.Queue.announce()
	}
	u.reset()
}

func (u *Unit) needsDisk() bool {
	for _, p := range u.puts {
		if p.persistent {
			return true
		}
	}
	return len(u.taken) > 0 || len(u.notes) > 0
}

// lockForCommit returns with Store.mu held, once nothing stands in the way of u's puts.
func (s *Store) lockForCommit(u *Unit) error {
	var timeout <-chan time.Time
	for {
		if err := s.Err(); err != nil {
			return err
		}
		s.mu.Lock()
		obstacle := s.obstacle(u)
		if obstacle == nil {
			return nil
		}
		s.mu.Unlock()
		if timeout == nil && !u.assured {
			timeout = time.After(admissionTimeout)
		}
		select {
		case <-obstacle:
		case <-s.Failed():
		case <-timeout:
			return fmt.Errorf("%w: the store made no room for the commit in %s", ErrNoSpace, admissionTimeout)
		}
	}
}

// obstacle never stops a unit that only removes or links, so that draining always goes on.
func (s *Store) obstacle(u *Unit) <-chan struct{} {
	used := s.log.Used()
	if used >= s.logSize/8*7 {
		select {
		case s.sweepNow <- struct{}{}:
		default:
		}
	}
	if used >= s.logSize && !u.assured && (u.needsRoom || slices.ContainsFunc(u.puts, func(p pendingPut) bool { return p.link == nil })) {
		return s.turned
	}
	for _, p := range u.puts {
		if p.binding != nil {
			if frozen := p.binding.Target().Queue.frozen; frozen != nil {
				return frozen
			}
		}
	}
	return nil
}

// record logs u and applies it to the index. It needs Store.mu, so the log's
// order is the index's. If it returns true, u's puts stay invisible until the group is durable.
func (s *Store) record(u *Unit, durable bool) (*groupcommit.Group, bool) {
	e := &u.entry
	e.puts, e.notes = slices.Grow(e.puts, len(u.puts)), u.notes
	for i := range u.puts {
		op, behindUnsynced := s.place(&u.puts[i])
		e.puts, durable = append(e.puts, op), durable || behindUnsynced
	}
	for _, op := range e.puts {
		l := s.lanes[op.lane]
		l.next = min(l.next, op.seq) // apply moves it on again
	}
	for _, c := range u.copied { // before their originals leave, so that a slot is never empty in between
		if isOwnKeySlot(c.binding) {
			s.keys.binding(c.binding, c.to).queued.Add(1)
		} else if b := s.bindings[c.binding]; b != nil {
			b.queued.Add(1)
		}
	}
	e.removes = s.unaccount(u.taken)
	group := s.log.Append(e.appendTo)
	if !durable {
		s.log.Flush()
	}
	for i := 0; durable && i < len(e.puts); i++ {
		e.puts[i].slot.group = group.Number
		s.lanes[e.puts[i].lane].lastGroup = group.Number
	}
	s.apply(e)
	for _, op := range e.puts {
		if op.link != nil {
			s.releaseBlob(op.link.blob) // its page holds it now
		}
	}
	return group, durable
}

// place gives a put its lane and sequence number.
func (s *Store) place(p *pendingPut) (op putOp, behindUnsynced bool) {
	if b := p.binding; b != nil {
		p.follow()
		if p.link == nil {
			p.slot.first = !b.started
		} else if !b.started {
			p.link.flipped = 1 << bits.TrailingZeros64(p.link.live)
		}
		b.started = true
		b.settle(messagesIn(p.link))
	}
	l := p.to.Queue.laneFor(p.to.Address, p.priority)
	op = putOp{ref: ref{l.id, l.next}, key: l.key, slot: p.slot, body: p.body, size: uint64(len(p.slot.record)), link: p.link}
	if l.next++; p.link != nil {
		l.next = op.seq + p.link.count
	}
	s.unsaved.bytes, s.unsaved.put = s.unsaved.bytes+int64(op.size), s.unsaved.put+int64(op.size)
	s.unswept.Add(int64(op.size))
	return op, l.lastGroup > s.log.Durable()
}

// unaccount lets go of what the taken messages hold, and returns those that still exist.
func (s *Store) unaccount(messages []taken) []ref {
	if len(messages) == 0 {
		return nil
	}
	refs := make([]ref, 0, len(messages))
	var previous *lane
	for _, t := range messages {
		p, index := s.find(t.ref)
		if p == nil {
			continue
		}
		refs = append(refs, t.ref)
		p.lane.queue.depth.Add(-1)
		s.releaseBlob(p.body(index))
		s.unsaved.bytes += int64(t.size)
		if b := s.bindingOf(cmp.Or(p.keySlot(index), t.binding)); b != nil { // a damaged message has lost its own word for it
			b.leave(1)
		}
		if p.lane != previous {
			previous = p.lane
			p.lane.queue.lanes.giveWay(p.lane)
		}
	}
	return refs
}
