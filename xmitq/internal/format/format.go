// Package format is how a store's data is laid out in its journal and its vault. It does no I/O.
//
// Every released layout must stay readable. Each type lists its layout once, in a Fields method
// that both reads and writes it.
package format

import (
	"encoding/binary"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// onDisk is the byte order and character set of everything stored.
var onDisk field.Format

// Encode returns a value as it is stored.
func Encode(r field.Record) []byte { return field.Append(nil, onDisk, r) }

// Decode undoes [Encode]. The value may alias stored.
func Decode(stored []byte, r field.Record) error {
	_, err := field.Decode(stored, onDisk, r)
	return err
}

// Keys in the vault, beside its own for blobs.
var (
	PositionKey = []byte{'c'}
	PagePrefix  = []byte{'i'}
	NotePrefix  = []byte{'n'}
)

// PageKey is the key of the [PageIndex] of the page that starts with a message.
func PageKey(first Ref) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{PagePrefix[0]}, first.Lane), first.Seq)
}

// ParsePageKey undoes [PageKey].
func ParsePageKey(key []byte) (first Ref, ok bool) {
	if len(key) != 1+8+8 {
		return Ref{}, false
	}
	return Ref{binary.BigEndian.Uint64(key[1:]), binary.BigEndian.Uint64(key[9:])}, true
}

// The ids of lanes, blobs and bindings have the store's epoch above EpochShift, so none is used
// again after a restart. A binding's id may have these bits too.
const (
	EpochShift = 40
	KeySlotBit = 1 << 62 // it is that of a slot of keys
	ForeignBit = 1 << 63 // it was taken over from another store
)

// IsOwnKeySlot reports whether a binding is that of a slot, and was made by this store.
func IsOwnKeySlot(binding uint64) bool { return binding&(ForeignBit|KeySlotBit) == KeySlotBit }

// Position says how much of the log the vault holds.
type Position struct {
	Generation uint64 // this one and all before it
	Epoch      uint64 // how often the store has been opened
	SealedFrom uint64 // the first epoch of format 2
}

// Fields lists the layout.
func (p *Position) Fields(c *field.Codec) {
	c.Uvarint(&p.Generation, &p.Epoch)
	if format2 := true; c.Optional(&format2, 1) {
		c.Uvarint(&p.SealedFrom)
	}
}

// Ref names a stored message.
type Ref struct{ Lane, Seq uint64 }

func listRefs(c *field.Codec, refs *[]Ref) {
	field.List(c, refs, func(r *Ref) { c.Uvarint(&r.Lane, &r.Seq) })
}

// Address is where a message on a transmission queue is going. It is zero on a local queue.
type Address struct{ Queue, QMgr string }

// LaneKey is what the messages of a lane have in common.
type LaneKey struct {
	Queue    string
	Address  Address
	Priority byte
}

// Fields lists the layout.
func (k *LaneKey) Fields(c *field.Codec) {
	c.String(&k.Queue, &k.Address.Queue, &k.Address.QMgr)
	c.Byte(&k.Priority)
}

// A frame is a length, a checksum and content that is never empty.
const frameHeader = 8

// unsealed seeds the checksum of a frame inside something that is tied to its place already.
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
