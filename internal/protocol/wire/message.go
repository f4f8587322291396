package wire

import (
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// PutOptions is the MQPMO.
type PutOptions struct {
	Version, Options, Timeout, Context, Known int32
	unknown, invalid                          int32
	ResolvedQueue, ResolvedQMgr               mq.Name

	Records      int32 // from version 2
	distribution [5]int32
	handles      [24]byte // from version 3
}

// Fields lists the MQPMO's layout: 128, 152 or 176 bytes.
func (o *PutOptions) Fields(c *field.Codec) {
	c.Tag("PMO ")
	c.Int32(&o.Version, &o.Options, &o.Timeout, &o.Context, &o.Known, &o.unknown, &o.invalid)
	c.Text(o.ResolvedQueue[:])
	c.Text(o.ResolvedQMgr[:])
	if o.Version >= 2 {
		c.Int32(&o.Records)
		ints(c, o.distribution[:])
	}
	if o.Version >= 3 {
		c.Bytes(o.handles[:])
	}
}

// Put is MQPUT's body. The message data follows a request.
type Put struct {
	Descriptor mq.Descriptor
	Options    PutOptions
	Length     int32
}

// Fields lists the MQMD, the MQPMO and the data length.
func (p *Put) Fields(c *field.Codec) {
	p.Descriptor.Fields(c)
	p.Options.Fields(c)
	c.Int32(&p.Length)
}

// Put1 is MQPUT1's body.
type Put1 struct {
	Object Object
	Tail   []byte // the MQOD's strings or records, such as a topic string
	Put
}

// Fields lists the MQOD and then a put.
func (p *Put1) Fields(c *field.Codec) {
	p.Object.Fields(c)
	c.Slice(&p.Tail, p.Object.tailLength())
	p.Put.Fields(c)
}

// GetOptions is the MQGMO.
type GetOptions struct {
	Version, Options, Wait int32 // milliseconds
	signals                [2]int32
	ResolvedQueue          mq.Name

	Match  int32   // from version 2
	Status [4]byte // group, segment, segmentation

	Token          [16]byte // from version 3
	ReturnedLength int32

	handle [12]byte // from version 4
}

// Fields lists the MQGMO's layout: 72, 80, 100 or 112 bytes.
func (o *GetOptions) Fields(c *field.Codec) {
	c.Tag("GMO ")
	c.Int32(&o.Version, &o.Options, &o.Wait, &o.signals[0], &o.signals[1])
	c.Text(o.ResolvedQueue[:])
	if o.Version >= 2 {
		c.Int32(&o.Match)
		c.Text(o.Status[:])
	} else if !c.Writing() {
		o.Match = mq.MatchMsgID | mq.MatchCorrelID
	}
	if o.Version >= 3 {
		c.Bytes(o.Token[:])
		c.Int32(&o.ReturnedLength)
	}
	if o.Version >= 4 {
		c.Bytes(o.handle[:])
	}
}

// Get is MQGET's body. Length is the buffer's in a request, and the message's in a reply, which its
// data follows.
type Get struct {
	Descriptor mq.Descriptor
	Options    GetOptions
	Length     int32
}

// Fields lists the MQMD, the MQGMO and the length.
func (g *Get) Fields(c *field.Codec) {
	g.Descriptor.Fields(c)
	g.Options.Fields(c)
	c.Int32(&g.Length)
}

// Fill turns the request into the reply for a message of length bytes, of which size follow.
func (g *Get) Fill(d *mq.Descriptor, queue string, token [16]byte, length, size int) {
	version := g.Descriptor.Version
	g.Descriptor, g.Length = *d, int32(length)
	g.Descriptor.Version = version
	status := func(member, last int32, letter byte) byte {
		switch {
		case d.MsgFlags&last != 0:
			return 'L'
		case d.MsgFlags&member != 0:
			return letter
		}
		return ' '
	}
	o := &g.Options
	o.ResolvedQueue, o.Token, o.ReturnedLength = mq.NameOf(queue), token, int32(size)
	o.Status = [4]byte{
		status(mq.FlagInGroup, mq.FlagLastInGroup, 'G'), status(mq.FlagSegment, mq.FlagLastSegment, 'S'),
		status(mq.FlagSegmentationAllowed, 0, 'A'), ' ',
	}
}
