package format

import (
	"cmp"
	"errors"
	"slices"

	"github.com/zmqdr/zmqdr/internal/field"
)

// Entry is one atomic change, as the log holds it. Applying one twice does no harm.
type Entry struct {
	Puts    []PutOp
	Removes []Ref
	Notes   []Note
}

// PutOp adds one message, or a link: a whole page whose blob is already in the vault.
type PutOp struct {
	Ref
	Key  LaneKey
	Cell Cell
	Body uint64 // blob id, or 0 when the body is in the record
	Size uint64 // of Cell.Record, or 0 for a link
	Link *Contents
}

// Note sets a note, or deletes it if Value is empty.
type Note struct {
	Key   string
	Value []byte
}

// Fields lists an entry without its messages' records, which follow it with their own checksums.
func (e *Entry) Fields(c *field.Codec) {
	field.List(c, &e.Puts, func(p *PutOp) {
		c.Uvarint(&p.Lane, &p.Seq)
		p.Key.Fields(c)
		p.Cell.Fields(c)
		c.Uvarint(&p.Body, &p.Size)
		if p.Size == 0 {
			p.Link = cmp.Or(p.Link, &Contents{})
			p.Link.Fields(c)
		}
	})
	listRefs(c, &e.Removes)
	field.List(c, &e.Notes, func(n *Note) {
		c.String(&n.Key)
		c.Blob(&n.Value)
	})
	if format3 := true; c.Optional(&format3, 1) {
		for i := range e.Puts {
			places(c, &e.Puts[i].Cell, e.Puts[i].Link)
		}
	}
}

// AppendTo appends the entry and its messages' records.
func (e *Entry) AppendTo(dst []byte) []byte {
	dst = appendFrame(dst, unsealed, func(b []byte) []byte { return field.Append(b, onDisk, e) })
	size := 0
	for i := range e.Puts {
		size += len(e.Puts[i].Cell.Record)
	}
	dst = slices.Grow(dst, size) // or a large unit would be copied many times, with the index locked
	for i := range e.Puts {
		dst = append(dst, e.Puts[i].Cell.Record...)
	}
	return dst
}

// ParseEntry reads the entry at the start of b, which it aliases.
func ParseEntry(b []byte) (e Entry, rest []byte, err error) {
	content, rest, ok := cutFrame(b, unsealed)
	if !ok {
		return e, nil, errors.New("a log entry fails its checksum")
	}
	if err := Decode(content, &e); err != nil {
		return e, nil, err
	}
	c := field.Reader(rest, onDisk)
	for i := range e.Puts {
		c.Slice(&e.Puts[i].Cell.Record, int(e.Puts[i].Size))
	}
	return e, c.Output(), c.Err()
}
