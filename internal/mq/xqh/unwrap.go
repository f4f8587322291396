// Package xqh reads and writes a message as it lies on a transmission queue: an MQXQH with the
// address and the application's descriptor, then any MQDH and MQMDE, and then the application's data.
package xqh

import (
	"bytes"
	"cmp"
	"fmt"
	"io"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// maxHeaders bounds the start of a message that is held in memory. It has room for a
// distribution list of over 20,000 queues.
const maxHeaders = 4 << 20

// Message is what an application put, and where to.
type Message struct {
	Descriptor   mq.Descriptor
	Body         io.Reader
	Size         int
	Destinations []Destination // several for a distribution list, which all share Body
}

// Destination is one queue that a message is for, and the descriptor that it has there.
type Destination struct {
	Queue, QMgr string
	Descriptor  mq.Descriptor
}

// Unwrap rebuilds the message that an application put, as a channel would. It is given what a get
// from the transmission queue returned, and reads only the headers.
//
// If the headers are not valid, it returns the message as it came, whole and with no destinations,
// and an error that holds the dead letter's reason. The message is nil only if reading failed.
func Unwrap(outer *mq.Descriptor, body io.Reader, size int) (*Message, error) {
	u := unwrapper{body: body, size: size}
	destinations, err := u.unwrap(outer)
	if u.readErr != nil {
		return nil, u.readErr
	}
	if err != nil {
		return &Message{Descriptor: *outer, Body: io.MultiReader(bytes.NewReader(u.start), body), Size: size}, err
	}
	rest := io.MultiReader(bytes.NewReader(append(u.kept, u.start[u.offset:]...)), body)
	return &Message{Descriptor: u.descriptor, Body: rest, Size: size - u.offset + len(u.kept), Destinations: destinations}, nil
}

// unwrapper walks a message's chain of headers.
type unwrapper struct {
	body    io.Reader
	size    int
	start   []byte // all that has been read from body, unchanged
	readErr error

	offset int           // of the next header
	next   mq.Descriptor // its Format, Encoding and CCSID describe what lies at offset

	descriptor mq.Descriptor // the application's
	list       []byte        // the MQDH with its records, if there is one
	listFormat field.Format

	kept       []byte // the MQRFH2s that have been passed, which stay in the body
	last       link   // of the last of those
	lastAt     int
	lastFormat field.Format
}

func (u *unwrapper) unwrap(outer *mq.Descriptor) ([]Destination, error) {
	h, native, err := u.readHeader(outer)
	if err != nil {
		return nil, mq.NotForTransmission.Because("the message does not start with an MQXQH: %w", err)
	}
	u.descriptor = rebuild(h.descriptor, outer)
	u.offset, u.next = headerLength, u.descriptor
	for more := true; more; {
		switch mq.Trim(u.next.Format[:]) {
		case mq.FormatRFH2:
			more, err = u.passProperties()
		case mq.FormatExtension:
			more, err = u.foldExtension(native)
		case formatList:
			more, err = true, u.takeList()
		default:
			more = false
		}
		if err != nil {
			return nil, err
		}
	}
	queue := h.to.queue.String()
	switch {
	case u.list == nil && queue == "":
		return nil, mq.NotForTransmission.Because("the MQXQH names no queue")
	case u.list == nil:
		return []Destination{{queue, h.to.qmgr.String(), u.descriptor}}, nil
	case queue != "":
		// IBM's documents say that the name is blank for a list. So this one may be an application's
		// data, which must not choose where it goes.
		return nil, mq.DHError.Because("the message has an MQDH, though its MQXQH names the queue %q", queue)
	}
	return split(u.list, u.listFormat, u.descriptor)
}

// readHeader also returns how the queue manager writes its headers.
func (u *unwrapper) readHeader(outer *mq.Descriptor) (h header, native field.Format, err error) {
	if format := mq.Trim(outer.Format[:]); format != Format {
		return h, native, fmt.Errorf("its format is %q, not %s", format, Format)
	}
	b, err := u.peek(headerLength)
	if err != nil {
		return h, native, err
	}
	native = legible(*outer, b).BodyFormat()
	_, err = field.Decode(b, native, &h)
	return h, native, err
}

// rebuild completes the embedded descriptor from the outer one.
func rebuild(d mq.Descriptor, outer *mq.Descriptor) mq.Descriptor {
	d.Version, d.BackoutCount = 2, 0
	if d.CCSID <= 0 {
		d.CCSID = outer.CCSID
	}
	if d.Priority == mq.PriorityAsQDef {
		d.Priority = outer.Priority
	}
	if d.Persistence == mq.PersistenceAsQDef {
		d.Persistence = outer.Persistence
	}
	if d.Expiry == mq.ExpiryUnlimited || outer.Expiry != mq.ExpiryUnlimited && outer.Expiry < d.Expiry {
		d.Expiry = outer.Expiry
	}
	// A get can lower it to 0, which no put accepts. With the least that one does, the message
	// expires here, and any report of that is made.
	d.Expiry = cmp.Or(d.Expiry, 1)
	return d
}

// legible returns d with a CCSID in which the header that it describes can be read. For an EBCDIC
// page that we lack it takes 500, since the Latin pages all spell MQ's names alike.
func legible(d mq.Descriptor, header []byte) *mq.Descriptor {
	const ebcdicA = 0xC1
	if header[0] >= ebcdicA && d.BodyFormat().Charset == nil {
		d.CCSID = 500
	}
	return &d
}

// peek returns the n bytes at the offset.
func (u *unwrapper) peek(n int) ([]byte, error) {
	if n > u.size-u.offset {
		return nil, fmt.Errorf("it needs %d bytes, and %d are left", n, u.size-u.offset)
	}
	if n > maxHeaders-u.offset {
		return nil, fmt.Errorf("the headers take more than %d bytes", maxHeaders)
	}
	if have, end := len(u.start), u.offset+n; have < end {
		u.start = append(u.start, make([]byte, end-have)...)
		_, u.readErr = io.ReadFull(u.body, u.start[have:])
	}
	return u.start[u.offset : u.offset+n], u.readErr
}

// peekLink reads the start of the next header, and returns how that header is written.
func (u *unwrapper) peekLink(tag string) (l link, f field.Format, err error) {
	b, err := u.peek(linkLength)
	if err != nil {
		return l, f, err
	}
	f = legible(u.next, b).BodyFormat()
	_, err = field.Decode(b, f, &l)
	if string(l.tag[:]) != tag || l.length < linkLength {
		return l, f, fmt.Errorf("it starts with %q and gives its length as %d", l.tag, l.length)
	}
	return l, f, err
}

// passProperties keeps an MQRFH2, and reports whether a header that matters may follow. The last
// one is not read, so it can be of any size. One that is not valid is for the reader to judge.
func (u *unwrapper) passProperties() (more bool, err error) {
	l, f, invalid := u.peekLink("RFH ")
	following := mq.Trim(l.format[:])
	more = invalid == nil && (following == mq.FormatRFH2 || following == mq.FormatExtension || following == formatList)
	if !more {
		return false, nil
	}
	b, err := u.peek(int(l.length))
	if err != nil {
		return false, mq.RFHError.Because("an MQRFH2 cannot be passed: %w", err)
	}
	u.last, u.lastAt, u.lastFormat = l, len(u.kept), f
	u.kept = append(u.kept, b...)
	u.offset += len(b)
	l.follow(&u.next)
	return true, nil
}

// foldExtension moves an MQMDE's fields into the descriptor, and reports whether it did. As in MQ,
// one is plain data if it is not written as the queue manager writes, or if it is a second one.
func (u *unwrapper) foldExtension(native field.Format) (folded bool, err error) {
	d := u.descriptor
	d.Format, d.Encoding, d.CCSID = u.next.Format, u.next.Encoding, u.next.CCSID
	if !d.HasExtension() || d.BodyFormat().BigEndian != native.BigEndian {
		return false, nil
	}
	b, err := u.peek(mq.ExtensionLength)
	if err != nil {
		return false, mq.MDEError.Because("the MQMDE is cut short: %w", err)
	}
	extended := legible(d, b)
	if extended.BodyFormat() != native {
		return false, nil
	}
	l, _, err := u.peekLink("MDE ")
	if err != nil {
		return false, mq.MDEError.Because("the MQMDE is not valid: %w", err)
	}
	if err := extended.Extend(b); err != nil {
		return false, err
	}
	extended.Format, extended.Encoding, extended.CCSID = u.descriptor.Format, u.descriptor.Encoding, u.descriptor.CCSID
	u.descriptor = *extended
	u.remove(l)
	return true, nil
}

// takeList sets an MQDH aside until the descriptor is complete.
func (u *unwrapper) takeList() error {
	if u.list != nil {
		return mq.DHError.Because("the message has two MQDHs")
	}
	l, f, err := u.peekLink("DH  ")
	if err == nil {
		u.list, err = u.peek(int(l.length))
	}
	if err != nil {
		return mq.DHError.Because("the MQDH is not valid: %w", err)
	}
	u.listFormat = f
	u.remove(l)
	return nil
}

// remove drops the next header. Whatever described it now describes what follows it.
func (u *unwrapper) remove(l link) {
	u.offset += int(l.length)
	l.follow(&u.next)
	if u.kept == nil {
		l.follow(&u.descriptor)
		return
	}
	u.last.encoding, u.last.ccsid, u.last.format = u.next.Encoding, u.next.CCSID, u.next.Format
	copy(u.kept[u.lastAt:], field.Append(nil, u.lastFormat, &u.last))
}

// split returns the destinations in an MQDH, each with its own version of d.
func split(b []byte, f field.Format, d mq.Descriptor) ([]Destination, error) {
	var l list
	_, err := field.Decode(b, f, &l)
	inside := func(offset int32) bool { return offset >= listLength && int(offset) < len(b) }
	hasRecords := l.recordFields != 0 && l.recordsAt != 0
	switch {
	case err != nil, l.version != 1, l.recordFields&^hasAll != 0:
		return nil, mq.DHError.Because("the MQDH is not a whole one of version 1")
	case l.count < 1, int(l.count) > len(b)/addressLength, !inside(l.addressesAt), hasRecords && !inside(l.recordsAt):
		return nil, mq.DHError.Because("the MQDH's %d destinations do not lie within its %d bytes", l.count, len(b))
	case !hasRecords:
		l.recordFields, l.recordsAt = 0, 0
	}
	addresses, records := field.Reader(b[l.addressesAt:], f), field.Reader(b[l.recordsAt:], f)
	destinations := make([]Destination, l.count)
	for i := range destinations {
		var to address
		to.Fields(addresses)
		destinations[i] = Destination{to.queue.String(), to.qmgr.String(), d}
		if l.flags&listNewMsgIDs != 0 {
			destinations[i].Descriptor.MsgID = mq.RandomID()
		}
		recordFields(records, l.recordFields, &destinations[i].Descriptor)
		if err := cmp.Or(addresses.Err(), records.Err(), mq.CheckName(destinations[i].Queue, mq.NameLength)); err != nil {
			return nil, mq.DHError.Because("destination %d of the MQDH: %w", i+1, err)
		}
	}
	return destinations, nil
}
