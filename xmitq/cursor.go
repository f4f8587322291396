package xmitq

import (
	"encoding/json"
	"maps"
	"math/bits"

	"github.com/zmqdr/zmqdr/xmitq/internal/format"
)

// Cursor is a place in a queue. The zero value is its start.
type Cursor struct {
	next map[uint64]uint64 // by lane
	lane uint64            // the last one read from
}

// Clone returns a cursor that moves separately.
func (c *Cursor) Clone() *Cursor { return &Cursor{next: maps.Clone(c.next)} }

// MarshalJSON saves the cursor, which stays valid when its store is reopened.
func (c *Cursor) MarshalJSON() ([]byte, error) { return json.Marshal(c.next) }

// UnmarshalJSON restores a saved cursor.
func (c *Cursor) UnmarshalJSON(saved []byte) error { return json.Unmarshal(saved, &c.next) }

func (c *Cursor) pass(r format.Ref) {
	if c.next == nil {
		c.next = map[uint64]uint64{}
	}
	c.next[r.Lane], c.lane = r.Seq+1, r.Lane
}

// End returns the place after every message that the queue holds now.
func (q *Queue) End() *Cursor {
	q.store.index.Lock()
	defer q.store.index.Unlock()
	end := &Cursor{next: map[uint64]uint64{}}
	for l := range q.lanes.from(nil) {
		end.next[l.id] = l.next
	}
	return end
}

// Limit moves the cursor back wherever it is past end. A start can give out again the numbers
// of messages that have left, so only after this does a saved cursor pass no new message.
func (c *Cursor) Limit(end *Cursor) {
	for lane, next := range c.next {
		c.next[lane] = min(next, end.next[lane])
	}
}

// HasPassed reports whether a message lies before the cursor.
func (c *Cursor) HasPassed(m *Message) bool { return m.ref.Seq < c.next[m.ref.Lane] }

// CountBefore counts the messages before a cursor, without reading them.
func (q *Queue) CountBefore(c *Cursor) (messages int) {
	q.eachPageBefore(c, func(_ *page, live uint64) { messages += bits.OnesCount64(live) })
	return messages
}

// KeySlotsBefore returns the slots of keys that have a message before a cursor, as
// [Message.Binding] has them.
func (q *Queue) KeySlotsBefore(c *Cursor) map[uint64]bool {
	slots := map[uint64]bool{}
	q.eachPageBefore(c, func(p *page, live uint64) {
		for index := range format.EachBit(live) {
			if id := p.KeySlot(index); id != 0 {
				slots[id] = true
			}
		}
	})
	return slots
}

// eachPageBefore gives visit a bit for each of a page's messages that lies before the cursor.
func (q *Queue) eachPageBefore(c *Cursor, visit func(p *page, live uint64)) {
	q.store.index.Lock()
	defer q.store.index.Unlock()
	for l := range q.lanes.from(nil) {
		next := c.next[l.id]
		for _, p := range l.pages {
			if p.first < next {
				visit(p, p.Live&(1<<(next-p.first)-1))
			}
		}
	}
}
