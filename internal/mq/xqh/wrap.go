package xqh

import (
	"slices"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// Source is a queue manager, as far as that decides how its headers are written.
type Source struct{ Encoding, CCSID int32 }

// The usual sources.
var (
	Linux = Source{mq.EncodingLittle, mq.CCSIDUTF8}
	ZOS   = Source{0x311, 500}
)

// Wrap returns the message that the source would put on a transmission queue, for one destination
// or more. Group fields make an MQMDE. Several destinations make an MQDH, which has MQPMRs if the
// destinations have descriptors.
func (s Source) Wrap(d mq.Descriptor, body []byte, to ...Destination) (outer mq.Descriptor, data []byte) {
	const reportsOfTheTarget = 0x3FF00 // COA, COD and the bits beside them
	plain := mq.NewDescriptor()
	outer = d
	outer.Encoding, outer.CCSID = s.Encoding, s.CCSID
	outer.MsgID, outer.CorrelID = mq.RandomID(), d.MsgID
	outer.Report &^= reportsOfTheTarget
	outer.GroupID, outer.MsgSeqNumber, outer.Offset = plain.GroupID, plain.MsgSeqNumber, plain.Offset
	outer.MsgFlags, outer.OriginalLength = plain.MsgFlags, plain.OriginalLength
	mq.Pad(outer.Format[:], Format)
	mq.Pad(outer.Origin.ApplName[:], "queue manager")

	f := outer.BodyFormat()
	extension, list := field.Writer(nil, f), field.Writer(nil, f)
	if d.Version >= 2 && (d.MsgFlags != 0 || d.GroupID != mq.ID{}) {
		var flags int32
		l := s.prepend(&d, mq.FormatExtension, "MDE ", 2)
		l.length = mq.ExtensionLength
		l.Fields(extension)
		extension.Int32(&flags)
		extension.Bytes(d.GroupID[:])
		extension.Int32(&d.MsgSeqNumber, &d.Offset, &d.MsgFlags, &d.OriginalLength)
	}
	first := to[0]
	if len(to) > 1 {
		writeList(list, s.prepend(&d, formatList, "DH  ", 1), to)
		first = Destination{}
	}
	d.Version = 1
	h := header{1, address{mq.NameOf(first.Queue), mq.NameOf(first.QMgr)}, d}
	return outer, slices.Concat(field.Append(nil, f, &h), list.Output(), extension.Output(), body)
}

// prepend changes d to describe a new header, whose link describes what d did.
func (s Source) prepend(d *mq.Descriptor, format, tag string, version int32) link {
	l := link{tag: [4]byte([]byte(tag)), version: version, encoding: d.Encoding, ccsid: d.CCSID, format: d.Format}
	d.Encoding, d.CCSID = s.Encoding, s.CCSID
	mq.Pad(d.Format[:], format)
	return l
}

func writeList(c *field.Codec, start link, to []Destination) {
	l := list{link: start, count: int32(len(to)), addressesAt: listLength}
	if to[0].Descriptor.Version != 0 {
		l.recordFields, l.recordsAt = hasAll, listLength+l.count*addressLength
	}
	records := field.Writer(nil, c.Format)
	for _, destination := range to {
		(&address{mq.NameOf(destination.Queue), mq.NameOf(destination.QMgr)}).Fields(records)
	}
	for _, destination := range to {
		recordFields(records, l.recordFields, &destination.Descriptor)
	}
	l.length = int32(listLength + len(records.Output()))
	l.Fields(c)
	c.Bytes(records.Output())
}
