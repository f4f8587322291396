package xmitq

import (
	"strconv"

	"github.com/zmqdr/zmqdr/xmitq/internal/groupcommit"

	"github.com/zmqdr/zmqdr/internal/field"
)

// A prepared unit stays in memory as it is, and a note holds a copy: its messages, or for a large
// one the blobs that they have spilled to. So its commit is an ordinary one, and needs no new room.
const (
	preparedNote = "\x00prepared/" // and the lowest number that is free, since a deleted note keeps a little space
	// A unit spills before it is prepared if it holds more than this, or all prepared units together do.
	preparedMemory, allPreparedMemory = 128 << 10, 8 << 20
)

// Prepared is a unit of work that waits for a decision. Until then its puts stay hidden and count
// in depths, and what it took stays locked, also across restarts. One goroutine uses it at a time.
type Prepared struct {
	store *Store
	slot  int
	note  []byte
	// commits is the unit's own work. returns is only for a unit that was adopted from another store: the messages that
	// it had got there are not on any queue here, so a backout commits returns, which puts them on one.
	commits, returns *Unit
}

// Prepare makes u durable but undecided, with a note for whoever will decide it. u is left empty. On an error it is as it was.
func (s *Store) Prepare(u *Unit, note []byte) (*Prepared, error) {
	return s.prepare(u, s.Begin(), note, nil)
}

func (s *Store) prepare(u, returns *Unit, note []byte, notes map[string][]byte) (*Prepared, error) {
	for _, each := range []*Unit{u, returns} {
		if len(each.puts) > each.spilled && (each.memory > preparedMemory || s.preparedMemory.Load() > allPreparedMemory) {
			if err := each.spill(); err != nil {
				return nil, err
			}
		}
	}
	writer := &Unit{store: s, needsRoom: true}
	if err := s.lockForCommit(writer); err != nil {
		return nil, err
	}
	p := &Prepared{store: s, note: note, commits: u.moved(), returns: returns.moved()}
	for s.prepared[p.slot] != nil {
		p.slot++
	}
	p.enlist()
	group := p.save(writer, notes, true)
	s.mu.Unlock()
	return p, group.Wait()
}

// moved returns a unit that has all of u's work, and empties u.
func (u *Unit) moved() *Unit {
	moved := *u
	*u, moved.assured = Unit{store: u.store}, true
	return &moved
}

// enlist gives every put that has an address a binding, so that a swing finds and redirects it. It needs Store.mu.
func (p *Prepared) enlist() {
	s := p.store
	s.prepared[p.slot] = p
	s.preparedMemory.Add(p.memory())
	var last *Binding
	for i := range p.commits.puts {
		put := &p.commits.puts[i]
		if put.binding != nil || put.to.Address == (Address{}) {
			continue
		}
		if last == nil || last.Target() != put.to || last.origin != put.origin {
			last = s.ownerless(s.newID(), put)
		}
		put.bind(last)
	}
	p.followBindings()
}

func (p *Prepared) memory() int64 { return p.commits.memory + p.returns.memory }

// ownerless returns the binding with an id, for a put whose handle is not there to close it. It needs Store.mu.
func (s *Store) ownerless(id uint64, put *pendingPut) *Binding {
	if isOwnKeySlot(id) {
		return s.keys.binding(id, put.to)
	} else if s.bindings[id] == nil {
		s.bindings[id] = &Binding{id: id, origin: put.origin, started: true, closed: true}
		s.bindings[id].target.Store(new(put.to))
	}
	return s.bindings[id]
}

// followBindings moves the puts whose bindings have been redirected, and reports whether there were any. It needs Store.mu.
func (p *Prepared) followBindings() (moved bool) {
	for i := range p.commits.puts {
		moved = p.commits.puts[i].follow() || moved
	}
	return moved
}

// save logs u together with p's state, or with its end once it has no note. It needs Store.mu.
func (p *Prepared) save(u *Unit, notes map[string][]byte, durable bool) *groupcommit.Group {
	var state []byte
	if p.note != nil {
		state = field.Append(nil, stored, (*preparedRecord)(p))
	} else {
		delete(p.store.prepared, p.slot)
	}
	u.SetNote(preparedNote+strconv.Itoa(p.slot), state)
	for key, value := range notes {
		u.SetNote(key, value)
	}
	group, _ := p.store.record(u, durable)
	return group
}

// Note returns the latest that was given.
func (p *Prepared) Note() []byte { return p.note }

// Len counts its puts and takes, which is 0 once it is decided.
func (p *Prepared) Len() int { return p.commits.Len() + p.returns.Len() }

// Decide commits the unit or backs it out, and stores notes, in one durable write. It is never refused: after an error the store has failed.
// If note is not nil, the unit stays in the store, empty, so that its decision is remembered. Deciding it again with no note removes it.
func (p *Prepared) Decide(commit bool, note []byte, notes map[string][]byte) error {
	s, kept, dropped := p.store, p.commits, p.returns
	if !commit {
		kept, dropped = dropped, kept
	}
	if err := s.lockForCommit(kept); err != nil {
		return err
	}
	s.preparedMemory.Add(-p.memory())
	p.commits, p.returns, p.note = s.Begin().moved(), s.Begin().moved(), note
	group := p.save(kept, notes, true)
	s.mu.Unlock()
	dropped.Backout()
	defer kept.finish()
	return group.Wait()
}

// Forget ends a unit that has been decided. It does not wait for the disk, so a crash can bring its note back.
func (p *Prepared) Forget() {
	p.store.mu.Lock()
	defer p.store.mu.Unlock()
	p.note = nil
	p.save(p.store.Begin(), nil, false)
}

// ClaimPrepared returns the prepared units that were found at the start, or adopted since. It returns each only once.
func (s *Store) ClaimPrepared() (found []*Prepared) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, s.unclaimed = s.unclaimed, nil
	return found
}
