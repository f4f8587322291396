package xmitq

import (
	"encoding/binary"
	"errors"

	"github.com/zmqdr/zmqdr/compress"
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/xmitq/internal/disk"
)

// This file is the stored format, apart from a message's own record.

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
}

func (p *position) Fields(c *field.Codec) { c.Uvarint(&p.generation, &p.epoch) }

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

type putOp struct {
	ref
	key  laneKey
	slot slot
	body uint64 // blob id, or 0 when the body is in the record
	size uint64 // of slot.record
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
		c.Uvarint(&p.body, &p.size)
	})
	field.List(c, &e.removes, func(r *ref) { r.Fields(c) })
	field.List(c, &e.notes, func(n *note) {
		c.String(&n.key)
		c.Blob(&n.value)
	})
}

func (e *entry) appendTo(dst []byte) []byte {
	dst = appendFrame(dst, func(b []byte) []byte { return field.Append(b, stored, e) })
	for i := range e.puts {
		dst = append(dst, e.puts[i].slot.record...)
	}
	return dst
}

var errBadEntry = errors.New("a log entry fails its checksum")

// parseEntry reads the entry at the start of b, which it aliases.
func parseEntry(b []byte) (e entry, rest []byte, err error) {
	content, rest, ok := cutFrame(b)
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

func appendFrame(dst []byte, content func([]byte) []byte) []byte {
	start := len(dst)
	dst = content(append(dst, make([]byte, frameHeader)...))
	sealFrame(dst[start:])
	return dst
}

func sealFrame(frame []byte) {
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-frameHeader))
	binary.LittleEndian.PutUint32(frame[4:], disk.Checksum(frame[frameHeader:]))
}

func cutFrame(b []byte) (content, rest []byte, ok bool) {
	if len(b) <= frameHeader {
		return nil, nil, false
	}
	size := int(binary.LittleEndian.Uint32(b))
	if size == 0 || size > len(b)-frameHeader {
		return nil, nil, false
	}
	content, rest = b[frameHeader:frameHeader+size], b[frameHeader+size:]
	return content, rest, disk.Checksum(content) == binary.LittleEndian.Uint32(b[4:])
}

// pageIndex is a page's record in the vault. A message exists only if its bit in live is set.
type pageIndex struct {
	key                       laneKey
	count, live, oldest, blob uint64
	bodies                    []uint64
}

func (p *pageIndex) Fields(c *field.Codec) {
	p.key.Fields(c)
	c.Uvarint(&p.count, &p.live, &p.oldest, &p.blob)
	field.List(c, &p.bodies, func(id *uint64) { c.Uvarint(id) })
}

// packedSlot is one message in a page's blob.
type packedSlot struct {
	index  byte
	tag    tag
	packed []byte
}

func (p *packedSlot) Fields(c *field.Codec) {
	c.Byte(&p.index)
	p.tag.Fields(c)
	c.Rest(&p.packed)
}

// packPage appends a frame for each message, so that one bad byte costs one message.
func packPage(dst []byte, slots []slot) []byte {
	for i, s := range slots {
		if s.record != nil {
			dst = appendFrame(dst, func(b []byte) []byte {
				return compress.Pack(field.Append(b, stored, &packedSlot{index: byte(i), tag: s.tag}), s.record)
			})
		}
	}
	return dst
}

// unpackPage leaves a slot empty where its frame is damaged.
func unpackPage(blob []byte, count int) (slots []slot, size int) {
	slots = make([]slot, count)
	for len(blob) > 0 {
		content, rest, ok := cutFrame(blob)
		if !ok {
			blob = blob[1:]
			continue
		}
		blob = rest
		var p packedSlot
		if _, err := field.Decode(content, stored, &p); err != nil || int(p.index) >= count {
			continue
		}
		if record, err := compress.Unpack(p.packed); err == nil {
			slots[p.index] = slot{tag: p.tag, record: record}
			size += cap(record)
		}
	}
	return slots, size
}
