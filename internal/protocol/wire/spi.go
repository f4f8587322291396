package wire

import (
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// SPI verbs.
const (
	VerbQuery     = 1
	VerbPut       = 2
	VerbReserve   = 6
	VerbSubscribe = 7
	VerbNotify    = 11
	VerbOpen      = 12
)

const blockHeader = 12

// SPI is the body of the private calls that IBM's Java clients make.
// Only the verbs above are understood past its first three fields.
type SPI struct {
	Verb, Version, Room int32
	Shared, Own         Block // SPxU; then SPxI in a request and SPxO in a reply
	Rest                Raw   // all of the blocks, for a verb that is not understood
}

// Block is one part of an SPI call.
type Block struct {
	Tag     [4]byte
	Version int32
	Content []byte
}

// Fields lists a block's layout.
func (b *Block) Fields(c *field.Codec) {
	length := int32(blockHeader + len(b.Content))
	c.Bytes(b.Tag[:]) // in ASCII, whatever the channel's character set
	c.Int32(&b.Version, &length)
	c.Slice(&b.Content, int(length)-blockHeader)
}

// Fields lists the SPI's layout.
func (s *SPI) Fields(c *field.Codec) {
	c.Int32(&s.Verb, &s.Version, &s.Room)
	if s.Verb == VerbQuery || s.Verb == VerbReserve || s.Verb == VerbNotify || s.Verb == VerbOpen {
		s.Shared.Fields(c)
		s.Own.Fields(c)
	}
	s.Rest.Fields(c)
}

// NewSPI returns a request. letter is the third of its blocks' tags.
func NewSPI(verb, version, room int32, letter byte, content []byte) *SPI {
	return &SPI{
		Verb: verb, Version: version, Room: room,
		Shared: Block{Tag: [4]byte{'S', 'P', letter, 'U'}, Version: 1},
		Own:    Block{Tag: [4]byte{'S', 'P', letter, 'I'}, Version: version, Content: content},
	}
}

// Answer turns a request into its reply.
func (s *SPI) Answer(content []byte) { s.Own.Tag[3], s.Own.Content = 'O', content }

// Verbs answers a query: for each verb, its number, the highest versions of its three blocks, and flags.
type Verbs struct{ Entries [][5]int32 }

// KnownVerbs is a real queue manager's answer. IBM's client needs all of it, though it never sends
// most of the verbs.
var KnownVerbs = Verbs{[][5]int32{
	{1, 2, 2, 2, 1}, {2, 1, 3, 1, 1}, {3, 2, 2, 3, 1}, {4, 1, 1, 1, 1}, {5, 1, 1, 1, 1}, {6, 1, 1, 1, 1},
	{7, 1, 1, 1, 1}, {8, 1, 1, 1, 1}, {}, {}, {11, 1, 1, 1, 1}, {12, 1, 2, 2, 1},
}}

// Fields lists the count and the entries.
func (v *Verbs) Fields(c *field.Codec) {
	count := int32(len(v.Entries))
	c.Int32(&count)
	field.Repeat(c, &v.Entries, int(count), 20, func(entry *[5]int32) { ints(c, entry[:]) })
}

// Reservation grants a client message ids for its asynchronous puts. It counts up from First.
type Reservation struct {
	Count    int32
	Position int32 // of the counter's first byte, from 1
	First    mq.ID
}

// Fields lists the reservation's layout.
func (r *Reservation) Fields(c *field.Codec) {
	c.Int32(&r.Count, &r.Position)
	c.Bytes(r.First[:])
}

// Interruption asks that a connection's waiting get end with Reason.
type Interruption struct {
	Options    int32
	Reason     mq.Reason
	Connection mq.ID
}

// Fields lists the interruption's layout.
func (i *Interruption) Fields(c *field.Codec) {
	c.Int32(&i.Options, (*int32)(&i.Reason))
	c.Bytes(i.Connection[:])
}

// SPIOpen is the content of an SPI open: an LPOO, an MQOD, and in a reply the security policy.
type SPIOpen struct {
	Version, Options, Internal int32
	Defaults                   Defaults
	Protection                 Protection
	Object                     Object
	Rest                       Raw
}

// Answer turns the request into a reply that holds no security policy.
func (o *SPIOpen) Answer(defaults Defaults) {
	o.Defaults = defaults
	o.Protection.Offset, o.Protection.Length = 0, 0
}

// Fields lists the open's layout.
func (o *SPIOpen) Fields(c *field.Codec) {
	c.Tag("LPOO")
	c.Int32(&o.Version, &o.Options, &o.Internal)
	o.Defaults.Fields(c)
	if o.Version >= 2 {
		c.Text(o.Protection.ErrorQueue[:])
		c.Int32(&o.Protection.Offset, &o.Protection.Length)
	}
	o.Object.Fields(c)
	o.Rest.Fields(c)
}

// HasPolicy reports whether the reply holds a policy of Advanced Message Security. Only an empty
// one has been captured: big-endian PCF whose integers are all 0, but for a version in parameter 5.
func (o *SPIOpen) HasPolicy() bool {
	const pcfHeader, integer, version = 36, 3, 5
	for rest := o.Rest[min(pcfHeader, len(o.Rest)):]; len(rest) > 0; {
		var kind, length, parameter, value int32
		c := field.Reader(rest, field.Format{BigEndian: true})
		c.Int32(&kind, &length, &parameter, &value)
		if c.Err() != nil || length < 16 || int(length) > len(rest) {
			return false
		}
		if kind == integer && parameter != version && value != 0 {
			return true
		}
		rest = rest[length:]
	}
	return false
}
