package xmitq

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// Message is a stored message as a reader sees it.
type Message struct {
	Descriptor Descriptor // its Expiry is what remains
	Origin     string     // the name that the application put to
	Size       int        // of the body
	Address    Address
	Arrived    time.Time
	Binding    uint64 // the id of its [Binding], or 0
	// Opens is true for a binding's first message, unless a later one may have been sent before it.
	Opens bool

	queue    *Queue
	ref      ref
	record   []byte
	inline   []byte
	body     uint64 // blob id
	tag      tag    // as its page's blob has it
	backouts int32
}

// Token tells the message from every other in its store.
func (m *Message) Token() (token [16]byte) {
	binary.BigEndian.PutUint64(token[:], m.ref.lane)
	binary.BigEndian.PutUint64(token[8:], m.ref.seq)
	return token
}

// A record is a frame that holds recordHead and then the body, unless that is in a blob.
type recordHead struct {
	descriptor *mq.Descriptor
	origin     string
	size       uint64
}

func (h *recordHead) Fields(c *field.Codec) {
	h.descriptor.Fields(c)
	c.String(&h.origin)
	c.Uvarint(&h.size)
}

// newRecord returns an unfinished record that ends in room for inline bytes of body.
func newRecord(head *recordHead, inline int) []byte {
	const descriptorAndLengths = 364 + 2 + 5
	record := make([]byte, frameHeader, frameHeader+descriptorAndLengths+len(head.origin)+inline)
	record = field.Append(record, stored, head)
	return slices.Grow(record, inline)[:len(record)+inline]
}

// expires is when a slot's message does, in Unix milliseconds, or 0 for never. It reads one field and checks nothing.
func (s *slot) expires() uint64 {
	const expiryAt = frameHeader + 16 // in an MQMD, after its StrucId, Version, Report and MsgType
	if len(s.record) < expiryAt+4 {
		return 0
	}
	expiry := int32(binary.LittleEndian.Uint32(s.record[expiryAt:]))
	if expiry == mq.ExpiryUnlimited {
		return 0
	}
	return s.arrived + uint64((time.Duration(max(expiry, 0)) * mq.ExpiryUnit).Milliseconds())
}

// decode fills m from its record and reports whether that is sound.
func (m *Message) decode() bool {
	content, _, ok := cutFrame(m.record, unsealed)
	if !ok {
		return false
	}
	head := recordHead{descriptor: &m.Descriptor}
	inline, err := field.Decode(content, stored, &head)
	m.Origin, m.Size, m.inline = head.origin, int(head.size), inline
	m.Descriptor.BackoutCount = m.backouts
	return err == nil
}

// age takes the time spent here off the expiry, and reports whether any is left.
func (m *Message) age() bool {
	if m.Descriptor.Expiry == mq.ExpiryUnlimited {
		return true
	}
	left := int64(m.Descriptor.Expiry) - int64(max(time.Since(m.Arrived), 0)/mq.ExpiryUnit)
	m.Descriptor.Expiry = int32(max(left, 1)) // MQ refuses an expiry of 0
	return left > 0
}
