package gateway_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/gateway"
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/xqh"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/stage"
)

const (
	fromXmitq = "transmission_queue: OUT, destinations: {EVENTS: NEAR, AUDIT@QM1: RQ}"
	fromPlain = "queue: OUT, to: NEAR"
)

// intakeSite is a source behind an actor, and a gateway whose intake IN drains its queue OUT.
type intakeSite struct {
	*stage.Stage
	source, gateway *stage.Node
	actor           *stage.Actor
}

func intakeRoutes(intake, near string) string {
	return routes("", fmt.Sprintf("local_queues: {NEAR: {%s}, OTHER: }\nintakes: {IN: {channel: {svrconn: S, conname: ACTOR}, %s}}\n", near, intake))
}

func newSource(s *stage.Stage, script stage.Script) *intakeSite {
	e := &intakeSite{Stage: s, source: s.Start("QM0", "local_queues: {OUT: {max_message_size: 104857600}, REPLY: , ZMQDR.SYNC: }")}
	script.Source.Queue = "OUT"
	e.actor = s.Act("ACTOR:1414", e.source, script)
	return e
}

func (e *intakeSite) start(intake, near string) {
	e.gateway = e.Start("GW", intakeRoutes(intake, near))
}

func (e *intakeSite) status() gateway.Intake { return e.gateway.Gateway.Intakes()[0] }

func (e *intakeSite) await(state gateway.IntakeState, problem string) {
	e.Helper()
	e.Within(20*time.Second, fmt.Sprint(state, ": ", problem), func() bool {
		return e.status().State == state && strings.Contains(e.status().Problem, problem)
	})
}

func (e *intakeSite) drained() {
	e.Helper()
	e.Within(20*time.Second, "an empty source", func() bool { return e.source.Depth("OUT") == 0 && len(e.gateway.Gateway.Branches()) == 0 })
}

func asPut(application string) mq.Descriptor {
	d := mq.NewDescriptor()
	d.MsgID, d.CorrelID, d.Priority, d.Persistence, d.CCSID = mq.RandomID(), mq.RandomID(), 3, mq.Persistent, mq.CCSIDUTF8
	d.ClearContext()
	mq.Pad(d.Format[:], mq.FormatString)
	mq.Pad(d.Origin.ApplName[:], application)
	d.ReplyToQ, d.ReplyToQMgr = mq.NameOf("OTHER"), mq.NameOf("GW")
	return d
}

// send puts a message for QUEUE@QMGR on the transmission queue.
func (e *intakeSite) send(from xqh.Source, d mq.Descriptor, address, body string) {
	queue, qmgr, _ := strings.Cut(address, "@")
	outer, data := from.Wrap(d, []byte(body), xqh.Destination{Queue: queue, QMgr: qmgr})
	e.source.PutWhole("OUT", outer, data)
}

type whole struct {
	mq.Descriptor
	Body string
}

func (e *intakeSite) getAll(n *stage.Node, name string) (all []whole) {
	conn := n.Connect()
	q, err := conn.Open(name, "", mq.OpenInputShared)
	e.Must(err)
	for range n.Depth(name) {
		m, err := q.Get(client.Wanted{Buffer: mq.MaxMessage})
		e.Must(err)
		body, err := io.ReadAll(m.Body)
		e.Must(err)
		all = append(all, whole{m.Descriptor, string(body)})
	}
	e.Must(conn.Disconnect())
	return all
}

func playEach[T any](t *testing.T, cases map[string]T, test func(*stage.Stage, T)) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { stage.Play(t, func(s *stage.Stage) { test(s, c) }) })
	}
}

func TestAnIntakeRebuildsWhatWasPut(t *testing.T) {
	playEach(t, map[string]xqh.Source{"Linux": xqh.Linux, "500": xqh.ZOS, "37": {Encoding: 0x311, CCSID: 37}}, func(s *stage.Stage, from xqh.Source) {
		e := newSource(s, stage.Script{Source: stage.Source{Backouts: 255}})
		const properties = "RFH \x00\x00\x00\x02\x00\x00\x00\x3c\x00\x00\x01\x11\x00\x00\x04\xb8MQSTR   \x00\x00\x00\x00\x00\x00\x04\xb8\x00\x00\x00\x14<usr><a>1</a></usr> "
		want := []whole{{asPut("JOB"), "plain"}, {asPut("JOB"), "grouped"}, {asPut("JOB"), properties + "segment"}}
		want[0].Report = mq.ReportArrival
		want[1].GroupID, want[1].MsgFlags, want[1].MsgSeqNumber = mq.ID{1}, mq.FlagInGroup, 2
		want[2].GroupID, want[2].MsgFlags, want[2].Offset, want[2].OriginalLength = mq.ID{2}, mq.FlagSegment, 10, 7
		mq.Pad(want[2].Format[:], mq.FormatRFH2)
		for _, m := range want {
			e.send(from, m.Descriptor, "EVENTS@QM1", m.Body)
		}
		e.start(fromXmitq, "")
		e.drained()
		s.Equal("messages", e.getAll(e.gateway, "NEAR"), want)
		s.Equal("the COA, the count and the markers", []int{e.gateway.Depth("OTHER"), int(e.status().Taken), e.source.Depth("ZMQDR.SYNC")}, []int{1, 3, 1})
		s.Contains(e.status().Warnings, "USAGE(NORMAL)")
	})
}

func TestAnIntakeKeepsTheExpiryThatIsLeft(t *testing.T) {
	playEach(t, map[string][3]int32{"larger": {900, 600, 600}, "equal": {600, 600, 600}, "zero": {0, 600, 1}}, func(s *stage.Stage, c [3]int32) {
		e := newSource(s, stage.Script{})
		e.start(fromXmitq, "")
		e.await(gateway.IntakeDraining, "")
		d := asPut("JOB")
		d.Expiry = c[0]
		outer, data := xqh.Linux.Wrap(d, []byte("m"), xqh.Destination{Queue: "EVENTS"})
		outer.Expiry = c[1]
		e.source.PutWhole("OUT", outer, data)
		e.drained()
		s.Equal("expiry", e.getAll(e.gateway, "NEAR")[0].Expiry, c[2])
	})
}

func TestAnIntakeFindsEachDestination(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newSource(s, stage.Script{})
		e.send(xqh.Linux, asPut("JOB"), "AUDIT@QM1", "listed")
		e.send(xqh.Linux, asPut("JOB"), "ANY@X2", "addressed")
		first, second := asPut("JOB"), asPut("JOB")
		for _, list := range [][]xqh.Destination{
			{{Queue: "EVENTS"}, {Queue: "OTHER", QMgr: "GW"}},
			{{Queue: "EVENTS", Descriptor: first}, {Queue: "OTHER", QMgr: "GW", Descriptor: second}},
		} {
			outer, data := xqh.Linux.Wrap(asPut("JOB"), []byte("list"), list...)
			e.source.PutWhole("OUT", outer, data)
		}
		e.start(fromXmitq, "")
		e.drained()
		s.Equal("routed", slices.Sorted(slices.Values(slices.Concat(routed(e.gateway)...))), []string{"addressed", "listed"})
		near, other := e.getAll(e.gateway, "NEAR"), e.getAll(e.gateway, "OTHER")
		s.Equal("split", each(near[0].Body, other[0].Body, near[1].MsgID, other[1].MsgID), each("list", "list", first.MsgID, second.MsgID))
		s.Equal("still here", e.status().Left, 2)
	})
}

func TestAnIntakeMakesDeadLettersAndGoesOn(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newSource(s, stage.Script{})
		outer, data := xqh.Linux.Wrap(asPut("JOB"), []byte("m"), xqh.Destination{Queue: "EVENTS"})
		as := func(format string) mq.Descriptor {
			d := outer
			mq.Pad(d.Format[:], format)
			return d
		}
		bad := []whole{{as(mq.FormatRFH2), "RFH " + string(data)}, {outer, string(data[:100])}, {as(mq.FormatString), string(data)}}
		for _, m := range bad {
			e.source.PutWhole("OUT", m.Descriptor, []byte(m.Body))
			e.send(xqh.Linux, asPut("JOB"), "EVENTS@QM1", "good")
		}
		reported := asPut("JOB")
		reported.Report = 7 * mq.ReportException
		e.send(xqh.Linux, reported, "LOST@NOWHERE", "no way")
		e.send(xqh.Linux, asPut("JOB"), "EVENTS@QM1", "far too long")
		e.start(fromXmitq, "max_message_size: 5")
		e.drained()
		var letters []string
		for _, m := range e.getAll(e.gateway, mq.DeadLetterQueue) {
			h, _ := m.Unbury([]byte(m.Body))
			letters = append(letters, fmt.Sprintf("%d %s@%s %s", int(h.Reason), h.Queue, h.QMgr, m.Body[mq.DeadLetterHeaderLength:]))
		}
		s.Equal("dead letters", letters, []string{
			"271 OUT@ " + bad[0].Body, "271 OUT@ " + bad[1].Body, "271 OUT@ " + bad[2].Body, "2087 LOST@NOWHERE no way", "2030 NEAR@ far too long",
		})
		s.Equal("the rest", each(e.gateway.Depth("NEAR"), e.gateway.Bodies("OTHER"), e.status().DeadLetters), each(3, []string{"no way"}, int64(5)))
	})
}

func TestAPlainQueuesHeadersAreDataAndItsReportsAreMadeOnce(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		var commits atomic.Int32
		e := newSource(s, stage.Script{Commit: func([]stage.Put) mq.Reason {
			if commits.Add(1) == 3 { // after the first marker's and the empty one
				return mq.BackedOut
			}
			return mq.OK
		}})
		d, data := xqh.Linux.Wrap(asPut("JOB"), []byte("m"), xqh.Destination{Queue: "OTHER", QMgr: "GW"})
		d.Report, d.ReplyToQ, d.ReplyToQMgr = mq.ReportArrival|mq.ReportDelivery|mq.ReportException, mq.NameOf("REPLY"), mq.NameOf("QM0")
		e.source.PutWhole("OUT", d, data)
		e.start(fromPlain, "")
		e.drained()
		got := e.getAll(e.gateway, "NEAR")
		s.Equal("taken", each(len(got), got[0].Body, got[0].Report, got[0].BackoutCount), each(1, string(data), int32(mq.ReportException), int32(0)))
		s.Equal("a COA and a COD", e.source.Depth("REPLY"), 2)
	})
}

func TestAnIntakeConvertsText(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newSource(s, stage.Script{})
		e.send(xqh.Linux, asPut("JOB"), "EVENTS@QM1", "Aé")
		e.send(xqh.Linux, asPut("JOB"), "EVENTS@QM1", "日")
		e.start(fromXmitq+", convert: 37", "")
		e.drained()
		got := e.getAll(e.gateway, "NEAR")[0]
		s.Equal("converted, and dead", each(got.Body, got.CCSID, e.gateway.Depth(mq.DeadLetterQueue)), each("\xc1\x51", int32(37), 1))
	})
}

func TestAnIntakeTakesLargeMessages(t *testing.T) {
	playEach(t, map[string]bool{"demand": false, "MQGET": true}, func(s *stage.Stage, plain bool) {
		e := newSource(s, stage.Script{PlainGet: plain})
		bodies := []string{"first", strings.Repeat("a", 2<<20), strings.Repeat("b", 3<<20), "last"}
		e.source.Put("OUT", bodies...)
		e.start(fromPlain, "")
		e.drained()
		s.Equal("whole", slices.EqualFunc(e.getAll(e.gateway, "NEAR"), bodies, func(m whole, body string) bool { return m.Body == body }), true)
	})
}

func TestAMessageTooLongForTheIntakesChannelStaysAtTheSource(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newSource(s, stage.Answering(wire.TypeInitial, func(r []field.Record) { r[0].(*wire.Initial).MaxMessage = 10_000 }))
		e.source.Put("OUT", "short", strings.Repeat("x", 20_000))
		e.start(fromPlain, "")
		s.Pass(5 * time.Second)
		e.await(gateway.IntakeRetrying, "MAXMSGL")
		s.Equal("taken, and left", each(e.gateway.Bodies("NEAR"), e.source.Depth("OUT")), each([]string{"short"}, 1))
		e.actor.Follow(stage.Script{})
		e.drained()
		s.Equal("its length", len(e.getAll(e.gateway, "NEAR")[1].Body), 20_000)
	})
}

func TestASourceThatIsNotAsItShouldBe(t *testing.T) {
	refusing := func(option int32) func(int32) mq.Reason {
		return func(options int32) mq.Reason { return map[bool]mq.Reason{true: mq.NotAuthorized}[options&option != 0] }
	}
	playEach(t, map[string]stage.Script{
		"CLCHNAME":          {Source: stage.Source{ClusterChannel: "TO.*"}},
		"GET(ENABLED)":      {Source: stage.Source{Numbers: map[int32]int32{mq.AttrInhibitGet: 1}}},
		"GET(ENABLED":       {Source: stage.Source{Get: func() mq.Reason { return mq.GetInhibited }}},
		"AUTHADD(GET,INQ)":  {Source: stage.Source{Open: refusing(mq.OpenInputExclusive)}},
		"SET AUTHREC":       {Source: stage.Source{Open: refusing(mq.OpenInquire)}},
		"DEFINE QLOCAL(ZMQ": {Open: func(q string) mq.Reason { return map[bool]mq.Reason{true: mq.UnknownObjectName}[q == "ZMQDR.SYNC"] }},
	}, func(s *stage.Stage, script stage.Script) {
		e := newSource(s, script)
		e.source.Put("OUT", "m")
		e.start(fromPlain, "")
		e.await(gateway.IntakeRetrying, strings.ReplaceAll(s.Name()[strings.LastIndex(s.Name(), "/")+1:], "_", " "))
		s.Equal("untouched", e.gateway.Depth("NEAR"), 0)
		e.actor.Follow(stage.Script{})
		e.drained()
		s.Equal("taken", e.gateway.Bodies("NEAR"), []string{"m"})
	})
}

func TestAClustersQueueIsRefusedByName(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		const name = "SYSTEM.CLUSTER.TRANSMIT.QUEUE"
		source := s.Start("QM0", "local_queues: {"+name+": , ZMQDR.SYNC: }")
		found, syncQueue := gateway.TrySource(source.Connect(), s.Parse(intakeRoutes("transmission_queue: "+name, "")).Intakes["IN"])
		s.Contains(found.Problem, "cluster")
		s.Equal("the sync queue", each(syncQueue, source.Depth("ZMQDR.SYNC")), each(nil, 0))
	})
}

func TestAGetThatFailsInMidBatch(t *testing.T) {
	playEach(t, map[string]mq.Reason{"2016": mq.GetInhibited, "2041": mq.ObjectChanged, "2003": mq.BackedOut, "2024": mq.SyncpointLimitReached}, func(s *stage.Stage, reason mq.Reason) {
		var gets atomic.Int32
		e := newSource(s, stage.Script{Source: stage.Source{Get: func() mq.Reason {
			time.Sleep(10 * time.Millisecond)
			n := gets.Add(1) // with a backlog the first of these waits, and the second does not
			return map[bool]mq.Reason{true: reason}[n == 4 || n == 20]
		}}})
		e.source.Put("OUT", stage.Numbered("m", 19)...)
		e.start(fromPlain+", batch_size: 8", "")
		e.drained()
		s.Equal("taken", e.gateway.Bodies("NEAR"), stage.Numbered("m", 19))
	})
}

func TestAnIntakeStandsByStopsAndReloads(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newSource(s, stage.Script{})
		e.start(fromPlain, "")
		e.await(gateway.IntakeDraining, "")
		s.Must(e.gateway.Gateway.SetIntakeStopped("IN", true))
		restart(e.gateway)
		e.await(gateway.IntakeStopped, "")
		sender := e.source.Call()
		handle := sender.Open("OUT", mq.OpenInputExclusive)
		e.source.Put("OUT", "a")
		s.Must(e.gateway.Gateway.SetIntakeStopped("IN", false))
		e.await(gateway.IntakeStandingBy, "TYPE(HANDLE)")
		s.Equal("the source's depth", e.status().SourceDepth, 1)
		sender.Close(handle)
		e.drained()
		e.gateway.Reload(intakeRoutes("queue: OUT, to: OTHER", ""))
		s.Pass(time.Second)
		e.source.Put("OUT", "b")
		e.drained()
		s.Equal("taken", each(e.gateway.Bodies("NEAR"), e.gateway.Bodies("OTHER")), each([]string{"a"}, []string{"b"}))
		e.gateway.Gateway.Quiesce(true)
		e.await(gateway.IntakeStandingBy, "quiescing")
		e.gateway.Reload(routes("", ""))
		s.Within(time.Second, "its end", func() bool { return len(e.gateway.Gateway.Intakes()) == 0 })
	})
}

func TestAnIntakeLooksForRoomBeforeItGets(t *testing.T) {
	playEach(t, map[string]string{"plain": fromPlain, "transmission": fromXmitq}, func(s *stage.Stage, intake string) {
		e := newSource(s, stage.Script{})
		for _, body := range stage.Numbered("m", 5) {
			e.send(xqh.Linux, asPut("JOB"), "EVENTS@QM1", body)
		}
		e.start(intake, "max_depth: 3")
		s.Pass(30 * time.Second)
		e.await(gateway.IntakeWaitingForRoom, "max_depth")
		s.Equal("taken", len(e.getAll(e.gateway, "NEAR")), 3)
		s.Must(e.gateway.Gateway.SetIntakeStopped("IN", true))
		e.await(gateway.IntakeStopped, "")
		left := e.getAll(e.source, "OUT")
		tried := map[string]int32{fromXmitq: 1}[intake] // to see whether the next is for another queue
		s.Equal("backouts", []int32{left[0].BackoutCount, left[1].BackoutCount}, []int32{tried, 0})
	})
}

func TestMessagesBeforeARefusedOneAreTaken(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newSource(s, stage.Script{})
		for _, to := range []string{"OTHER@GW", "OTHER@GW", "EVENTS@QM1", "OTHER@GW"} {
			e.send(xqh.Linux, asPut("JOB"), to, "m")
		}
		e.start(fromXmitq, "put: disabled")
		e.await(gateway.IntakeWaitingForRoom, "put is disabled")
		s.Equal("taken", e.gateway.Depth("OTHER"), 2)
		e.gateway.Reload(intakeRoutes(fromXmitq, ""))
		e.drained()
		s.Equal("taken", []int{e.gateway.Depth("NEAR"), e.gateway.Depth("OTHER")}, []int{1, 3})
	})
}

func TestEachPuttersMessagesStayTogether(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newSource(s, stage.Script{})
		e.start(fromXmitq, "")
		for range 2 {
			for _, job := range stage.Numbered("JOB", 12) {
				e.send(xqh.Linux, asPut(job), "AUDIT@QM1", job)
			}
			e.drained()
			restart(e.gateway)
		}
		for _, bodies := range routed(e.gateway) {
			s.Equal("each route's second round", each(len(bodies) > 0, bodies[len(bodies)/2:]), each(true, bodies[:len(bodies)/2]))
		}
		e.gateway.Put("RQ", "a client's")
		s.Equal("barriers", len(e.gateway.Store.Order.Barriers()), 0)
	})
}

// inDoubt leaves a batch of two in doubt, with the source out of reach.
func inDoubt(s *stage.Stage, answer mq.Reason, hideAnswer bool) *intakeSite {
	e := newSource(s, stage.Script{})
	e.start(fromPlain, "")
	s.Pass(time.Second)
	e.actor.Follow(stage.Script{
		Connect: func(string) mq.Reason { return mq.QMgrNotAvailable },
		Commit:  func([]stage.Put) mq.Reason { return answer },
		Answer: func(segment *wire.Segment) {
			if hideAnswer && segment.Type == wire.TypeCommit.Reply() {
				segment.Body = bytes.Clone(segment.Body[:2])
			}
		},
	})
	e.source.Put("OUT", "a", "b")
	e.await(gateway.IntakeResolving, "in doubt")
	s.Equal("in doubt, and visible", each(e.status().InDoubt, e.gateway.Bodies("NEAR")), each(2, []string(nil)))
	return e
}

func TestAnIntakesCommitWhoseAnswerIsLost(t *testing.T) {
	for outcome, answer := range map[string]mq.Reason{"committed": mq.OK, "backed out": mq.BackedOut} {
		playEach(t, map[string]func(e *intakeSite){
			outcome:              func(*intakeSite) {},
			outcome + ", a kill": func(e *intakeSite) { e.gateway.Crash(); e.gateway.Start() },
			outcome + ", a reload": func(e *intakeSite) {
				e.gateway.Reload(routes("", "local_queues: {NEAR: }"))
				e.actor.Follow(stage.Script{})
				e.Within(5*time.Second, "the doubt's end", func() bool { return len(e.gateway.Gateway.Branches()) == 0 })
				e.gateway.Reload(intakeRoutes(fromPlain, ""))
			},
			outcome + ", movemsgs": func(e *intakeSite) {
				old := e.gateway
				old.Stop()
				e.start(fromPlain, "")
				e.gateway.Command(command.Request{Command: "movemsgs", Name: old.Dir})
			},
			outcome + ", resolve": func(e *intakeSite) {
				e.gateway.Command(command.Request{Command: "resolve", Name: "IN", Commit: answer == mq.OK, Batch: e.gateway.Gateway.Branches()[0].Since})
			},
		}, func(s *stage.Stage, meanwhile func(*intakeSite)) {
			e := inDoubt(s, answer, true)
			meanwhile(e)
			e.actor.Follow(stage.Script{})
			e.source.Put("OUT", "c")
			e.drained()
			s.Equal("taken", e.gateway.Bodies("NEAR"), []string{"a", "b", "c"})
		})
	}
}

func TestARestoredCopyDoesNotTakeABatchAgain(t *testing.T) {
	// Each case gives a copy of the store, from a moment at which the source had committed a and b.
	playEach(t, map[string]func(s *stage.Stage, backup string) *intakeSite{
		"in doubt": func(s *stage.Stage, backup string) *intakeSite {
			e := inDoubt(s, mq.CallInterrupted, false)
			s.Must(os.CopyFS(backup, os.DirFS(e.gateway.Dir)))
			s.Must(e.gateway.Gateway.SetIntakeStopped("IN", true))
			return e
		},
		"in flight": func(s *stage.Stage, backup string) *intakeSite {
			e, copied := newSource(s, stage.Script{}), make(chan struct{})
			e.start(fromPlain, "")
			s.Pass(time.Second)
			e.actor.Follow(stage.Script{Commit: func([]stage.Put) mq.Reason {
				<-copied
				return mq.OK
			}})
			e.source.Put("OUT", "a", "b")
			s.Pass(time.Second)
			s.Must(os.CopyFS(backup, os.DirFS(e.gateway.Dir)))
			close(copied)
			return e
		},
	}, func(s *stage.Stage, copying func(*stage.Stage, string) *intakeSite) {
		backup := s.TempDir()
		e := copying(s, backup)
		e.actor.Follow(stage.Script{})
		s.Pass(5 * time.Second)
		s.Equal("the original's", e.gateway.Bodies("NEAR"), []string{"a", "b"})
		e.gateway.Crash()
		e.gateway.Dir = backup
		e.gateway.Start()
		e.source.Put("OUT", "c")
		e.await(gateway.IntakeResolving, "restored copy")
		e.gateway.Command(command.Request{Command: "resolve", Name: "IN", Batch: e.gateway.Gateway.Branches()[0].Since})
		e.drained()
		s.Equal("the copy's", e.gateway.Bodies("NEAR"), []string{"c"})
	})
}
