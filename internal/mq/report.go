package mq

import "time"

// The feedback of each kind of report. An exception report's is a reason code.
const (
	FeedbackExpiration = 258
	FeedbackArrival    = 259 // COA
	FeedbackDelivery   = 260 // COD
)

// HomeReportsQueue holds the reports that are on their way to the home queue manager.
const HomeReportsQueue = "ZMQDR.HOME.REPORTS"

// Report options (MQRO). Each kind of report has three bits: the report, with data, and with full data.
const (
	ReportArrival    = 0x00000100
	ReportDelivery   = 0x00000800
	ReportExpiration = 0x00200000
	ReportException  = 0x01000000
	ReportAny        = 0x07E03F03 // those, PAN and NAN

	reportPassCorrelID = 0x40
	reportPassMsgID    = 0x80
	reportPassExpiry   = 0x4000
	reportDiscard      = 0x08000000
)

// WantsReport says whether the message asks for the report with this feedback, and for how many
// bytes of its data.
func (d *Descriptor) WantsReport(feedback int32) (data int, wanted bool) {
	kind := int32(ReportException)
	switch feedback {
	case FeedbackExpiration:
		kind = ReportExpiration
	case FeedbackArrival:
		kind = ReportArrival
	case FeedbackDelivery:
		kind = ReportDelivery
	}
	switch {
	case d.Report&(kind<<2) != 0:
		data = MaxMessage
	case d.Report&(kind<<1) != 0:
		data = 100
	}
	return data, d.Report&kind != 0
}

// ReportOn returns the descriptor of a report about d's message, which has size bytes.
func (d *Descriptor) ReportOn(size int, feedback int32, qmgr string, now time.Time) Descriptor {
	r := *d
	r.MsgType, r.Feedback = TypeReport, feedback
	r.Report, r.BackoutCount = 0, 0
	r.Expiry = ExpiryUnlimited
	r.ReplyToQ, r.ReplyToQMgr = NameOf(""), NameOf(qmgr)
	if d.Report&reportPassExpiry != 0 {
		const minute = int32(time.Minute / ExpiryUnit) // what MQ gives a report on a message with no time left
		r.Report, r.Expiry = d.Report&reportDiscard, d.Expiry
		if feedback == FeedbackExpiration {
			r.Expiry = minute
		}
	}
	if d.Report&reportPassCorrelID == 0 {
		r.CorrelID = d.MsgID
	}
	if d.Report&reportPassMsgID == 0 {
		r.MsgID = RandomID()
	}
	if r.OriginalLength < 0 {
		r.OriginalLength = int32(size)
	}
	r.Origin = Origin{ApplType: applTypeQMgr}
	Pad(r.Origin.ApplName[:], qmgr)
	Pad(r.Origin.ApplData[:], "")
	r.Origin.Stamp(now)
	return r
}
