package format

import (
	"encoding/binary"
	"io"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// RecordHead starts a message's record, which is one frame. The body follows, unless it is a blob.
type RecordHead struct {
	Descriptor *mq.Descriptor
	Origin     string
	Size       uint64 // of the body
}

// Fields lists the layout.
func (h *RecordHead) Fields(c *field.Codec) {
	h.Descriptor.Fields(c)
	c.String(&h.Origin)
	c.Uvarint(&h.Size)
}

// NewRecord returns a record that ends in inline bytes of body.
func (h *RecordHead) NewRecord(body io.Reader, inline int) ([]byte, error) {
	const descriptorAndLengths = 364 + 2 + 5
	record := make([]byte, frameHeader, frameHeader+descriptorAndLengths+len(h.Origin)+inline)
	record = field.Append(record, onDisk, h)
	record = slices.Grow(record, inline)[:len(record)+inline]
	_, err := io.ReadFull(body, record[len(record)-inline:])
	finishFrame(record, unsealed)
	return record, err
}

// Parse fills h from a record, returns what that holds of the body, and reports whether it is sound.
func (h *RecordHead) Parse(record []byte) (inline []byte, ok bool) {
	content, _, ok := cutFrame(record, unsealed)
	if !ok {
		return nil, false
	}
	inline, err := field.Decode(content, onDisk, h)
	return inline, err == nil
}

// Expires is when the message does, in Unix milliseconds, or 0 for never. It checks no checksum.
func (c *Cell) Expires() uint64 {
	const expiryAt = frameHeader + 16 // in an MQMD, after its StrucId, Version, Report and MsgType
	if len(c.Record) < expiryAt+4 {
		return 0
	}
	expiry := int32(binary.LittleEndian.Uint32(c.Record[expiryAt:]))
	if expiry == mq.ExpiryUnlimited {
		return 0
	}
	return c.Arrived + uint64((time.Duration(max(expiry, 0)) * mq.ExpiryUnit).Milliseconds())
}

// IDs returns the message's MsgId and CorrelId, or nil if its record is too short. It checks no checksum.
func (c *Cell) IDs() (msg, correl []byte) {
	const msgIDAt, length = frameHeader + 48, len(mq.ID{}) // in an MQMD, the CorrelId follows it
	if len(c.Record) < msgIDAt+2*length {
		return nil, nil
	}
	ids := c.Record[msgIDAt:]
	return ids[:length], ids[length : 2*length]
}
