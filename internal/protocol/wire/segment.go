// Package wire turns the segments of MQ's client protocol into structs and back.
// It opens no socket and starts no goroutine. docs/protocol.md gives the evidence for each layout.
package wire

import (
	"encoding/binary"
	"fmt"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

const (
	// PrefixLength is how much of a segment gives its length.
	PrefixLength = 8
	// MaxTransmission is the longest segment that we send, header included.
	MaxTransmission = 32748
	// MinTransmission leaves room for the longest run of structures in a first segment.
	MinTransmission = 2048
	// maxSegment leaves slack for peers that do not count the header or padding.
	maxSegment = 32 << 10

	plainHeaderLength = 28
)

// Framing is the last letter of a segment's eyecatcher.
type Framing byte

// The three headers.
const (
	Plain       Framing = ' ' // the first exchange, and everything when conversations are not shared
	Multiplexed Framing = 'M' // inside a conversation
	Control     Framing = 'C' // about the socket
)

// Header flags.
const (
	FlagConfirm      = 0x01 // an answer is wanted
	FlagError        = 0x02
	FlagCloseChannel = 0x08
	FlagFirst        = 0x10
	FlagLast         = 0x20
	FlagAccepted     = 0x40
	FlagWhole        = FlagFirst | FlagLast
)

// Header is the TSH that starts every segment.
type Header struct {
	Framing               Framing
	Conversation, Request int32 // Multiplexed only
	BigEndian             bool
	Type                  Type
	Flags, Flags2         byte
	LUWID                 [8]byte
	Encoding              int32 // does not give the byte order
	CCSID, Reserved       uint16
}

// Format is how the segment's body is written.
func (h *Header) Format() field.Format {
	return field.Format{BigEndian: h.BigEndian, Charset: mq.EBCDIC(int32(h.CCSID))}
}

// Length is the header's own size.
func (h *Header) Length() int {
	if h.Framing == Multiplexed {
		return plainHeaderLength + 8
	}
	return plainHeaderLength
}

// With returns the header for another segment of the same conversation.
func (h Header) With(t Type, flags byte) Header {
	h.Type, h.Flags, h.Flags2 = t, flags, 0
	return h
}

// Fields lists what follows the prefix.
func (h *Header) Fields(c *field.Codec) {
	if h.Framing == Multiplexed {
		c.BigInt32(&h.Conversation)
		c.BigInt32(&h.Request)
	}
	order := byte(2)
	if h.BigEndian {
		order = 1
	}
	c.Byte(&order)
	if order != 1 && order != 2 {
		c.Failf("byte order %d is neither 1 nor 2", order)
	}
	h.BigEndian, c.BigEndian = order == 1, order == 1
	c.Byte((*byte)(&h.Type))
	c.Byte(&h.Flags)
	c.Byte(&h.Flags2)
	c.Bytes(h.LUWID[:])
	c.Int32(&h.Encoding)
	c.Uint16(&h.CCSID)
	c.Uint16(&h.Reserved)
}

// Segment is a header and the bytes after it.
type Segment struct {
	Header
	Body []byte
}

func framingOf(prefix []byte) (Framing, bool) {
	switch string(prefix[:4]) {
	case "TSH ", "\xE3\xE2\xC8\x40":
		return Plain, true
	case "TSHM", "\xE3\xE2\xC8\xD4":
		return Multiplexed, true
	case "TSHC", "\xE3\xE2\xC8\xC3":
		return Control, true
	}
	return 0, false
}

// SegmentLength checks the first [PrefixLength] bytes of a segment and returns its whole length.
func SegmentLength(prefix []byte) (int, error) {
	length := binary.BigEndian.Uint32(prefix[4:])
	switch _, known := framingOf(prefix); {
	case !known && (prefix[0] == 0x15 || prefix[0] == 0x16) && prefix[1] == 3:
		return 0, fmt.Errorf("the peer speaks TLS and this side does not; use it on both sides or neither")
	case !known:
		return 0, fmt.Errorf("the peer does not speak MQ's protocol: it sent %q", prefix[:4])
	case length < plainHeaderLength || length > maxSegment:
		return 0, fmt.Errorf("a segment of %d bytes is outside the limits of %d to %d", length, plainHeaderLength, maxSegment)
	}
	return int(length), nil
}

// ParseSegment reads a segment whose prefix [SegmentLength] accepted. The body aliases b.
func ParseSegment(b []byte) (s Segment, err error) {
	s.Framing, _ = framingOf(b)
	c := field.Reader(b[PrefixLength:], field.Format{})
	s.Fields(c)
	if c.Err() != nil {
		return s, fmt.Errorf("segment header: %w", c.Err())
	}
	s.Body = c.Output()
	return s, nil
}

// Append encodes the segment after dst.
func (s *Segment) Append(dst []byte) []byte {
	dst = append(dst, 'T', 'S', 'H', byte(s.Framing))
	c := field.Writer(binary.BigEndian.AppendUint32(dst, uint32(s.Length()+len(s.Body))), field.Format{})
	s.Fields(c)
	return append(c.Output(), s.Body...)
}

// Decode fills records from the start of the body and returns what follows them.
func (s *Segment) Decode(records ...field.Record) (rest []byte, err error) {
	c := field.Reader(s.Body, s.Format())
	for _, r := range records {
		r.Fields(c)
	}
	if c.Err() != nil {
		return nil, fmt.Errorf("%s segment: %w", s.Type, c.Err())
	}
	return c.Output(), nil
}

// Raw is a record that is kept as it came.
type Raw []byte

// Fields takes all that is left.
func (r *Raw) Fields(c *field.Codec) { c.Rest((*[]byte)(r)) }
