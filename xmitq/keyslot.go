package xmitq

import (
	"errors"
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/zmqdr/zmqdr/internal/plant"
	"github.com/zmqdr/zmqdr/xmitq/internal/format"
	"github.com/zmqdr/zmqdr/xmitq/internal/keyclass"
	"github.com/zmqdr/zmqdr/xmitq/note"
)

// KeySlots is how many slots a class has. It is part of the store's format.
const KeySlots = 4096

// KeyClass is the messages that were put to one logical queue under the same rules.
type KeyClass = format.KeyClass

// Slots keeps the messages of one key on one transmission queue.
//
// Keys hash into slots. Each slot that has messages has a [Binding], which lasts for as long as any
// of them is uncommitted, prepared, waiting or in doubt. Its id is made of the slot and of the
// number of a [KeyClass]. Each page's index holds its messages' ids, so a start rebuilds the
// bindings without reading a message.
type Slots struct {
	index   *index             // whose lock guards the rest
	record  func(note.Changes) // logs notes, in order with the commits
	classes *keyclass.Table
	byID    map[uint64]*Binding
}

// KeySlotOf returns the slot that a [Message.Binding] stands for, if it does.
func KeySlotOf(binding uint64) (slot int, is bool) {
	return int(binding % KeySlots), binding&format.KeySlotBit != 0
}

func classOf(binding uint64) uint64 { return binding &^ format.KeySlotBit / KeySlots }

// Bind returns a slot's binding, which goes to ifEmpty unless the slot has messages elsewhere. The
// caller closes it.
func (s *Slots) Bind(class KeyClass, slot int, ifEmpty Target) *Binding {
	s.index.Lock()
	defer s.index.Unlock()
	b := s.binding(slotID(s.number(class), slot), ifEmpty)
	if plant.Is(plant.OvertakingKey) {
		b.target.Store(new(ifEmpty))
	}
	b.queued.Add(1)
	return b
}

func slotID(class uint64, slot int) uint64 {
	return format.KeySlotBit | (class*KeySlots + uint64(slot))
}

// Unkeyed returns what [Put.Class] takes for a logical queue's messages that go in no slot. key is
// the queue's, if it has one.
func (s *Slots) Unkeyed(queue, key string) uint32 {
	s.index.Lock()
	defer s.index.Unlock()
	return uint32(s.pinned(KeyClass{Queue: queue, Key: key}))
}

// number logs the note of a class that is new.
func (s *Slots) number(class KeyClass) uint64 {
	number, isNew := s.classes.Number(class)
	if isNew {
		s.record(format.ClassNotes.Is(strconv.FormatUint(number, 10), class))
	}
	return number
}

func (s *Slots) pinned(class KeyClass) uint64 {
	number := s.number(class)
	s.classes.Class(number).Pin()
	return number
}

// Bindings returns those of the slots that are not empty.
func (s *Slots) Bindings() []*Binding {
	s.index.Lock()
	defer s.index.Unlock()
	return slices.Collect(maps.Values(s.byID))
}

// HasKeyed reports whether any message that was put to a logical queue by its key is still here.
func (s *Slots) HasKeyed(queue string) bool {
	s.index.Lock()
	defer s.index.Unlock()
	return s.classes.HasKeyed(queue)
}

// HasOtherWhens reports whether any such message of a class's queue was put under other whens.
func (s *Slots) HasOtherWhens(class KeyClass) bool {
	s.index.Lock()
	defer s.index.Unlock()
	return s.classes.HasOtherWhens(class.Queue, class.Whens)
}

// binding returns the one with an id, to which the caller must then add.
func (s *Slots) binding(id uint64, ifEmpty Target) *Binding {
	if b := s.byID[id]; b != nil {
		return b
	}
	class := s.classes.Class(classOf(id))
	b := &Binding{id: id, origin: class.Name.Origin, started: true}
	b.target.Store(new(ifEmpty))
	s.byID[id] = b
	s.classes.AddSlots(class, 1)
	return b
}

// drop ends the binding of a slot that has become empty.
func (s *Slots) drop(b *Binding) {
	if s.byID[b.id] != b {
		return
	}
	delete(s.byID, b.id)
	s.classes.AddSlots(s.classes.Class(classOf(b.id)), -1)
}

// dropUnusedClasses deletes the notes of the classes that nothing uses. The log has that after the
// removal of their last messages, so no crash keeps a message and loses its class. It is done once
// for each sweep, or a queue that keeps running empty would log two notes for each message.
func (s *Slots) dropUnusedClasses() {
	for _, number := range s.classes.DropUnused() {
		s.record(format.ClassNotes.Gone(strconv.FormatUint(number, 10)))
	}
}

// restore binds the slots of the stored messages. It comes before the prepared units are restored.
func (s *Slots) restore(notes note.Book) error {
	for _, name := range format.ClassNotes.Names(notes) {
		number, badName := strconv.ParseUint(name, 10, 64)
		class, err := format.ClassNotes.Read(notes, name)
		if err := errors.Join(badName, err); err != nil {
			return err
		}
		s.classes.Define(number, class)
	}
	for _, q := range s.index.queues {
		for id, to := range q.keyed() {
			s.binding(id, to).queued.Add(1)
		}
	}
	return nil
}

// keyed yields the binding and the target of each stored message that is in a slot. It needs the
// index's lock.
func (q *Queue) keyed() iter.Seq2[uint64, Target] {
	return func(yield func(uint64, Target) bool) {
		for l := range q.lanes.from(nil) {
			for _, p := range l.pages {
				for index := range p.KeySlots {
					if id := p.KeySlot(index); id != 0 && p.Live>>index&1 != 0 && !yield(id, Target{q, l.key.Address}) {
						return
					}
				}
			}
		}
	}
}

// RecallKeySlots binds to q each slot that has messages on it. A slot whose swing was interrupted
// has some at both ends, and its new ones must join those that have yet to move.
func (q *Queue) RecallKeySlots() {
	q.store.index.Lock()
	defer q.store.index.Unlock()
	for id, to := range q.keyed() {
		q.store.Slots.byID[id].target.Store(&to)
	}
}

// KeySlots lists, as [Message.Binding] has them, the slots of the batch's messages.
// It reads them, since the doubt's own record does not carry their bindings across a restart.
func (d *Doubt) KeySlots() (ids []uint64, err error) {
	err = d.Each(func(m *Message) error {
		if _, is := KeySlotOf(m.Binding); is {
			ids = append(ids, m.Binding)
		}
		return nil
	})
	return ids, err
}
