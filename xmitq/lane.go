package xmitq

import (
	"cmp"
	"container/list"
	"iter"
	"math/bits"
	"slices"
	"sort"
)

// A page closes at either limit.
const (
	pageSlots = 64 // the width of its bitmaps
	pageBytes = 512 << 10
)

type laneKey struct {
	queue    string
	address  Address
	priority byte
}

// lane is the messages of one queue, address and priority, first in, first out.
// Lanes let a reader pass over one remote queue's messages without reading them.
type lane struct {
	id        uint64
	key       laneKey
	queue     *Queue
	turn      *list.Element // its place in the queue's rota; nil while it has no page
	pages     []*page
	next      uint64           // the next message's sequence number
	lastGroup uint64           // the newest log group that a message here had to wait for
	backouts  map[uint64]int32 // by sequence number; not stored
}

// page is up to 64 consecutive messages of a lane.
type page struct {
	contents
	lane    *lane
	first   uint64   // the sequence number of slot 0
	locked  uint64   // a bit for each message that a reader has taken
	group   uint64   // a link is invisible until this log group is durable
	slots   []slot   // nil while the page is only in the vault
	ids     *pageIDs // only on a local queue, and there nil until its messages have been in memory
	size    int32
	dirty   bool // it differs from its record in the vault
	writing bool // its blob has an id, and is not yet in the vault
}

// contents is what is stored of a page, apart from its messages.
// Pages can share a blob, each with its own live messages. That is how messages move without being copied.
type contents struct {
	count    uint64   // of slots
	live     uint64   // a bit for each slot that holds a message
	oldest   uint64   // arrival of the first, in Unix milliseconds
	blob     uint64   // 0 until the sweeper closes the page
	bodies   []uint64 // blob ids by slot; nil when every body is in its record
	keySlots []uint32 // by slot, the binding of a message that has a key, without its keySlotBit; nil when none has
	flipped  uint64   // a bit for each slot whose tag.first is the opposite of what the blob says
	packed   uint64   // how many messages the blob holds
	expires  uint64   // no message expires earlier, in Unix milliseconds; 0 is never
}

// longAgo is a time that has always passed.
const longAgo = 1

// include makes a slot live. It must come after all that are.
func (c *contents) include(index int, s *slot, body uint64) {
	if c.live == 0 {
		c.oldest = s.arrived
	}
	if body != 0 {
		c.bodies = append(append(c.bodies, make([]uint64, index-len(c.bodies))...), body)
	}
	if isOwnKeySlot(s.binding) {
		c.keySlots = append(append(c.keySlots, make([]uint32, index-len(c.keySlots))...), uint32(s.binding))
	}
	c.live, c.count, c.expires = c.live|1<<index, uint64(index+1), earlier(c.expires, s.expires())
}

func (c *contents) messages() int { return bits.OnesCount64(c.live) }

func (c *contents) body(index int) uint64 {
	if index < len(c.bodies) {
		return c.bodies[index]
	}
	return 0
}

// keySlot returns a message's binding if that is a key's slot, and otherwise 0.
func (c *contents) keySlot(index int) uint64 {
	if index < len(c.keySlots) && c.keySlots[index] != 0 {
		return uint64(c.keySlots[index]) | keySlotBit
	}
	return 0
}

// earlier takes 0 for never.
func earlier(a, b uint64) uint64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

func eachBit(set uint64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for left := set; left != 0 && yield(bits.TrailingZeros64(left)); left &= left - 1 { //nolint:revive // yield is the body
		}
	}
}

// tag is what the store knows of a message without decoding it.
type tag struct {
	arrived uint64 // Unix milliseconds
	binding uint64
	first   bool // the first that its binding committed
}

type slot struct {
	tag
	record []byte
	group  uint64 // invisible until this log group is durable
}

func (p *page) end() uint64 { return p.first + p.count }

// freeFrom has a bit for each message at or after seq that nobody has taken.
func (p *page) freeFrom(seq uint64) uint64 {
	return p.live &^ p.locked & (^uint64(0) << (max(seq, p.first) - p.first))
}

// add appends a message or a link, and returns its page.
func (l *lane) add(op *putOp) *page {
	var p *page
	if n := len(l.pages); n > 0 {
		p = l.pages[n-1]
	}
	if p == nil || op.link != nil || p.blob != 0 || p.end() != op.seq || p.count == pageSlots || p.size >= pageBytes {
		p = &page{lane: l, first: op.seq}
		l.addPage(p)
	}
	if op.link != nil {
		p.contents, p.group = *op.link, op.slot.group
	} else {
		p.include(len(p.slots), &op.slot, op.body)
		p.noteIDs(len(p.slots), &op.slot)
		p.slots = append(p.slots, op.slot)
		p.size += int32(len(op.slot.record))
	}
	l.next = p.end()
	return p
}

func (l *lane) addPage(p *page) {
	l.pages = append(l.pages, p)
	l.queue.lanes.join(l)
}

// search returns the place of the first page that ends after seq.
func (l *lane) search(seq uint64) int {
	if len(l.pages) == 0 || l.pages[0].end() > seq {
		return 0
	}
	return sort.Search(len(l.pages), func(i int) bool { return l.pages[i].end() > seq })
}

// find returns where a message is, or a nil page if it has been removed.
func (l *lane) find(seq uint64) (*page, int) {
	if i := l.search(seq); i < len(l.pages) {
		if p := l.pages[i]; seq >= p.first && p.live&(1<<(seq-p.first)) != 0 {
			return p, int(seq - p.first)
		}
	}
	return nil, 0
}

// firstFree returns the first message at or after seq that nobody has taken.
func (l *lane) firstFree(seq uint64) (*page, int) {
	for _, p := range l.pages[l.search(seq):] {
		if free := p.freeFrom(seq); free != 0 {
			return p, bits.TrailingZeros64(free)
		}
	}
	return nil, 0
}

// remove deletes a message, and its page with it if that was the last.
func (l *lane) remove(p *page, index int) {
	p.live &^= 1 << index
	p.locked &^= 1 << index
	delete(l.backouts, p.first+uint64(index))
	if p.slots != nil {
		p.slots[index].record = nil
	}
	if p.live != 0 {
		return
	}
	p.slots = nil
	if i := l.search(p.first); i == 0 {
		l.pages[0], l.pages = nil, l.pages[1:]
	} else {
		l.pages = slices.Delete(l.pages, i, i+1)
	}
	if len(l.pages) == 0 {
		l.queue.lanes.leave(l)
	}
}

// pageCache bounds the swept pages that readers have brought back into memory.
type pageCache struct {
	pages []*page
	size  int
}

const pageCacheBytes = 12 << 20

func (c *pageCache) add(p *page, slots []slot, size int) {
	p.slots, p.size = slots, int32(size+64*len(slots))
	c.pages = append(c.pages, p)
	c.size += int(p.size)
	for c.size > pageCacheBytes && len(c.pages) > 1 {
		oldest := c.pages[0]
		c.pages[0], c.pages = nil, c.pages[1:]
		c.size -= int(oldest.size)
		oldest.slots = nil
	}
}
