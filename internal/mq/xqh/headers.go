package xqh

import (
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// Format is the format of a message that starts with an MQXQH.
const Format = "MQXMIT"

const (
	formatList = "MQHDIST"

	headerLength  = 428 // MQXQH
	linkLength    = 28
	listLength    = 48 // MQDH, without its records
	addressLength = 2 * mq.NameLength

	listNewMsgIDs = 1 // MQDHF_NEW_MSG_IDS
)

// Which fields an MQPMR has (MQPMRF).
const (
	hasMsgID = 1 << iota
	hasCorrelID
	hasGroupID
	hasFeedback
	hasAccountingToken

	hasAll = 2*hasAccountingToken - 1
)

// address is an MQOR, and also the names in an MQXQH.
type address struct{ queue, qmgr mq.Name }

func (a *address) Fields(c *field.Codec) {
	c.Text(a.queue[:])
	c.Text(a.qmgr[:])
}

// header is the MQXQH.
type header struct {
	version    int32
	to         address
	descriptor mq.Descriptor
}

func (h *header) Fields(c *field.Codec) {
	c.Tag("XQH ")
	c.Int32(&h.version)
	if h.version != 1 {
		c.Failf("its version reads as %d, not 1, in the message's encoding", h.version)
	}
	h.to.Fields(c)
	h.descriptor.Fields(c)
	if h.descriptor.Version != 1 {
		c.Failf("its MQMD is of version %d, not 1", h.descriptor.Version)
	}
}

// link is how an MQRFH2, an MQMDE and an MQDH all start. It describes what follows the header.
type link struct {
	tag                              [4]byte
	version, length, encoding, ccsid int32
	format                           [8]byte
}

func (l *link) Fields(c *field.Codec) {
	c.Text(l.tag[:])
	c.Int32(&l.version, &l.length, &l.encoding, &l.ccsid)
	c.Text(l.format[:])
}

// follow changes d, which describes l's header, to describe what comes after that.
func (l *link) follow(d *mq.Descriptor) {
	d.Encoding, d.Format = l.encoding, l.format
	if l.ccsid > 0 { // and not MQCCSI_INHERIT
		d.CCSID = l.ccsid
	}
}

// list is the MQDH. Its MQORs and MQPMRs lie at offsets from its start.
type list struct {
	link
	flags, recordFields, count, addressesAt, recordsAt int32
}

func (l *list) Fields(c *field.Codec) {
	l.link.Fields(c)
	c.Int32(&l.flags, &l.recordFields, &l.count, &l.addressesAt, &l.recordsAt)
}

// recordFields lists an MQPMR, whose fields replace those of one destination's descriptor.
func recordFields(c *field.Codec, present int32, d *mq.Descriptor) {
	if present&hasMsgID != 0 {
		c.Bytes(d.MsgID[:])
	}
	if present&hasCorrelID != 0 {
		c.Bytes(d.CorrelID[:])
	}
	if present&hasGroupID != 0 {
		c.Bytes(d.GroupID[:])
	}
	if present&hasFeedback != 0 {
		c.Int32(&d.Feedback)
	}
	if present&hasAccountingToken != 0 {
		c.Bytes(d.Identity.AccountingToken[:])
	}
}
