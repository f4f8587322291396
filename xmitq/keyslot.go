package xmitq

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The messages of one key must all wait on one transmission queue. Keys hash into slots, and each slot that has messages
// has a [Binding], which lasts for as long as any of them is uncommitted, prepared, waiting or in doubt.
//
// Such a binding's id is made of the slot and of a class: the logical queue, what its key is, and the origin of the messages.
// A note names each class, and each page's index holds its messages' ids, so a start rebuilds the bindings without reading a message.

// KeySlots is how many slots a class has. It is part of the store's format.
const KeySlots = 4096

const (
	keySlotBit = 1 << 62
	classNote  = "\x00class/" // and its number
)

// KeyClass is messages whose keys are kept in order together.
type KeyClass struct {
	Queue  string `json:"queue"`
	Key    string `json:"key"`
	Origin string `json:"origin"`
}

// keySlots is guarded by Store.mu.
type keySlots struct {
	numbers  map[KeyClass]uint64
	classes  map[uint64]KeyClass
	ofQueue  map[string][]uint64
	last     uint64              // no class has a greater number
	bindings map[uint64]*Binding // of the slots that are not empty
	inUse    map[string]keyInUse // by logical queue
}

type keyInUse struct {
	key   string
	slots int
}

func newKeySlots() keySlots {
	return keySlots{ofQueue: map[string][]uint64{}, numbers: map[KeyClass]uint64{}, classes: map[uint64]KeyClass{}, bindings: map[uint64]*Binding{}, inUse: map[string]keyInUse{}}
}

// KeySlotOf returns the slot that a [Message.Binding] stands for, if it does.
func KeySlotOf(binding uint64) (slot int, is bool) {
	return int(binding % KeySlots), binding&keySlotBit != 0
}

// isOwnKeySlot is false of a slot that was taken over from another store.
func isOwnKeySlot(binding uint64) bool { return binding&(foreignBit|keySlotBit) == keySlotBit }

func classOf(binding uint64) uint64 { return binding &^ keySlotBit / KeySlots }

// BindKeySlot returns a slot's binding, which goes to ifEmpty unless the slot has messages elsewhere. The caller closes it.
// While the queue still has messages that were put with another key, it returns nil and that key.
//
// After an edit of a when, a key's new messages can have another origin, and so another class, than its waiting ones, which they must not overtake.
// So if the slot is empty, continues is asked about the same slot in each other class of the queue. If it says yes, that binding is returned instead.
// continues must not call the store.
func (s *Store) BindKeySlot(class KeyClass, slot int, ifEmpty Target, continues func(*Binding) bool) (b *Binding, keyInForce string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := &s.keys
	if use := k.inUse[class.Queue]; use.slots > 0 && use.key != class.Key {
		return nil, use.key
	}
	number := k.numbers[class]
	if number == 0 {
		number = k.last + 1
		k.define(number, class)
		note, _ := json.Marshal(class) // plain data
		u := s.Begin()
		u.SetNote(classNote+strconv.FormatUint(number, 10), note)
		s.record(u, false) // it is in the log before any message of the class
	}
	idIn := func(class uint64) uint64 { return keySlotBit | (class*KeySlots + uint64(slot)) }
	for _, other := range k.ofQueue[class.Queue] {
		if earlier := k.bindings[idIn(other)]; earlier != nil && k.bindings[idIn(number)] == nil && continues(earlier) {
			number = other
		}
	}
	b = k.binding(idIn(number), ifEmpty)
	b.queued.Add(1)
	return b, class.Key
}

func (k *keySlots) define(number uint64, class KeyClass) {
	k.numbers[class], k.classes[number], k.last = number, class, max(k.last, number)
	k.ofQueue[class.Queue] = append(k.ofQueue[class.Queue], number)
}

// binding returns the one with an id, to which the caller must then add.
func (k *keySlots) binding(id uint64, ifEmpty Target) *Binding {
	b := k.bindings[id]
	if b == nil {
		class := k.classes[classOf(id)]
		b = &Binding{id: id, origin: class.Origin, started: true}
		b.target.Store(&ifEmpty)
		k.bindings[id], k.inUse[class.Queue] = b, keyInUse{class.Key, k.inUse[class.Queue].slots + 1}
		k.last = max(k.last, classOf(id)) // also if its note was lost to damage
	}
	return b
}

func (k *keySlots) drop(b *Binding) {
	queue := k.classes[classOf(b.id)].Queue
	delete(k.bindings, b.id)
	k.inUse[queue] = keyInUse{k.inUse[queue].key, k.inUse[queue].slots - 1}
}

// restoreKeySlots comes before the prepared units are restored.
func (s *Store) restoreKeySlots() error {
	for key, note := range s.notes {
		if name, is := strings.CutPrefix(key, classNote); is {
			var class KeyClass
			number, err := strconv.ParseUint(name, 10, 64)
			if err = errors.Join(err, json.Unmarshal(note, &class)); err != nil {
				return fmt.Errorf("read note %q: %w", key, err)
			}
			s.keys.define(number, class)
		}
	}
	for _, q := range s.queues {
		for id, to := range q.keyed() {
			s.keys.binding(id, to).queued.Add(1)
		}
	}
	return nil
}

// keyed yields the binding and the target of each stored message that is in a slot. It needs Store.mu.
func (q *Queue) keyed() iter.Seq2[uint64, Target] {
	return func(yield func(uint64, Target) bool) {
		for l := range q.lanes.from(nil) {
			for _, p := range l.pages {
				for index := range p.keySlots {
					if id := p.keySlot(index); id != 0 && p.live>>index&1 != 0 && !yield(id, Target{q, l.key.address}) {
						return
					}
				}
			}
		}
	}
}

// RecallKeySlots binds to q each slot that has messages on it. A slot whose swing was interrupted has some at both
// ends, and its new ones must join those that have yet to move.
func (q *Queue) RecallKeySlots() {
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	for id, to := range q.keyed() {
		q.store.keys.bindings[id].target.Store(&to)
	}
}

// KeySlots returns the bindings of the slots that are not empty.
func (s *Store) KeySlots() []*Binding {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.keys.bindings))
}

// KeyInUse returns the key with which a logical queue's waiting messages were put, or "".
func (s *Store) KeyInUse(queue string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if use := s.keys.inUse[queue]; use.slots > 0 {
		return use.key
	}
	return ""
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

// KeySlots lists the slots of the unit's puts in the same way.
func (u *Unit) KeySlots() (ids []uint64) {
	for i := range u.puts {
		if b := u.puts[i].binding; b != nil && isOwnKeySlot(b.id) {
			ids = append(ids, b.id)
		}
	}
	return ids
}

// KeySlots is [Unit.KeySlots] for a unit that is undecided.
func (p *Prepared) KeySlots() []uint64 { return p.commits.KeySlots() }
