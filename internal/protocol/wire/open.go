package wire

import (
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// Object is the MQOD.
type Object struct {
	Version, Type           int32
	Name, QMgr, DynamicName mq.Name
	AlternateUser           [12]byte

	Records, Known         int32 // from version 2
	unknown, invalid       int32
	objectsAt, responsesAt int32
	pointers               [2]int32

	securityID                  [40]byte // from version 3
	ResolvedQueue, ResolvedQMgr mq.Name

	strings      [3][5]int32 // from version 4: object, selection and resolved string
	ResolvedType int32
}

// NewObject returns the descriptor that IBM's client sends.
func NewObject(objectType int32, name, qmgr string) Object {
	o := Object{Version: 1, Type: objectType, Name: mq.NameOf(name), QMgr: mq.NameOf(qmgr), DynamicName: mq.NameOf("AMQ.*")}
	mq.Pad(o.AlternateUser[:], "")
	return o
}

// HasSelector reports whether the open carries a message selector.
func (o *Object) HasSelector() bool { return o.strings[1][3] != 0 }

func (o *Object) length() int { return [...]int{168, 200, 336, 400}[min(max(o.Version, 1), 4)-1] }

// tailLength is how much follows the MQOD and belongs to it: its strings, and a distribution list's records.
func (o *Object) tailLength() int {
	end := o.length()
	reach := func(offset, size int) {
		if offset > 0 && size > 0 {
			end = max(end, offset+size)
		}
	}
	for _, s := range o.strings {
		reach(int(s[1]), int(s[3])) // its offset and length; room for an answer is not sent
	}
	reach(int(o.objectsAt), int(o.Records)*objectRecord)
	reach(int(o.responsesAt), int(o.Records)*responseRecord)
	return (end - o.length() + 3) &^ 3
}

// Fields lists the MQOD's layout: 168, 200, 336 or 400 bytes.
func (o *Object) Fields(c *field.Codec) {
	c.Tag("OD  ")
	c.Int32(&o.Version, &o.Type)
	c.Text(o.Name[:])
	c.Text(o.QMgr[:])
	c.Text(o.DynamicName[:])
	c.Text(o.AlternateUser[:])
	if o.Version >= 2 {
		c.Int32(&o.Records, &o.Known, &o.unknown, &o.invalid, &o.objectsAt, &o.responsesAt)
		ints(c, o.pointers[:])
	}
	if o.Version >= 3 {
		c.Bytes(o.securityID[:])
		c.Text(o.ResolvedQueue[:])
		c.Text(o.ResolvedQMgr[:])
	}
	if o.Version >= 4 {
		for i := range o.strings {
			ints(c, o.strings[i][:])
		}
		c.Int32(&o.ResolvedType)
	}
}

func ints(c *field.Codec, values []int32) {
	for i := range values {
		c.Int32(&values[i])
	}
}

// Defaults is what an open's reply tells the client about the queue. -1 is "not known".
type Defaults struct{ Persistence, PutResponse, ReadAhead, PropertyControl int32 }

// Fields lists the four values.
func (d *Defaults) Fields(c *field.Codec) {
	c.Int32(&d.Persistence, &d.PutResponse, &d.ReadAhead, &d.PropertyControl)
}

// Protection is where an open's reply holds the queue's message security policy.
type Protection struct {
	ErrorQueue     mq.Name
	Offset, Length int32 // in a request, Length is the room for it
}

// PolicyRoom is what IBM's client allows for a policy.
const PolicyRoom = 10240

// Open is MQOPEN's body.
type Open struct {
	Object  Object
	Tail    []byte // the MQOD's strings or records
	Options int32

	HasFOPA         bool
	Version, Length int32
	Defaults        Defaults
	Protection      Protection // from version 2
	Rest            Raw
}

// NewOpen returns the request that IBM's client makes.
func NewOpen(object Object, options int32) *Open {
	return &Open{
		Object: object, Options: options, HasFOPA: true, Version: 2, Length: 84,
		Defaults: Defaults{Persistence: -1, PutResponse: -1}, Protection: Protection{ErrorQueue: mq.NameOf(""), Length: PolicyRoom},
	}
}

// Answer turns the request into a reply that holds no security policy.
func (o *Open) Answer(defaults Defaults) {
	o.Defaults = defaults
	o.Protection.Offset, o.Protection.Length = o.Length, 0
}

// Fields lists the MQOD, the options and the FOPA.
func (o *Open) Fields(c *field.Codec) {
	o.Object.Fields(c)
	c.Slice(&o.Tail, o.Object.tailLength())
	c.Int32(&o.Options)
	if c.OptionalTag(&o.HasFOPA, "FOPA") {
		c.Int32(&o.Version, &o.Length)
		o.Defaults.Fields(c)
		if o.Version >= 2 {
			c.Text(o.Protection.ErrorQueue[:])
			c.Int32(&o.Protection.Offset, &o.Protection.Length)
		}
	}
	o.Rest.Fields(c)
}

// Selector returns the message selector of the object that is at a place in the segment, and its
// CCSID, which is 0 for the connection's.
func (s *Segment) Selector(o *Object, at Place) (text []byte, ccsid int32) {
	from, length := int(at)+int(o.strings[1][1]), int(o.strings[1][3])
	if from <= int(at) || length < 0 || from+length > len(s.Body) {
		return nil, 0
	}
	return s.Body[from : from+length], max(o.strings[1][4], 0)
}
