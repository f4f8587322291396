package mq

import "time"

// FeedbackExpiration is the feedback of an expiry report. An exception report's is a reason code.
const FeedbackExpiration = 258

// HomeReportsQueue holds the reports that are on their way to the home queue manager.
const HomeReportsQueue = "ZMQDR.HOME.REPORTS"

// Report options (MQRO). Each kind of report has three bits: the report, with data, and with full data.
const (
	ReportExpiration = 0x00200000
	ReportException  = 0x01000000
	ReportAny        = 0x07E03F03 // those, COA, COD, PAN and NAN

	reportPassCorrelID = 0x40
	reportPassMsgID    = 0x80
	reportPassExpiry   = 0x4000
	reportDiscard      = 0x08000000
)

// WantsReport says whether the message asks for the report with this feedback, and for how many bytes of its data.
func (d *Descriptor) WantsReport(feedback int32) (data int, wanted bool) {
	kind := int32(ReportException)
	if feedback == FeedbackExpiration {
		kind = ReportExpiration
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
	r.Report, r.MsgType, r.Expiry, r.Feedback, r.BackoutCount = 0, TypeReport, ExpiryUnlimited, feedback, 0
	r.ReplyToQ, r.ReplyToQMgr = NameOf(""), NameOf(qmgr)
	if d.Report&reportPassExpiry != 0 {
		const minute = int32(time.Minute / ExpiryUnit) // what MQ gives a report on a message with no time left
		if r.Report, r.Expiry = d.Report&reportDiscard, d.Expiry; feedback == FeedbackExpiration {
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
