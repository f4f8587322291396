package mq

import (
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
)

// DeadLetterQueue is the local queue that holds messages no target can accept.
const DeadLetterQueue = "ZMQDR.DEAD.LETTER"

// DeadLetterHeaderLength is the size of an MQDLH.
const DeadLetterHeaderLength = 172

const applTypeQMgr = 7

// DeadLetterHeader is the MQDLH that precedes a dead letter's body.
type DeadLetterHeader struct {
	Version         int32
	Reason          Reason
	Queue, QMgr     Name
	Encoding, CCSID int32
	Format          [8]byte
	By              Origin // without its ApplData
}

// Fields lists the MQDLH's layout.
func (h *DeadLetterHeader) Fields(c *field.Codec) {
	c.Tag("DLH ")
	c.Int32(&h.Version, (*int32)(&h.Reason))
	c.Text(h.Queue[:])
	c.Text(h.QMgr[:])
	c.Int32(&h.Encoding, &h.CCSID)
	c.Text(h.Format[:])
	c.Int32(&h.By.ApplType)
	c.Text(h.By.ApplName[:])
	c.Text(h.By.Date[:])
	c.Text(h.By.Time[:])
}

// Bury turns d into a dead letter's descriptor and returns the header to put before the body.
func (d *Descriptor) Bury(reason Reason, queue, qmgr string, now time.Time) []byte {
	h := DeadLetterHeader{
		Version: 1, Reason: reason, Queue: NameOf(queue), QMgr: NameOf(qmgr),
		Encoding: d.Encoding, CCSID: d.CCSID, Format: d.Format, By: Origin{ApplType: applTypeQMgr},
	}
	Pad(h.By.ApplName[:], "zmqdr")
	h.By.Stamp(now)
	d.Encoding, d.CCSID = EncodingBig, CCSIDLatin1
	Pad(d.Format[:], FormatDeadLetter)
	return field.Append(nil, d.BodyFormat(), &h)
}

// Unbury reads the header at the start of a dead letter's body and undoes Bury.
func (d *Descriptor) Unbury(body []byte) (h DeadLetterHeader, ok bool) {
	if Trim(d.Format[:]) != FormatDeadLetter {
		return h, false
	}
	if _, err := field.Decode(body, d.BodyFormat(), &h); err != nil {
		return h, false
	}
	d.Encoding, d.CCSID, d.Format = h.Encoding, h.CCSID, h.Format
	return h, true
}

// BodyFormat is how a header at the start of the body is written.
func (d *Descriptor) BodyFormat() field.Format {
	ccsid := d.CCSID
	if ccsid == 1140 { // which differs from 37 only in the euro sign
		ccsid = 37
	}
	return field.Format{BigEndian: d.Encoding&0xF != 2, Charset: EBCDIC(ccsid)}
}
