package format

import (
	"cmp"
	"iter"
	"math/bits"

	"github.com/zmqdr/zmqdr/internal/field"
)

// PageCells is the most messages that a page holds, and the width of its bitmaps.
const PageCells = 64

// Tag is what the store knows of a message without decoding it.
type Tag struct {
	Arrived uint64 // Unix milliseconds
	Binding uint64
	First   bool // the first that its binding committed
}

// Fields lists the layout.
func (t *Tag) Fields(c *field.Codec) {
	c.Uvarint(&t.Arrived, &t.Binding)
	c.Bool(&t.First)
}

// Cell is one message's place in a page.
type Cell struct {
	Tag
	Place  Place // a cell that was read from a blob lacks it; see [Contents.Place]
	Record []byte
	Group  uint64 // it is invisible until this log group is durable; not stored
}

// PageIndex is a page's record in the vault.
type PageIndex struct {
	Key LaneKey
	Contents
}

// Fields lists the layout.
func (p *PageIndex) Fields(c *field.Codec) {
	p.Key.Fields(c)
	p.Contents.Fields(c)
	if format3 := true; c.Optional(&format3, 1) {
		places(c, nil, &p.Contents)
	}
}

// Contents is what is stored of a page, apart from its messages. Pages can share a blob, each
// with its own live messages. That is how messages move without being copied.
type Contents struct {
	Count    uint64   // of cells
	Live     uint64   // a bit for each cell that holds a message
	Oldest   uint64   // the earliest arrival, in Unix milliseconds
	Blob     uint64   // 0 until the sweeper closes the page
	Bodies   []uint64 // blob ids by cell; nil when every body is in its record
	KeySlots []uint32 // by cell, a keyed message's binding without KeySlotBit; nil when none has one
	Flipped  uint64   // a bit for each cell whose First is the opposite of what the blob says
	Packed   uint64   // how many messages the blob holds
	Expires  uint64   // no message expires earlier, in Unix milliseconds; 0 is never
	Runs     []Run    // the places of its messages
}

// Fields lists the layout.
func (p *Contents) Fields(c *field.Codec) {
	c.Uvarint(&p.Count, &p.Live, &p.Oldest, &p.Blob)
	field.List(c, &p.Bodies, func(id *uint64) { c.Uvarint(id) })
	if format2 := true; c.Optional(&format2, 1) {
		c.Uvarint(&p.Flipped, &p.Packed, &p.Expires)
		field.List(c, &p.KeySlots, func(id *uint32) {
			wide := uint64(*id)
			c.Uvarint(&wide)
			if !c.Writing() {
				*id = uint32(wide)
			}
		})
	} else {
		p.Packed = p.Count
		p.Expires = LongAgo // so that its messages are looked at once
	}
	if p.Count > PageCells || p.Live>>p.Count != 0 || len(p.KeySlots) > PageCells {
		c.Failf("a page of %d messages is out of range", p.Count)
	}
}

// Include makes a cell live. It must come after all that are.
func (p *Contents) Include(index int, cell *Cell, body uint64) {
	if p.Live == 0 || cell.Arrived < p.Oldest {
		p.Oldest = cell.Arrived
	}
	if body != 0 {
		p.Bodies = append(append(p.Bodies, make([]uint64, index-len(p.Bodies))...), body)
	}
	if IsOwnKeySlot(cell.Binding) {
		p.KeySlots = append(append(p.KeySlots, make([]uint32, index-len(p.KeySlots))...), uint32(cell.Binding))
	}
	if cell.Place != p.Place(index) {
		p.Runs = append(p.Runs, Run{cell.Place, byte(index)})
	}
	p.Live |= 1 << index
	p.Count = uint64(index + 1)
	p.Expires = Earlier(p.Expires, cell.Expires())
}

// Messages counts the live cells.
func (p *Contents) Messages() int { return bits.OnesCount64(p.Live) }

// Body returns the blob of a message's large body, or 0.
func (p *Contents) Body(index int) uint64 {
	if index < len(p.Bodies) {
		return p.Bodies[index]
	}
	return 0
}

// KeySlot returns a message's binding if that is a key's slot, and otherwise 0.
func (p *Contents) KeySlot(index int) uint64 {
	if index < len(p.KeySlots) && p.KeySlots[index] != 0 {
		return uint64(p.KeySlots[index]) | KeySlotBit
	}
	return 0
}

// LongAgo is a time that has always passed.
const LongAgo = 1

// Earlier returns the earlier of two times, taking 0 for never.
func Earlier(a, b uint64) uint64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// EachBit yields the index of each bit that is set, lowest first.
func EachBit(set uint64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for left := set; left != 0; left &= left - 1 {
			if !yield(bits.TrailingZeros64(left)) {
				return
			}
		}
	}
}
