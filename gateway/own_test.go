package gateway_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/rfh2"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/stage"
)

func TestALockedMessageIsOneHandlesAlone(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", withOther)
		n.Put("OTHER", "a", "b", "c")
		c, other := n.Call(), n.Call()
		h, theirs := c.Open("OTHER", inAndOut), other.Open("OTHER", inAndOut)
		first := func() stage.Got { return other.Get(theirs, mq.GetBrowseFirst) }
		s.Equal("locked", each(c.Get(h, mq.GetBrowseFirst|mq.GetLock), first(), c.Get(h, mq.GetBrowseNext|mq.GetLock), first()), []any{"a", "b", "b", "a"})
		s.Equal("taken under the cursor", each(c.Get(h, mq.GetUnderCursor|inUnit), c.Commit(), n.Bodies("OTHER")), []any{"b", mq.OK, []string{"a", "c"}})
		c.Get(h, mq.GetBrowseFirst|mq.GetLock)
		unlock := &wire.Get{Descriptor: mq.NewDescriptor(), Options: wire.GetOptions{Version: 1, Options: mq.GetUnlock}}
		s.Equal("unlocked, twice", each(c.Do(wire.TypeGet, h, unlock, "").Reason, c.Do(wire.TypeGet, h, unlock, "").Reason, first()), []any{mq.OK, mq.NoMsgLocked, "a"})
		c.Get(h, mq.GetBrowseFirst|mq.GetLock)
		s.Equal("with no browse, and after a close", each(c.Get(h, mq.GetLock), c.Close(h), first().Descriptor.BackoutCount, first()),
			[]any{mq.OptionsError, mq.OK, int32(0), "a"})
	})
}

func TestAGetConvertsOrWarns(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		c := s.Start("GW", withOther).Call()
		h := c.Open("OTHER", inAndOut)
		properties := func(ccsid int32, format field.Format) string {
			header := rfh2.Header{Version: 2, Encoding: mq.EncodingBig, CCSID: ccsid, FolderCCSID: mq.CCSIDUTF8, Folders: [][]byte{[]byte("<usr><a>1</a></usr> ")}}
			mq.Pad(header.Format[:], mq.FormatString)
			return string(field.Append(nil, format, &header))
		}
		ascii, ebcdic := properties(1208, field.Format{BigEndian: true}), properties(500, field.Format{BigEndian: true, Charset: mq.EBCDIC(500)})
		for _, each := range []struct {
			format, body     string
			from, to, option int32
			want             any
			wantCCSID        int32
		}{
			{"MQSTR", "é[", 1208, 819, mq.GetConvert, "\xe9[", 819},
			{"MQSTR", "\xe9[", 819, 500, mq.GetConvert, "\x51\x4a", 500},
			{"MQSTR", "\x51\xba", 37, 1200, mq.GetConvert, "\x00\xe9\x00[", 1200},
			{"MQSTR", "\x20\xac", 1200, 1252, mq.GetConvert, "\x80", 1252},
			{"MQSTR", strings.Repeat("\xe9", 2<<20), 819, 1208, mq.GetConvert, strings.Repeat("é", 2<<20), 1208},
			{"MQSTR", "\xff\xfe\xe9\x00", 1200, 819, mq.GetConvert, "\xe9", 819},
			{"MQSTR", "\xfe\xff\x00\xe9", 1200, 37, mq.GetConvert, "\x51", 37},
			{"MQSTR", "\uFEFFé", 1208, 37, mq.GetConvert, "\x51", 37},
			{"MQSTR", "\xc1\x15\x25", 1047, 1208, mq.GetConvert, "A\n\n", 1208},
			{"MQSTR", "\xc1\x15", 1140, 819, mq.GetConvert, "A\n", 819},
			{"MQSTR", "\xc1\x15", 37, 500, mq.GetConvert, "\xc1\x15", 500},
			{"MQSTR", "€", 1208, 819, mq.GetConvert, warned{"€", mq.NotConverted}, 1208},
			{"MQSTR", "\xff", 1208, 819, mq.GetConvert, warned{"\xff", mq.NotConverted}, 1208},
			{"MQSTR", "a", 930, 819, mq.GetConvert, warned{"a", mq.SourceCCSIDError}, 930},
			{"MQSTR", "a", 819, 930, mq.GetConvert, warned{"a", mq.TargetCCSIDError}, 819},
			{"", "a", 819, 1208, mq.GetConvert, warned{"a", mq.FormatError}, 819},
			{"", "a", 819, 819, mq.GetConvert, "a", 819},
			{"MQHRF2", ascii + "é", 1208, 500, mq.GetConvert, ebcdic + "\x51", 500},
			{"MQHRF2", ascii + "é", 819, 0, mq.GetNoProperties, "é", 1208},
			{"MQHRF2", ascii + "é", 1208, 819, mq.GetNoProperties | mq.GetConvert, "\xe9", 819},
			{"MQHRF2", "not one", 1208, 819, mq.GetConvert, warned{"not one", mq.FormatError}, 1208},
		} {
			c.Put(h, 0, each.body, func(d *mq.Descriptor) { d.CCSID = each.from; mq.Pad(d.Format[:], each.format) })
			got := c.Get(h, each.option, func(d *wire.Demand) { d.Selection = wire.Selection{CCSID: each.to, Encoding: mq.EncodingBig} })
			s.Equal(fmt.Sprintf("%s from %d to %d", each.format, each.from, each.to), []any{told(got), got.Descriptor.CCSID}, []any{each.want, each.wantCCSID})
		}
	})
}

func TestInquiries(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		c := s.Start("GW", "local_queues: {OTHER: {backout_threshold: 3, backout_queue: POISON}, POISON: }\naliases: {SHORT: {target: OTHER}}\nmodel_queues: {MINE: {max_depth: 1}}").Call()
		inquire := func(handle int32, selectors ...int32) []any { return each(c.Inquire(handle, selectors...)) }
		h, qmgr := c.Open("OTHER", inAndOut), c.Do(wire.TypeOpen, 0, wire.NewOpen(wire.NewObject(mq.ObjectQMgr, "", ""), mq.OpenInquire), "").Handle
		const creationDate, creationTime = 2004, 2005
		s.Equal("backouts", inquire(h, mq.AttrBackoutThreshold, mq.AttrBackoutQueue), []any{mq.OK, []int32{3}, []string{"POISON"}})
		s.Equal("dates and times", inquire(h, creationDate, creationTime, mq.AttrQueueName), []any{mq.SelectorNotForType, []int32{}, []string{"********************OTHER"}})
		s.Equal("no selector", inquire(h, 9999)[0], mq.SelectorError)
		s.Equal("an alias", inquire(c.Open("SHORT", inAndOut), mq.AttrQueueType, mq.AttrBaseQueue), []any{mq.OK, []int32{3}, []string{"OTHER"}})
		s.Equal("the queue manager", inquire(qmgr, mq.AttrMaxHandles, mq.AttrDefaultXmitQ, mq.AttrCommandQueue),
			[]any{mq.OK, []int32{4096}, []string{"SYSTEM.ADMIN.COMMAND.QUEUE"}})
		s.Equal("a model's queue", inquire(c.Open("MINE", inAndOut), mq.AttrMaxDepth), []any{mq.OK, []int32{1}, []string{}})
	})
}

func TestAGroupInAnMQMDEStaysTogether(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", routes("bind: group", ""))
		c := n.Call()
		h, extended := c.Open("RQ", mq.OpenOutput), func(d *mq.Descriptor) { d.Version = 1; mq.Pad(d.Format[:], mq.FormatExtension) }
		for number, flags := range []byte{mq.FlagInGroup, mq.FlagLastInGroup} {
			extension := []byte("MDE \x00\x00\x00\x02\x00\x00\x00\x48\x00\x00\x01\x11\x00\x00\x03\x33MQSTR   " + strings.Repeat("\x00", 44))
			extension[32], extension[59], extension[67] = 'G', byte(number+1), flags
			c.Put(h, 0, fmt.Sprint(string(extension), number), extended)
		}
		s.Equal("routed, and one that is cut short", []any{routed(n), c.Put(h, 0, "MDE ", extended)}, []any{[][]string{{"0", "1"}, nil, nil}, mq.MDEError})
	})
}

func TestALongMessageTakesARouteThatCanCarryIt(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", strings.Replace(routes("bind: put", ""), "channel:", "max_message_size: 4, channel:", 1))
		c := n.Call()
		bound, free := c.Open("RQ", mq.OpenOutput|mq.OpenBindOnOpen), c.Open("RQ", mq.OpenOutput)
		for _, body := range stage.Numbered("long", 4) {
			c.Put(free, 0, body)
		}
		s.Equal("routed, and a bound one", []any{routed(n), c.Put(bound, 0, "long4")}, []any{[][]string{nil, {"long0", "long2"}, {"long1", "long3"}}, mq.MsgTooBigForQ})
	})
}

func expiring(report int32, queue, qmgr string) func(*mq.Descriptor) {
	return func(d *mq.Descriptor) {
		d.Expiry, d.Report, d.MsgID, d.ReplyToQ, d.ReplyToQMgr = 10, report, mq.ID{'M'}, mq.NameOf(queue), mq.NameOf(qmgr)
	}
}

func TestReports(t *testing.T) {
	const withData, withFullData = mq.ReportExpiration * 3, mq.ReportExpiration * 7
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		c, body := e.gateway.Call(), strings.Repeat("x", 200_000)
		h, near := c.Open("RQ", mq.OpenOutput), c.Open("NEAR", inAndOut)
		for _, report := range []int32{0, mq.ReportExpiration, withData, withFullData} {
			c.Put(h, 0, body, expiring(report, "NEAR", ""))
		}
		e.home.Stop()
		c.Put(h, 0, "for home", expiring(withData, "OTHER", ""))
		c.Put(h, 0, "for nowhere", expiring(withData, "NOWHERE", ""))
		c.Put(h, 0, "for a target", expiring(withData, "REPORTS", "T2"))
		s.Pass(time.Minute)
		for _, size := range []int{0, 100, len(body)} {
			got := c.Get(near, 0)
			d := got.Descriptor
			s.Equal("a report", []any{len(got.Body), d.MsgType, d.Feedback, d.CorrelID, int(d.OriginalLength), d.Expiry, d.Report},
				[]any{size, int32(4), int32(258), mq.ID{'M'}, len(body), int32(-1), int32(0)})
		}
		s.Equal("no more, and those that wait", each(c.Get(near, 0), routed(e.gateway), e.gateway.Depth(mq.HomeReportsQueue)),
			[]any{mq.NoMsgAvailable, [][]string{nil, {"for a target"}, nil}, 2})
		e.gateway.Stop()
		e.gateway.Start()
		e.home.Start()
		s.Pass(time.Minute)
		s.Equal("when home is back", []any{e.home.Bodies("OTHER"), e.gateway.Bodies(mq.DeadLetterQueue)}, []any{[]string{"for home"}, []string{"for nowhere"}})
	})
}

func TestADeadLetterIsReported(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		s.Start("T1", "local_queues: {EVENTS: {max_message_size: 2}, SYNC: }")
		n := s.Start("GW", rig.Routes{Addresses: []string{"T1:1414"}, Rest: withOther}.String())
		c := n.Call()
		for _, replyTo := range []string{"OTHER", "NOWHERE"} {
			c.Put(c.Open("RQ", mq.OpenOutput), 0, "too long", func(d *mq.Descriptor) { d.Report, d.ReplyToQ = mq.ReportException, mq.NameOf(replyTo) })
		}
		s.Pass(time.Minute)
		s.Equal("its feedback, and the dead letters", []any{c.Get(c.Open("OTHER", inAndOut), 0).Descriptor.Feedback, n.Depth(mq.DeadLetterQueue)}, []any{int32(2030), 3})
	})
}

func TestArrivalAndDeliveryAreReportedInTheirUnitsOfWork(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", routes("", "local_queues: {OTHER: , REPORTS: }"))
		c, reader, body := n.Call(), n.Call(), strings.Repeat("x", 200_000)
		h, in := c.Open("OTHER", inAndOut), reader.Open("REPORTS", inAndOut)
		asking := func(d *mq.Descriptor) {
			d.Report, d.ReplyToQ, d.MsgID = 7*mq.ReportArrival|3*mq.ReportDelivery, mq.NameOf("REPORTS"), mq.ID{'M'}
		}
		reports := func() (all [][]any) {
			for got := reader.Get(in, 0); got.Note.Code == 0; got = reader.Get(in, 0) {
				all = append(all, []any{got.Descriptor.Feedback, len(got.Body), got.Descriptor.CorrelID == mq.ID{'M'}})
			}
			return all
		}
		c.Put(c.Open("RQ", mq.OpenOutput), 0, body, asking) // which has not arrived
		c.Put(h, inUnit, body, asking)
		c.BackOut()
		c.Put(h, inUnit, body, asking)
		s.Equal("before the commit", reports(), [][]any{})
		c.Commit()
		c.Get(h, mq.GetBrowseFirst)
		c.Get(h, inUnit)
		c.BackOut()
		s.Equal("after a put, a browse and a get that was backed out", reports(), [][]any{{int32(259), 200000, true}})
		c.Get(h, 0)
		s.Equal("after a get", reports(), [][]any{{int32(260), 100, true}})
	})
}

func TestWhatCannotBeHonouredIsRefused(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		c := s.Start("GW", routes("max_message_size: 4", "local_queues: {OTHER: {max_message_size: 4}}")).Call()
		lasting := func(expiry int32) func(*mq.Descriptor) { return func(d *mq.Descriptor) { d.Expiry = expiry } }
		for _, name := range []string{"RQ", "OTHER"} {
			h, allowed := c.Open(name, mq.OpenOutput), flags(mq.FlagSegmentationAllowed)
			s.Equal(name, []mq.Reason{c.Put(h, 0, "fits", allowed), c.Put(h, 0, "too long", allowed), c.Put(h, 0, "", lasting(999_999_999)), c.Put(h, 0, "", lasting(1e9))},
				[]mq.Reason{mq.OK, mq.SegmentsNotSupported, mq.OK, mq.ExpiryError})
		}
	})
}
