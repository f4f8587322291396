package format

import (
	"encoding/binary"
	"iter"

	"github.com/zmqdr/zmqdr/compress"
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// Sealing packs and unpacks blobs. A blob holds either one large body, in chunks, or the messages
// of one page. Each chunk is tied to its store and its key, so that a value which turns up in
// another's place fails its checksum.
type Sealing struct {
	Salt uint64
	From uint64 // blobs of earlier epochs are format 1's, which are tied to nothing
}

func (s Sealing) seed(blob uint64, chunk int) uint32 {
	if blob>>EpochShift < s.From {
		return unsealed
	}
	return seam.Checksum(0, binary.BigEndian.AppendUint64(seam.ChunkKey(blob, chunk), s.Salt))
}

// PackChunk appends one chunk of a large body. A put waits for it, so it packs quickly.
func (s Sealing) PackChunk(dst []byte, blob uint64, chunk int, raw []byte) []byte {
	return appendFrame(dst, s.seed(blob, chunk), func(b []byte) []byte { return compress.PackQuickly(b, raw) })
}

// UnpackChunk returns nil for a value that is damaged.
func (s Sealing) UnpackChunk(value []byte, blob uint64, chunk int) []byte {
	if packed, _, ok := cutFrame(value, s.seed(blob, chunk)); ok {
		if raw, err := compress.Unpack(packed); err == nil {
			return raw
		}
	}
	return nil
}

// packedCell is one message in a page's blob, or the blob's label.
type packedCell struct {
	index  byte
	tag    Tag
	packed []byte
}

// labelIndex marks a copy of the page's index as it was when the blob was written. Only a salvage
// reads it.
const labelIndex = 0xFF

func (p *packedCell) Fields(c *field.Codec) {
	c.Byte(&p.index)
	p.tag.Fields(c)
	c.Rest(&p.packed)
}

// PackPage appends a frame for each live message, so that one bad byte costs one message.
func (s Sealing) PackPage(dst []byte, label *PageIndex, cells []Cell) []byte {
	seed := s.seed(label.Blob, 0)
	dst = appendFrame(dst, seed, func(b []byte) []byte {
		return field.Append(field.Append(b, onDisk, &packedCell{index: labelIndex}), onDisk, label)
	})
	var head packedCell
	for i := range EachBit(label.Live) {
		head.index, head.tag = byte(i), cells[i].Tag
		dst = appendFrame(dst, seed, func(b []byte) []byte { return compress.Pack(field.Append(b, onDisk, &head), cells[i].Record) })
	}
	return dst
}

// packedCells yields a page's sound frames, searching on past any that is damaged.
func (s Sealing) packedCells(value []byte, blob uint64) iter.Seq[packedCell] {
	seed := s.seed(blob, 0)
	return func(yield func(packedCell) bool) {
		for len(value) > 0 {
			content, rest, ok := cutFrame(value, seed)
			if !ok {
				value = value[1:]
				continue
			}
			value = rest
			var p packedCell
			if Decode(content, &p) == nil && !yield(p) {
				return
			}
		}
	}
}

// UnpackPage returns a page's live messages, and the memory that they take. It leaves a cell empty
// where its frame is damaged.
func (s Sealing) UnpackPage(value []byte, c *Contents) (cells []Cell, size int) {
	cells = make([]Cell, c.Count)
	for p := range s.packedCells(value, c.Blob) {
		if c.Live>>p.index&1 == 0 {
			continue
		}
		if record, err := compress.Unpack(p.packed); err == nil {
			cells[p.index] = Cell{Tag: p.tag, Record: record}
			size += len(record)
		}
	}
	return cells, size + len(value) // a record that was stored uncompressed keeps all of value alive
}

// LabelOf returns the copy of a page's index that its blob holds.
func (s Sealing) LabelOf(value []byte, blob uint64) (label PageIndex, found bool) {
	for p := range s.packedCells(value, blob) {
		if p.index == labelIndex {
			err := Decode(p.packed, &label)
			return label, err == nil && label.Blob == blob
		}
	}
	return label, false
}
