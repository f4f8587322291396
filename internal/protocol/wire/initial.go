package wire

import (
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// Protocol levels.
const (
	Level = 17
	// LevelPlainPassword is the highest at which IBM's client sends a password unprotected without TLS.
	LevelPlainPassword = 12
	// LevelOldest is that of MQ 7, which brought shared conversations.
	LevelOldest = 10
)

// Bits of Initial.Capabilities and Initial.Refused, by index.
const (
	CapClient = 0x20 // 0: this is an MQI client, not a message channel

	CapDistributionLists = 0x01 // 1
	CapSPI               = 0x40 // 1

	CapPlainGet      = 0x08 // 2: a shared conversation may use MQGET
	CapConnectionTag = 0x20 // 2: MQCONN may ask for a connection tag
)

// Bits of Initial.Errors, by index: the values that the responder has replaced.
const (
	ErrTransmission = 0x04 // 0
	ErrLevel        = 0x08
	ErrMessageSize  = 0x10
	ErrHeartbeat    = 0x80

	ErrHeaderCompression  = 0x01 // 1
	ErrMessageCompression = 0x02
	ErrKeyReset           = 0x04
)

// Initial is the ID segment, which each side fills with what it can do.
type Initial struct {
	Level                 byte
	Capabilities, Refused [3]byte
	Errors                [2]byte

	MaxTransmission, MaxMessage, SequenceWrap int32

	Channel            [mq.ChannelNameLength]byte
	CCSID              uint16
	QMgr               mq.Name
	Heartbeat          int32 // seconds
	HeaderCompression  [2]byte
	MessageCompression [16]byte
	KeyReset, Sharing  int32

	Process, Thread, Trace int32

	Product    [12]byte
	QMgrID     mq.Name
	Protection [10]uint16 // password protection algorithms; 0 is none, FFFF unused
	Random     [12]byte

	batch, followingLength uint16
	reserved               [7]byte
	parts                  [4]bool // the structure has grown with the level
}

// NewInitial returns what IBM's Java client proposes.
func NewInitial() Initial {
	i := Initial{
		Level: Level, Capabilities: [3]byte{0x26, 0x51, 0x28}, MaxTransmission: MaxTransmission, MaxMessage: mq.MaxMessage,
		CCSID: mq.CCSIDLatin1, Heartbeat: 1, Sharing: 999_999_999, Process: 1, Thread: 1, Trace: 1, QMgrID: mq.NameOf("CANNED_DATA"),
		followingLength: 138, parts: [4]bool{true, true, true, true},
	}
	Offer(i.HeaderCompression[:], CompressNone)
	Offer(i.MessageCompression[:], CompressNone)
	i.RefuseProtection()
	return i
}

// RefuseProtection offers no password protection but "none".
func (i *Initial) RefuseProtection() {
	for n := range i.Protection {
		i.Protection[n] = 0xFFFF
	}
	i.Protection[0] = 0
}

// LowerLevel proposes no more than level, and leaves out what came after it.
func (i *Initial) LowerLevel(level byte) {
	i.Level = min(i.Level, level)
	if i.Level <= LevelPlainPassword {
		i.Capabilities[2] &^= CapPlainGet
		i.parts[3] = false
	}
}

// Objects reports whether the responder changed or refused anything.
func (i *Initial) Objects() bool { return i.Errors != [2]byte{} || i.Refused != [3]byte{} }

// Offer fills a compression list with methods and marks the other entries unused.
func Offer(list []byte, methods ...byte) {
	for n := copy(list, methods); n < len(list); n++ {
		list[n] = 0xFF
	}
}

// Fields lists the ID's layout: 44, 102, 160, 208 or 240 bytes.
func (i *Initial) Fields(c *field.Codec) {
	c.ASCIITag("ID  ")
	c.Byte(&i.Level)
	c.Byte(&i.Capabilities[0])
	c.Byte(&i.Refused[0])
	c.Byte(&i.Errors[0])
	c.Bytes(i.reserved[:2])
	c.Uint16(&i.batch)
	c.Int32(&i.MaxTransmission, &i.MaxMessage, &i.SequenceWrap)
	c.Text(i.Channel[:])
	if !c.Optional(&i.parts[0], 58) {
		return
	}
	c.Byte(&i.Capabilities[1])
	c.Byte(&i.Refused[1])
	c.Uint16(&i.CCSID)
	c.Text(i.QMgr[:])
	c.Int32(&i.Heartbeat)
	c.Uint16(&i.followingLength)
	if !c.Optional(&i.parts[1], 58) {
		return
	}
	c.Byte(&i.Errors[1])
	c.Byte(&i.reserved[2])
	c.Bytes(i.HeaderCompression[:])
	c.Bytes(i.MessageCompression[:])
	c.Bytes(i.reserved[3:5])
	c.Int32(&i.KeyReset, &i.Sharing)
	c.Byte(&i.Capabilities[2])
	c.Byte(&i.Refused[2])
	c.Bytes(i.reserved[5:])
	c.Int32(&i.Process, &i.Thread, &i.Trace)
	c.Text(i.Product[:])
	if !c.Optional(&i.parts[2], mq.NameLength) {
		return
	}
	c.Text(i.QMgrID[:])
	if !c.Optional(&i.parts[3], 32) {
		return
	}
	for n := range i.Protection {
		c.Uint16(&i.Protection[n])
	}
	c.Bytes(i.Random[:])
}
