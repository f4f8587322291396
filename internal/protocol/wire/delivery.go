package wire

import (
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// On a shared socket a client need not call MQGET. It sends a Demand, and the
// server answers with a Delivery, a Notification, or both.

// Request ids of the segments in this file.
const (
	RequestUnanswered = 1 // a demand that waits, and all that a server sends unasked
	RequestAnswered   = 3 // the client waits for a notification
)

// Bits of Demand.Flags.
const (
	DemandListener  = 0x01
	DemandNoWait    = 0x06
	DemandGet       = 0x08
	DemandSelection = 0x10
)

// Demand asks for one message.
type Demand struct {
	Version, Handle  int32
	Received, Wanted int32 // bytes
	MaxLength        int32 // -1 is no limit
	Options, Wait    int32 // as in the MQGMO
	status           int32
	Flags            int32
	Seen             int32     // the last Delivery.Global that the client has
	Selection        Selection // with DemandSelection; otherwise the handle's last one holds
}

// Selection says which messages a get wants. An id of all zeros matches any.
type Selection struct {
	Index, DescriptorVersion    uint16
	CCSID, Encoding             int32
	MsgSeqNumber, Offset, Match int32
	MsgID, CorrelID, GroupID    mq.ID
	Token                       [16]byte
}

// Fields lists the demand's layout.
func (d *Demand) Fields(c *field.Codec) {
	c.Int32(&d.Version, &d.Handle, &d.Received, &d.Wanted, &d.MaxLength, &d.Options, &d.Wait, &d.status, &d.Flags, &d.Seen)
	if d.Flags&DemandSelection == 0 {
		return
	}
	s := &d.Selection
	c.Uint16(&s.Index)
	c.Uint16(&s.DescriptorVersion)
	c.Int32(&s.CCSID, &s.Encoding, &s.MsgSeqNumber, &s.Offset, &s.Match)
	matched := func(bit int32, value []byte) {
		if s.Match&bit != 0 {
			c.Bytes(value)
		}
	}
	matched(mq.MatchMsgID, s.MsgID[:])
	matched(mq.MatchCorrelID, s.CorrelID[:])
	matched(mq.MatchGroupID, s.GroupID[:])
	matched(mq.MatchToken, s.Token[:])
}

// Piece starts every segment of a delivery.
type Piece struct {
	Version, Handle int32
	Index, Global   int32 // counted by handle, and by conversation
	Length          int32 // of the data in this segment
	Number          uint16
	Selection       uint16
}

const pieceLength = 24

// Fields lists the piece's layout.
func (p *Piece) Fields(c *field.Codec) {
	c.Int32(&p.Version, &p.Handle, &p.Index, &p.Global, &p.Length)
	c.Uint16(&p.Number)
	c.Uint16(&p.Selection)
}

// Delivery is the first segment of a message sent in answer to a demand.
type Delivery struct {
	Piece
	Reason       mq.Reason
	Sent, Length int32 // of the data in all segments, and of the whole message
	Token        [16]byte
	Status       uint16 // 1 from a real queue manager
	Queue        []byte
	padding      [3]byte // a real queue manager does not clear it
	Descriptor   mq.Descriptor
}

// Fields lists the delivery's layout.
func (d *Delivery) Fields(c *field.Codec) {
	d.Piece.Fields(c)
	c.Int32((*int32)(&d.Reason), &d.Sent, &d.Length)
	c.Bytes(d.Token[:])
	c.Uint16(&d.Status)
	length := byte(len(d.Queue))
	c.Byte(&length)
	c.TextSlice(&d.Queue, int(length))
	const nameOffset = 55
	c.Bytes(d.padding[:-(nameOffset+int(length))&3])
	d.Descriptor.Fields(c)
}

// Notification codes.
const (
	NoteGetInhibited       = 1
	NoteGetAllowed         = 2
	NoteConnectionState    = 3 // answered by the next code, as are NoteQueueState and NoteTransactionRevoked
	NoteQueueState         = 5
	NoteQuiescing          = 7
	NoteTransactionAllowed = 8
	NoteTransactionRevoked = 9
	NoteChecked            = 11 // ends the answer to a demand that does not wait
	NoteFailure            = 14 // its value is a reason code
	NoteEmpty              = 15
	NoteReconnected        = 17 // the client has opened its handles again
)

// Notification is a small signal about a handle, or about the conversation when Handle is -1.
type Notification struct{ Version, Handle, Code, Value int32 }

// Fields lists the notification's layout.
func (n *Notification) Fields(c *field.Codec) { c.Int32(&n.Version, &n.Handle, &n.Code, &n.Value) }
