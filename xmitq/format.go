package xmitq

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// This file is the stored format, apart from a message's own record and the blobs.

// stored is the byte order and character set of everything on disk.
var stored field.Format

// Keys in the vault, beside its own for blobs.
var (
	positionKey = []byte{'c'}
	pagePrefix  = []byte{'i'}
	notePrefix  = []byte{'n'}
)

func pageKey(lane, first uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{pagePrefix[0]}, lane), first)
}

// position says how much of the log the vault holds.
type position struct {
	generation uint64 // this one and all before it
	epoch      uint64 // how often the store has been opened
	sealedFrom uint64 // the first epoch of format 2
}

func (p *position) Fields(c *field.Codec) {
	c.Uvarint(&p.generation, &p.epoch)
	if format2 := true; c.Optional(&format2, 1) {
		c.Uvarint(&p.sealedFrom)
	}
}

// ref names a stored message.
type ref struct{ lane, seq uint64 }

func (r *ref) Fields(c *field.Codec) { c.Uvarint(&r.lane, &r.seq) }

func (k *laneKey) Fields(c *field.Codec) {
	c.String(&k.queue, &k.address.Queue, &k.address.QMgr)
	c.Byte(&k.priority)
}

func (t *tag) Fields(c *field.Codec) {
	c.Uvarint(&t.arrived, &t.binding)
	c.Bool(&t.first)
}

// entry is one atomic change, as the log holds it. Applying one twice does no harm.
type entry struct {
	puts    []putOp
	removes []ref
	notes   []note
}

// putOp adds one message, or a link: a whole page whose blob is already in the vault.
type putOp struct {
	ref
	key  laneKey
	slot slot
	body uint64 // blob id, or 0 when the body is in the record
	size uint64 // of slot.record, or 0 for a link
	link *contents
}

type note struct {
	key   string
	value []byte // empty deletes
}

// Fields lists an entry without its message records, which follow it and carry their own checksums.
func (e *entry) Fields(c *field.Codec) {
	field.List(c, &e.puts, func(p *putOp) {
		c.Uvarint(&p.lane, &p.seq)
		p.key.Fields(c)
		p.slot.Fields(c)
		if c.Uvarint(&p.body, &p.size); p.size == 0 {
			p.link = cmp.Or(p.link, &contents{})
			p.link.Fields(c)
		}
	})
	field.List(c, &e.removes, func(r *ref) { r.Fields(c) })
	field.List(c, &e.notes, func(n *note) {
		c.String(&n.key)
		c.Blob(&n.value)
	})
}

func (e *entry) appendTo(dst []byte) []byte {
	dst = appendFrame(dst, unsealed, func(b []byte) []byte { return field.Append(b, stored, e) })
	size := 0
	for i := range e.puts {
		size += len(e.puts[i].slot.record)
	}
	dst = slices.Grow(dst, size) // or a large unit would be copied many times over, with the store locked
	for i := range e.puts {
		dst = append(dst, e.puts[i].slot.record...)
	}
	return dst
}

var errBadEntry = errors.New("a log entry fails its checksum")

// parseEntry reads the entry at the start of b, which it aliases.
func parseEntry(b []byte) (e entry, rest []byte, err error) {
	content, rest, ok := cutFrame(b, unsealed)
	if !ok {
		return e, nil, errBadEntry
	}
	if _, err := field.Decode(content, stored, &e); err != nil {
		return e, nil, err
	}
	c := field.Reader(rest, stored)
	for i := range e.puts {
		c.Slice(&e.puts[i].slot.record, int(e.puts[i].size))
	}
	return e, c.Output(), c.Err()
}

// A frame is a length, a checksum and content that is never empty.
const frameHeader = 8

// unsealed seeds the checksum of a frame that lies inside something that is tied to its place already.
const unsealed = 0

func appendFrame(dst []byte, seed uint32, content func([]byte) []byte) []byte {
	start := len(dst)
	dst = content(append(dst, make([]byte, frameHeader)...))
	finishFrame(dst[start:], seed)
	return dst
}

func finishFrame(frame []byte, seed uint32) {
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-frameHeader))
	binary.LittleEndian.PutUint32(frame[4:], seam.Checksum(seed, frame[frameHeader:]))
}

func cutFrame(b []byte, seed uint32) (content, rest []byte, ok bool) {
	if len(b) <= frameHeader {
		return nil, nil, false
	}
	size := int(binary.LittleEndian.Uint32(b))
	if size == 0 || size > len(b)-frameHeader {
		return nil, nil, false
	}
	content, rest = b[frameHeader:frameHeader+size], b[frameHeader+size:]
	return content, rest, seam.Checksum(seed, content) == binary.LittleEndian.Uint32(b[4:])
}

// pageIndex is a page's record in the vault.
type pageIndex struct {
	key laneKey
	contents
}

func (p *pageIndex) Fields(c *field.Codec) {
	p.key.Fields(c)
	p.contents.Fields(c)
}

func (p *contents) Fields(c *field.Codec) {
	c.Uvarint(&p.count, &p.live, &p.oldest, &p.blob)
	field.List(c, &p.bodies, func(id *uint64) { c.Uvarint(id) })
	if format2 := true; c.Optional(&format2, 1) {
		c.Uvarint(&p.flipped, &p.packed, &p.expires)
		field.List(c, &p.keySlots, func(id *uint32) {
			wide := uint64(*id)
			if c.Uvarint(&wide); !c.Writing() {
				*id = uint32(wide)
			}
		})
	} else {
		p.packed, p.expires = p.count, longAgo // so that its messages are looked at once
	}
	if p.count > pageSlots || p.live>>p.count != 0 || len(p.keySlots) > pageSlots {
		c.Failf("a page of %d messages is out of range", p.count)
	}
}
