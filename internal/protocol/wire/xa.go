package wire

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// The XA calls. They have no API header.
const (
	TypeXAStart    Type = 0xA1
	TypeXAEnd      Type = 0xA2
	TypeXAOpen     Type = 0xA3
	TypeXAClose    Type = 0xA4
	TypeXAPrepare  Type = 0xA5
	TypeXACommit   Type = 0xA6
	TypeXARollback Type = 0xA7
	TypeXAForget   Type = 0xA8
	TypeXARecover  Type = 0xA9
	TypeXAComplete Type = 0xAA
)

// XID names a branch of a global transaction. It can be compared.
type XID struct {
	Format         int32
	Global, Branch string // of at most [MaxXIDPart] bytes each
}

// MaxXIDPart is X/Open's limit.
const MaxXIDPart = 64

// Fields lists the XID's layout, with its padding, which a client does not clear.
func (x *XID) Fields(c *field.Codec) {
	global, branch := []byte(x.Global), []byte(x.Branch)
	lengths := [2]byte{byte(len(global)), byte(len(branch))}
	c.Int32(&x.Format)
	c.Bytes(lengths[:])
	c.Slice(&global, int(lengths[0]))
	c.Slice(&branch, int(lengths[1]))
	padding := -(len(lengths) + len(global) + len(branch)) & 3
	if !c.Writing() {
		x.Global, x.Branch = string(global), string(branch)
		padding = min(padding, len(c.Output()))
	}
	c.Bytes(make([]byte, padding))
}

// MarshalText writes the format in decimal, and the two parts in hexadecimal.
func (x XID) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%d.%x.%x", x.Format, x.Global, x.Branch), nil
}

// UnmarshalText undoes [XID.MarshalText].
func (x *XID) UnmarshalText(text []byte) error {
	parts := append(strings.SplitN(string(text), ".", 3), "", "")
	format, err := strconv.ParseInt(parts[0], 10, 32)
	global, err1 := hex.DecodeString(parts[1])
	branch, err2 := hex.DecodeString(parts[2])
	*x = XID{int32(format), string(global), string(branch)}
	return errors.Join(err, err1, err2)
}

// XA is an XA call or its reply.
type XA struct {
	Type            Type // of the segment, which decides the layout
	Length          int32
	Return          mq.XACode
	Flags           int32
	ResourceManager int32

	Info  []byte // of an open or a close: the queue manager's name
	XID   XID
	Count int32 // of a recover: the room in the request, and what the reply holds
	Found []XID
}

const xaInfoRoom = 259

// Fields lists the call's layout. A reply has only the first four fields, but for that of a recover.
func (x *XA) Fields(c *field.Codec) {
	c.BigInt32(&x.Length)
	c.Int32((*int32)(&x.Return), &x.Flags, &x.ResourceManager)
	switch t := x.Type; {
	case t == TypeXAOpen || t == TypeXAClose:
		length := byte(len(x.Info))
		c.Byte(&length)
		c.TextSlice(&x.Info, int(length))
		if c.Writing() {
			c.Bytes(make([]byte, xaInfoRoom-int(length)))
		}
	case t == TypeXARecover:
		c.Int32(&x.Count)
	case t == TypeXARecover.Reply():
		c.Int32(&x.Count)
		field.Repeat(c, &x.Found, int(x.Count), 8, func(xid *XID) { xid.Fields(c) })
	case t.IsXA() && t != TypeXAComplete:
		x.XID.Fields(c)
	}
}

// Segment returns the call or the reply, in the conversation that h is of.
func (x XA) Segment(h Header) Segment {
	s := Segment{Header: h.With(x.Type, FlagWhole)}
	x.Count = max(x.Count, int32(len(x.Found)))
	s.Body = field.Append(nil, s.Format(), &x)
	length := s.Length() + len(s.Body)
	if x.Type == TypeXAOpen || x.Type == TypeXAClose {
		length -= 3 // IBM's client leaves out these calls' padding, though not an XID's
	}
	binary.BigEndian.PutUint32(s.Body, uint32(length))
	return s
}

// XA decodes an XA call or its reply.
func (s *Segment) XA() (XA, error) {
	x := XA{Type: s.Type}
	_, err := s.Decode(&x)
	return x, err
}
