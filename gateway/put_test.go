package gateway_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/gateway"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/stage"
)

func TestHowLongAChoiceOfRouteHolds(t *testing.T) {
	for bind, want := range map[string][][]string{
		"open":   {{"a", "b", "c", "d"}, nil, nil},
		"put":    {{"a", "d"}, {"b"}, {"c"}},
		"commit": {{"a", "b"}, {"c"}, {"d"}},
		"group":  {{"a"}, {"b", "c"}, {"d"}},
	} {
		t.Run(bind, func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				n := s.Start("GW", routes("bind: "+bind, ""))
				c := n.Call()
				h := c.Open("RQ", mq.OpenOutput)
				c.Put(h, inUnit, "a")
				c.Put(h, inUnit, "b", inGroup(1, mq.FlagInGroup))
				c.Commit()
				c.Put(h, 0, "c", inGroup(2, mq.FlagLastInGroup))
				c.Put(h, 0, "d")
				s.Equal("routed", routed(n), want)
			})
		})
	}
}

func TestAnOpensBindOptionAndSegmentsOverrideTheFile(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", routes("", ""))
		c := n.Call()
		h := c.Open("RQ", mq.OpenOutput|mq.OpenBindNotFixed)
		c.Put(h, mq.PutLogicalOrder, "a1", flags(mq.FlagSegment))
		c.Put(h, mq.PutLogicalOrder, "a2", flags(mq.FlagLastSegment))
		c.Put(h, 0, "b")
		_ = put1(c, queue("RQ"), 0, "c")
		c.Put(h, mq.PutLogicalOrder|inUnit, "backed out", flags(mq.FlagInGroup))
		s.Equal("a message outside the group", c.Put(h, mq.PutLogicalOrder|inUnit, ""), mq.IncompleteGroup)
		c.BackOut()
		s.Equal("routed", routed(n), [][]string{{"a1", "a2"}, {"b"}, {"c"}})
		c.Put(h, mq.PutLogicalOrder, "half", flags(mq.FlagInGroup))
		s.Equal("the close", c.Close(h), mq.IncompleteGroup)
	})
}

func TestAHandleFollowsASwingARebindAndAReload(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", routes("", ""))
		c := n.Call()
		h := c.Open("RQ", mq.OpenOutput|mq.OpenInquire)
		c.Put(h, 0, "a")
		c.Put(h, inUnit, "b")
		n.Command(command.Request{Command: "swing", Name: "X1", To: "X3"})
		c.Commit()
		_, _, words := c.Inquire(h, mq.AttrXmitQ, mq.AttrRemoteQMgr)
		s.Equal("after the swing", []any{routed(n), words, n.Display().Applications[0].Handles},
			[]any{[][]string{nil, nil, {"a", "b"}}, []string{"X3", "T3"}, []gateway.Handle{{Queue: "RQ", Xmitq: "X3", RemoteQueue: "EVENTS", RemoteQMgr: "T3"}}})
		n.Reload(strings.Replace(routes("", ""), "RQ:", "RENAMED:", 1))
		s.Equal("a bound handle, and a new one", []any{c.Put(h, 0, "c"), c.TryOpen("RQ", mq.OpenOutput).Reason}, []any{mq.OK, mq.UnknownObjectName})
		n.Reload(withOther)
		s.Equal("once its transmission queue has gone too", c.Put(h, 0, "d"), mq.QDeleted)
	})
}

func TestWhatAPutFillsIn(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", routes("", "local_queues: {OTHER: {default_priority: 3}}\nremote_queues: {FIXED: {xmitq: X1, remote_queue: FAR, remote_qmgr: T1}}"))
		c := n.Call()
		h := c.Open("OTHER", inAndOut|mq.OpenSetAll|mq.OpenPassAll)
		c.Put(h, 0, "plain")
		d := c.Get(h, 0).Descriptor
		s.Equal("defaults", []any{d.Priority, d.Persistence, d.CCSID, d.ReplyToQMgr, mq.Trim(d.Origin.ApplName[:]), string(d.MsgID[:6])},
			[]any{int32(3), int32(1), int32(819), mq.Name{0x47, 0x57, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20}, "caller", "AMQ GW"})
		c.Put(h, mq.PutSetAll, "set", func(d *mq.Descriptor) { mq.Pad(d.Identity.User[:], "another"); d.ReplyToQ = mq.NameOf("FIXED") })
		d = c.Get(h, 0).Descriptor
		s.Equal("set, with a remote queue to reply to", []any{mq.Trim(d.Identity.User[:]), d.ReplyToQ, d.ReplyToQMgr},
			[]any{"another", mq.Name{0x46, 0x41, 0x52, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20}, mq.Name{0x54, 0x31, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20, 0x20}})
		passed := client.NewPut(mq.NewDescriptor(), mq.PutPassAll, 0)
		passed.Options.Context = h
		c.Do(wire.TypePut, h, passed, "")
		s.Equal("passed", mq.Trim(passed.Descriptor.Identity.User[:]), "another")
		s.Equal("too high a priority", c.Put(h, 0, "", func(d *mq.Descriptor) { d.Priority = 12 }), mq.PriorityExceedsMaximum)
	})
}

func TestUnitsOfWork(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", "local_queues: {OTHER: {max_message_size: 20}}")
		c := n.Call()
		h := c.Open("OTHER", inAndOut)
		c.Put(h, inUnit|mq.PutAsyncResponse, "fine")
		c.Put(h, inUnit|mq.PutAsyncResponse, strings.Repeat("too long", 10_000))
		s.Equal("MQSTAT, and the commit", []any{stat(c), c.Commit(), stat(c)}, []any{[]any{1, 1, mq.MsgTooBigForQ}, mq.BackedOut, []any{0, 0, mq.OK}})
		c.Put(h, inUnit, "disconnected")
		c.Do(wire.TypeDisconnect, 0, nil, "")
		s.Equal("after MQDISC", c.Commit(), mq.HconnError)
		c = n.Call()
		h = c.Open("OTHER", inAndOut)
		c.Put(h, inUnit, "cut")
		c.Get(h, inUnit)
		c.Link.Close()
		s.Pass(time.Second)
		c = n.Call()
		got := c.Get(c.Open("OTHER", inAndOut), 0)
		s.Equal("what is left", each(got, got.Descriptor.BackoutCount, n.Depth("OTHER")), []any{"disconnected", int32(1), 0})
	})
}

func TestARouteGetsItsWeightWhileAllKeepUp(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		for i, end := range targets(s, 2) {
			// A batch takes time for each of its messages, so the light route's are short.
			s.Act(fmt.Sprint("FAR", i, ":1414"), end, stage.Script{Commit: func(puts []stage.Put) mq.Reason {
				time.Sleep(time.Millisecond + time.Duration(len(puts))*90*time.Microsecond)
				return mq.OK
			}})
		}
		file := rig.Routes{Addresses: []string{"FAR0:1414", "FAR1:1414"}, Queue: "bind: put"}.String()
		n := s.Start("GW", strings.NewReplacer("T1}", "T1, weight: 95}", "T2}", "T2, weight: 5}").Replace(file))
		s.Pass(time.Second)
		c := n.Call()
		h := c.Open("RQ", mq.OpenOutput)
		for range 100 {
			for range 10 {
				c.Put(h, inUnit, "")
			}
			c.Commit()
			s.Pass(time.Millisecond)
		}
		s.Equal("the light route's share of 1,000", n.Display().Queues[0].Routes[1].UseCount, int64(50))
	})
}
