// Package keyclass numbers the classes of messages, and knows which are in use.
//
// A class's number is in the index of each of its messages, and a note says what it stands for.
// Numbers are used again, because there are only 2^20 and a deleted note keeps a little space.
package keyclass

import "github.com/zmqdr/zmqdr/xmitq/internal/format"

// Table is a store's classes. It is not safe for concurrent use.
type Table struct {
	numbers map[format.KeyClass]uint64
	classes map[uint64]*Class
	keyed   map[string]map[string]int // by logical queue and by its whens, the slots that are not empty
	free    []uint64
	issued  uint64 // each number up to this is in classes or in free
}

// Class is one entry of a [Table].
type Class struct {
	Name    format.KeyClass // zero if its note was lost to damage
	slots   int             // that are not empty
	pinned  bool
	dropped bool
}

// NewTable returns an empty table.
func NewTable() *Table {
	return &Table{numbers: map[format.KeyClass]uint64{}, classes: map[uint64]*Class{}, keyed: map[string]map[string]int{}}
}

// Define enters a class under its number.
func (t *Table) Define(number uint64, c format.KeyClass) {
	t.numbers[c] = number
	t.classes[number] = &Class{Name: c}
}

// Number returns a class's number. If that is new, the caller logs its note before any message.
func (t *Table) Number(c format.KeyClass) (number uint64, isNew bool) {
	if number := t.numbers[c]; number != 0 {
		return number, false
	}
	for number == 0 || t.classes[number] != nil {
		if last := len(t.free) - 1; last >= 0 {
			number, t.free = t.free[last], t.free[:last]
		} else {
			t.issued++
			number = t.issued
		}
	}
	t.Define(number, c)
	return number, true
}

// Class returns the class with a number. If there is none, it keeps that number from any other.
func (t *Table) Class(number uint64) *Class {
	if t.classes[number] == nil {
		t.Define(number, format.KeyClass{})
	}
	return t.classes[number]
}

// AddSlots counts n more of a class's slots as not empty. n may be negative.
func (t *Table) AddSlots(c *Class, n int) {
	c.slots += n
	if c.Name.From != "" {
		return
	}
	if t.keyed[c.Name.Queue] == nil {
		t.keyed[c.Name.Queue] = map[string]int{}
	}
	slots := t.keyed[c.Name.Queue]
	slots[c.Name.Whens] += n
	if slots[c.Name.Whens] == 0 {
		delete(slots, c.Name.Whens)
	}
}

// Pin keeps a class until the store is next opened. It is for those whose users are not counted.
func (c *Class) Pin() { c.pinned = true }

// HasKeyed reports whether any slot of a logical queue is not empty.
func (t *Table) HasKeyed(queue string) bool { return len(t.keyed[queue]) > 0 }

// HasOtherWhens reports whether any of them is of a class with other whens than these.
func (t *Table) HasOtherWhens(queue, whens string) bool {
	return len(t.keyed[queue]) > min(t.keyed[queue][whens], 1)
}

// DropUnused drops the classes whose slots are all empty, and returns their numbers.
//
// Those are free only from its next call, by when the caller has saved the index to the vault. So
// a log that is replayed with a gap cannot bring back a message whose number is another class's.
func (t *Table) DropUnused() (dropped []uint64) {
	for number, c := range t.classes {
		switch {
		case c.slots > 0 || c.pinned:
		case c.dropped:
			delete(t.classes, number)
			t.free = append(t.free, number)
		default:
			c.dropped = true
			delete(t.numbers, c.Name)
			dropped = append(dropped, number)
		}
	}
	return dropped
}
