package wire

import (
	"errors"
	"fmt"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// This file finds single structures in a call's first segment, so that the relay can read
// or change one and leave every other byte as it came. Offsets count from the start of the body.

const (
	handleAt       = 12               // in the API header
	spiSharedAt    = CallLength + 12  // after the verb, its version and the room
	spiOwnAt       = spiSharedAt + 12 // where the shared block is empty
	spiContentAt   = spiOwnAt + blockHeader
	objectRecord   = 2 * mq.NameLength // MQOR
	responseRecord = 8                 // MQRR
)

// Int is a record of one integer.
type Int int32

// Fields lists the integer.
func (i *Int) Fields(c *field.Codec) { c.Int32((*int32)(i)) }

// Place is where a record lies in a segment's body.
type Place int

// The places of a call's object handle, and of what an SPI open, subscription or interruption holds.
const (
	HandlePlace     Place = handleAt
	SPIContentPlace Place = spiContentAt
)

// ReadAt fills r from its place.
func (s *Segment) ReadAt(at Place, r field.Record) error {
	if at < 0 || int(at) > len(s.Body) {
		return fmt.Errorf("%s segment: it ends before offset %d", s.Type, at)
	}
	_, err := field.Decode(s.Body[at:], s.Format(), r)
	return err
}

// WriteAt replaces a record of the same length, in place.
func (s *Segment) WriteAt(at Place, r field.Record) {
	copy(s.Body[at:], field.Append(nil, s.Format(), r))
}

// IntAt returns an integer, or 0 past the end.
func (s *Segment) IntAt(at Place) int32 {
	var value int32
	if at >= 0 && int(at) <= len(s.Body) {
		field.Reader(s.Body[at:], s.Format()).Int32(&value)
	}
	return value
}

// SetIntAt replaces an integer, if the body reaches that far.
func (s *Segment) SetIntAt(at Place, value int32) {
	if int(at)+4 <= len(s.Body) {
		s.WriteAt(at, (*Int)(&value))
	}
}

// Verb returns the verb of an SPI call or reply, or else 0.
func (s *Segment) Verb() int32 {
	if s.Type != TypeSPI && s.Type != TypeSPI.Reply() {
		return 0
	}
	return s.IntAt(CallLength)
}

// Object returns the MQOD of an MQOPEN, an MQPUT1 or an SPI open, or of its reply.
func (s *Segment) Object() (o Object, at Place, err error) {
	at = CallLength
	if s.Verb() == VerbOpen {
		const lpoo1, lpoo2 = 32, 88
		at = spiContentAt + lpoo2
		if s.IntAt(spiContentAt+4) < 2 {
			at = spiContentAt + lpoo1
		}
	}
	return o, at, s.ReadAt(at, &o)
}

// Listed returns the queues of the distribution list that the MQOD at a place has, each with its
// queue manager.
func (s *Segment) Listed(o *Object, at Place) (names [][2]mq.Name, err error) {
	if start := int(at) + int(o.objectsAt); o.objectsAt > 0 && start <= len(s.Body) {
		c := field.Reader(s.Body[start:], s.Format())
		field.Repeat(c, &names, int(o.Records), objectRecord, func(n *[2]mq.Name) { c.Text(n[0][:]); c.Text(n[1][:]) })
		return names, c.Err()
	}
	return nil, errors.New("the distribution list's records are not in the call")
}

// IsPut reports whether the call carries a message.
func (s *Segment) IsPut() bool {
	return s.Type == TypePut || s.Type == TypePut1 || s.Type == TypeSPI && s.Verb() == VerbPut
}

// Put returns the MQMD and MQPMO of a call that [Segment.IsPut]. An SPI put's Length means nothing.
func (s *Segment) Put() (p Put, at Place, err error) {
	at = CallLength
	switch s.Type {
	case TypeSPI:
		at = spiOwnAt // they are inside its shared block
	case TypePut1:
		o, _, err := s.Object()
		if err != nil {
			return p, at, err
		}
		at += Place(o.length() + o.tailLength())
	}
	return p, at, s.ReadAt(at, &p)
}

// Subscribes reports whether the segment is an MQSUB, IBM's private form of it, or the reply to either.
func (s *Segment) Subscribes() bool {
	return s.Type == TypeSubscribe || s.Type == TypeSubscribe.Reply() || s.Verb() == VerbSubscribe
}

// Subscription returns the places of the subscription's handle and of the MQSD's options. The
// second is 0 if they cannot be found. The handle to get from is in the API header.
func (s *Segment) Subscription() (handle, options Place) {
	const lsdLength = 196
	handle, descriptor := Place(CallLength), Place(CallLength+8)
	if s.Verb() == VerbSubscribe {
		handle, descriptor = spiContentAt, spiContentAt+4+lsdLength
	}
	if s.ReadAt(descriptor, tag("SD  ")) != nil {
		return handle, 0
	}
	return handle, descriptor + 8
}

type tag string

func (t tag) Fields(c *field.Codec) { c.Tag(string(t)) }

// Echo returns the body, after its API header, of a reply that tells the caller nothing new.
func (s *Segment) Echo() field.Record {
	body := Raw(append([]byte{}, s.Body[CallLength:s.DataStart()]...))
	var get Get
	var inquiry Inquire
	switch verb := s.Verb(); {
	case s.Type == TypeGet && s.ReadAt(CallLength, &get) == nil:
		get.Length = 0
		return &get
	case s.Type == TypeInquire && s.ReadAt(CallLength, &inquiry) == nil:
		return &Inquire{Selectors: inquiry.Selectors}
	case s.Type == TypeClose:
		return nil
	case (verb == VerbOpen || verb == VerbSubscribe) && len(s.Body) >= spiContentAt:
		body[spiOwnAt-CallLength+3] = 'O'
	}
	return &body
}

// Opened returns the body of the reply to an open or a subscription that has been put off.
func (s *Segment) Opened(subscription int32) field.Record {
	reply := Segment{Header: s.Header, Body: append([]byte{}, s.Body...)}
	var open Open
	var private SPIOpen
	switch {
	case s.Subscribes():
		at, _ := s.Subscription()
		reply.SetIntAt(at, subscription)
	case s.Type == TypeOpen && s.ReadAt(CallLength, &open) == nil:
		open.Answer(open.Defaults)
		return &open
	case s.ReadAt(spiContentAt, &private) == nil:
		private.Answer(private.Defaults)
		reply.WriteAt(spiContentAt, &private)
	}
	return reply.Echo()
}

// PrivateOpen returns the content of an SPI open. It fails unless that lies where [Segment.Object]
// looks, so that the object which is checked is the one which is opened.
func (s *Segment) PrivateOpen() (*SPIOpen, error) {
	var spi SPI
	open := &SPIOpen{}
	if err := s.ReadAt(CallLength, &spi); err != nil || len(spi.Shared.Content) > 0 {
		return nil, errors.Join(err, errors.New("the open's blocks are not as IBM's client writes them"))
	}
	_, err := field.Decode(spi.Own.Content, s.Format(), open)
	return open, err
}
