package mq

import (
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
)

// Values of descriptor fields.
const (
	TypeRequest  = 1
	TypeReport   = 4
	TypeDatagram = 8

	NotPersistent     = 0
	Persistent        = 1
	PersistenceAsQDef = 2

	PriorityAsQDef  = -1
	ExpiryUnlimited = -1
	MaxExpiry       = 999_999_999
	ExpiryUnit      = 100 * time.Millisecond

	EncodingBig    = 0x111
	EncodingLittle = 0x222

	FormatString     = "MQSTR"
	FormatRFH2       = "MQHRF2"
	FormatDeadLetter = "MQDEAD"
	FormatExtension  = "MQHMDE"
	FormatCommand    = "MQADMIN"

	FlagSegmentationAllowed = 0x01
	FlagSegment             = 0x02
	FlagLastSegment         = 0x04
	FlagInGroup             = 0x08
	FlagLastInGroup         = 0x10
)

// Descriptor is the MQMD.
type Descriptor struct {
	Version, Report, MsgType, Expiry, Feedback, Encoding, CCSID int32

	Format                [8]byte
	Priority, Persistence int32
	MsgID, CorrelID       ID
	BackoutCount          int32
	ReplyToQ, ReplyToQMgr Name
	Identity              Identity
	Origin                Origin

	// From version 2.
	GroupID                                        ID
	MsgSeqNumber, Offset, MsgFlags, OriginalLength int32
}

// Identity is the context that says whom a message is from.
type Identity struct {
	User            [12]byte
	AccountingToken [32]byte
	ApplData        [32]byte
}

// Origin is the context that says what put a message, and when.
type Origin struct {
	ApplType   int32
	ApplName   [28]byte
	Date, Time [8]byte
	ApplData   [4]byte
}

// NewDescriptor returns MQ's initial values at version 2.
func NewDescriptor() Descriptor {
	d := Descriptor{
		Version: 2, MsgType: TypeDatagram, Expiry: ExpiryUnlimited, Encoding: EncodingBig,
		Priority: PriorityAsQDef, Persistence: PersistenceAsQDef,
		ReplyToQ: NameOf(""), ReplyToQMgr: NameOf(""), MsgSeqNumber: 1, OriginalLength: -1,
	}
	Pad(d.Format[:], "")
	return d
}

// Fields lists the MQMD's layout: 324 bytes, or 364 from version 2.
func (d *Descriptor) Fields(c *field.Codec) {
	c.Tag("MD  ")
	c.Int32(&d.Version, &d.Report, &d.MsgType, &d.Expiry, &d.Feedback, &d.Encoding, &d.CCSID)
	c.Text(d.Format[:])
	c.Int32(&d.Priority, &d.Persistence)
	c.Bytes(d.MsgID[:])
	c.Bytes(d.CorrelID[:])
	c.Int32(&d.BackoutCount)
	c.Text(d.ReplyToQ[:])
	c.Text(d.ReplyToQMgr[:])
	c.Text(d.Identity.User[:])
	c.Bytes(d.Identity.AccountingToken[:])
	c.Text(d.Identity.ApplData[:])
	c.Int32(&d.Origin.ApplType)
	c.Text(d.Origin.ApplName[:])
	c.Text(d.Origin.Date[:])
	c.Text(d.Origin.Time[:])
	c.Text(d.Origin.ApplData[:])
	if d.Version >= 2 {
		c.Bytes(d.GroupID[:])
		c.Int32(&d.MsgSeqNumber, &d.Offset, &d.MsgFlags, &d.OriginalLength)
	} else if !c.Writing() {
		d.MsgSeqNumber, d.OriginalLength = 1, -1
	}
}

// ClearContext blanks the context fields.
func (d *Descriptor) ClearContext() {
	i, o := &d.Identity, &d.Origin
	for _, text := range [][]byte{i.User[:], i.ApplData[:], o.ApplName[:], o.Date[:], o.Time[:], o.ApplData[:]} {
		Pad(text, "")
	}
	i.AccountingToken, o.ApplType = [32]byte{}, 0
}

// Stamp sets the put date and time: UTC, to hundredths of a second.
func (o *Origin) Stamp(now time.Time) {
	now = now.UTC()
	year, month, day := now.Date()
	hour, minute, second := now.Clock()
	putDigits(o.Date[:], year*1e4+int(month)*100+day)
	putDigits(o.Time[:], hour*1e6+minute*1e4+second*100+now.Nanosecond()/1e7)
}

// When returns the put date and time, if they are set.
func (o *Origin) When() (time.Time, bool) {
	t, err := time.Parse("20060102150405.00", string(o.Date[:])+string(o.Time[:6])+"."+string(o.Time[6:]))
	return t, err == nil
}

func putDigits(dst []byte, n int) {
	for i := len(dst) - 1; i >= 0; i, n = i-1, n/10 {
		dst[i] = byte('0' + n%10)
	}
}

const (
	reportKnown         = 0x0FE07FC7
	reportRejectUnknown = 0x101C0000 // MQRO_REJECT_UNSUP_MASK
	flagsRejectUnknown  = 0x00000FFF // MQMF_REJECT_UNSUP_MASK
)

// CheckForPut applies MQ's rules for the descriptor of a message being put.
func (d *Descriptor) CheckForPut() error {
	switch {
	case d.Version < 1 || d.Version > 2:
		return MDError.Because("descriptor version %d is not 1 or 2", d.Version)
	case d.Expiry == 0 || d.Expiry < ExpiryUnlimited || d.Expiry > MaxExpiry:
		return ExpiryError.Because("expiry %d is neither from 1 to %d, nor -1 for none", d.Expiry, MaxExpiry)
	case d.MsgType < 1 || d.MsgType > 999_999_999:
		return MsgTypeError.Because("message type %d is out of range", d.MsgType)
	case d.Feedback < 0 || d.Feedback > 999_999_999:
		return FeedbackError.Because("feedback %d is out of range", d.Feedback)
	case d.Persistence < NotPersistent || d.Persistence > PersistenceAsQDef:
		return PersistenceError.Because("persistence %d is not 0, 1 or 2", d.Persistence)
	case d.Priority < PriorityAsQDef:
		return PriorityError.Because("priority %d is below -1", d.Priority)
	case d.Report&reportRejectUnknown&^reportKnown != 0 || d.Report < 0:
		return ReportOptionsError.Because("report options %#x are unknown", d.Report)
	case d.MsgFlags&flagsRejectUnknown&^(2*FlagLastInGroup-1) != 0:
		return MsgFlagsError.Because("message flags %#x are unknown", d.MsgFlags)
	case (d.MsgType == TypeRequest || d.Report&ReportAny != 0) && d.ReplyToQ.String() == "":
		return MissingReplyToQ.Because("a request, or a message that asks for reports, needs a ReplyToQ")
	}
	return nil
}
