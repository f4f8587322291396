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

	Records, Known int32 // from version 2
	distribution   [6]int32

	securityID                  [40]byte // from version 3
	ResolvedQueue, ResolvedQMgr mq.Name

	strings      [3][5]int32 // from version 4: object, selection and resolved string
	resolvedType int32
}

// NewObject returns the descriptor that IBM's client sends.
func NewObject(objectType int32, name, qmgr string) Object {
	o := Object{Version: 1, Type: objectType, Name: mq.NameOf(name), QMgr: mq.NameOf(qmgr), DynamicName: mq.NameOf("AMQ.*")}
	mq.Pad(o.AlternateUser[:], "")
	return o
}

// HasSelector reports whether the open carries a message selector.
func (o *Object) HasSelector() bool { return o.strings[1][3] != 0 }

// Fields lists the MQOD's layout: 168, 200, 336 or 400 bytes.
func (o *Object) Fields(c *field.Codec) {
	c.Tag("OD  ")
	c.Int32(&o.Version, &o.Type)
	c.Text(o.Name[:])
	c.Text(o.QMgr[:])
	c.Text(o.DynamicName[:])
	c.Text(o.AlternateUser[:])
	if o.Version >= 2 {
		c.Int32(&o.Records, &o.Known)
		ints(c, o.distribution[:])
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
		c.Int32(&o.resolvedType)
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

// Fields lists the MQOD, the options and the FOPA.
func (o *Open) Fields(c *field.Codec) {
	o.Object.Fields(c)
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
