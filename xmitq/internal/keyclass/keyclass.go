// Package keyclass numbers the classes of keyed messages, and knows which are in use.
//
// A class's number is in the index of each of its messages, and a note says what it stands for.
// Numbers are used again, because there are only 2^20 and a deleted note keeps a little space.
package keyclass

import "github.com/zmqdr/zmqdr/xmitq/internal/format"

// Table is a store's classes. It is not safe for concurrent use.
type Table struct {
	numbers map[format.KeyClass]uint64
	classes map[uint64]*Class
	queues  map[string]*Queue
	free    []uint64
	issued  uint64 // each number up to this is in classes or in free
}

// Class is one entry of a [Table].
type Class struct {
	Name    format.KeyClass // zero if its note was lost to damage
	Queue   *Queue
	slots   int // that are not empty
	dropped bool
}

// Queue is a logical queue, which several classes can share.
type Queue struct {
	key   string
	slots int
}

// NewTable returns an empty table.
func NewTable() *Table {
	return &Table{numbers: map[format.KeyClass]uint64{}, classes: map[uint64]*Class{}, queues: map[string]*Queue{}}
}

// Define enters a class under its number.
func (t *Table) Define(number uint64, c format.KeyClass) {
	t.numbers[c] = number
	if t.queues[c.Queue] == nil {
		t.queues[c.Queue] = &Queue{}
	}
	t.classes[number] = &Class{Name: c, Queue: t.queues[c.Queue]}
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

// AddSlots counts n more of the class's slots as not empty. n may be negative.
func (c *Class) AddSlots(n int) {
	c.slots += n
	c.Queue.slots += n
	c.Queue.key = c.Name.Key
}

// KeyInUse returns the key with which a logical queue's messages were put, if it has any.
func (t *Table) KeyInUse(queue string) (key string, inUse bool) {
	if q := t.queues[queue]; q != nil && q.slots > 0 {
		return q.key, true
	}
	return "", false
}

// DropUnused drops the classes whose slots are all empty, and returns their numbers.
//
// Those are free only from its next call, by when the caller has saved the index to the vault. So
// a log that is replayed with a gap cannot bring back a message whose number is another class's.
func (t *Table) DropUnused() (dropped []uint64) {
	for number, c := range t.classes {
		switch {
		case c.slots > 0:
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
