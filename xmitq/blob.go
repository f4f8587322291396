package xmitq

import (
	"encoding/binary"
	"iter"

	"github.com/zmqdr/zmqdr/compress"
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// This file is the stored format of blobs. A blob holds either one large body, in chunks, or the messages of one page.

// sealing ties each chunk to its store and its key, so that a value which turns up in another's place fails its checksum.
type sealing struct {
	salt uint64
	from uint64 // blobs of earlier epochs are format 1's, which are tied to nothing
}

func (s sealing) seed(blob uint64, chunk int) uint32 {
	if blob>>epochShift < s.from {
		return unsealed
	}
	return seam.Checksum(0, binary.BigEndian.AppendUint64(seam.ChunkKey(blob, chunk), s.salt))
}

// packChunk is on a put's own path, unlike packPage.
func (s sealing) packChunk(dst []byte, blob uint64, chunk int, raw []byte) []byte {
	return appendFrame(dst, s.seed(blob, chunk), func(b []byte) []byte { return compress.PackQuickly(b, raw) })
}

// unpackChunk returns nil for a value that is damaged.
func (s sealing) unpackChunk(value []byte, blob uint64, chunk int) []byte {
	if packed, _, ok := cutFrame(value, s.seed(blob, chunk)); ok {
		if raw, err := compress.Unpack(packed); err == nil {
			return raw
		}
	}
	return nil
}

// packedSlot is one message in a page's blob, or the blob's label.
type packedSlot struct {
	index  byte
	tag    tag
	packed []byte
}

// labelIndex marks a copy of the page's index as it was when the blob was written. Only a salvage reads it.
const labelIndex = 0xFF

func (p *packedSlot) Fields(c *field.Codec) {
	c.Byte(&p.index)
	p.tag.Fields(c)
	c.Rest(&p.packed)
}

// packPage appends a frame for each live message, so that one bad byte costs one message.
func (s sealing) packPage(dst []byte, label *pageIndex, slots []slot) []byte {
	seed := s.seed(label.blob, 0)
	dst = appendFrame(dst, seed, func(b []byte) []byte {
		return field.Append(field.Append(b, stored, &packedSlot{index: labelIndex}), stored, label)
	})
	var head packedSlot
	for i := range eachBit(label.live) {
		head.index, head.tag = byte(i), slots[i].tag
		dst = appendFrame(dst, seed, func(b []byte) []byte { return compress.Pack(field.Append(b, stored, &head), slots[i].record) })
	}
	return dst
}

// packedSlots yields a page's sound frames, searching on past any that is damaged.
func (s sealing) packedSlots(value []byte, blob uint64) iter.Seq[packedSlot] {
	seed := s.seed(blob, 0)
	return func(yield func(packedSlot) bool) {
		for len(value) > 0 {
			content, rest, ok := cutFrame(value, seed)
			if !ok {
				value = value[1:]
				continue
			}
			value = rest
			var p packedSlot
			if _, err := field.Decode(content, stored, &p); err == nil && !yield(p) {
				return
			}
		}
	}
}

// unpackPage returns a page's live messages, and the memory that they take. It leaves a slot empty where its frame is damaged.
func (s sealing) unpackPage(value []byte, c *contents) (slots []slot, size int) {
	slots = make([]slot, c.count)
	for p := range s.packedSlots(value, c.blob) {
		if c.live>>p.index&1 == 0 {
			continue
		}
		if record, err := compress.Unpack(p.packed); err == nil {
			slots[p.index] = slot{tag: p.tag, record: record}
			size += len(record)
		}
	}
	return slots, size + len(value) // a record that was stored uncompressed keeps all of value alive
}

func (s sealing) labelOf(value []byte, blob uint64) (label pageIndex, found bool) {
	for p := range s.packedSlots(value, blob) {
		if p.index == labelIndex {
			_, err := field.Decode(p.packed, stored, &label)
			return label, err == nil && label.blob == blob
		}
	}
	return label, false
}
