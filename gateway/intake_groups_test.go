package gateway_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/gateway"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/xqh"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/stage"
)

func (e *intakeSite) startRouting(queueKeys string) {
	e.gateway = e.Start("GW", routes(queueKeys, "intakes: {IN: {channel: {svrconn: S, conname: ACTOR}, transmission_queue: OUT, destinations: {EVENTS: RQ}}}\n"))
}

func (e *intakeSite) sendPart(group mq.ID, flags, number, offset int32, body string) {
	d := asPut("JOB")
	d.GroupID, d.MsgFlags, d.MsgSeqNumber, d.Offset, d.OriginalLength = group, flags, number, offset, int32(len(body))
	e.send(xqh.Linux, d, "EVENTS@QM1", body)
}

func TestAnIntakeKeepsAGroupsRouteUntilItsEnd(t *testing.T) {
	for _, bind := range []string{"open", "group", "put"} {
		t.Run(bind, func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				targets := []*stage.Node{s.Start("T1", rig.TargetRoutes), s.Start("T2", rig.TargetRoutes), s.Start("T3", rig.TargetRoutes)}
				e := newSource(s, stage.Script{})
				e.startRouting("bind: " + bind)
				first, last, number, offset := int32(mq.FlagInGroup), int32(mq.FlagLastInGroup), int32(2), int32(0)
				if bind == "put" {
					first, last, number, offset = mq.FlagSegment, mq.FlagLastSegment, 1, 5
				}
				e.sendPart(mq.ID{1}, first, 1, 0, "first")
				s.Pass(5 * time.Second)
				at := slices.IndexFunc(targets, func(n *stage.Node) bool { return n.Depth("EVENTS") == 1 })
				e.gateway.Command(command.Request{Command: "suspend", Name: fmt.Sprint("X", at+1)})
				e.sendPart(mq.ID{1}, last, number, offset, "last")
				s.Pass(5 * time.Second)
				s.Equal("at the first's target", targets[at].Bodies("EVENTS"), []string{"first", "last"})
			})
		})
	}
}

func TestAnIntakeWaitsForRoomForAWholeList(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		var gets atomic.Int32
		e := newSource(s, stage.Script{Source: stage.Source{Get: func() mq.Reason {
			gets.Add(1)
			time.Sleep(10 * time.Millisecond)
			return mq.OK
		}}})
		outer, data := xqh.Linux.Wrap(asPut("JOB"), []byte("list"), xqh.Destination{Queue: "EVENTS", QMgr: "A"}, xqh.Destination{Queue: "EVENTS", QMgr: "B"})
		e.source.PutWhole("OUT", outer, data)
		e.start(fromXmitq, "max_depth: 1")
		s.Pass(5 * time.Second)
		s.Equal(fmt.Sprint("the state, and whether ", gets.Load(), " gets are few"), each(e.status().State, gets.Load() < 10), each(gateway.IntakeWaitingForRoom, true))
	})
}

func TestAnIntakesKeyedSegmentsStayTogetherThroughARestart(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newSource(s, stage.Script{})
		e.startRouting(`bind: key, key: "body[0:6]"`)
		for i := range byte(6) {
			e.sendPart(mq.ID{1, i}, mq.FlagSegment, 1, 0, fmt.Sprint("KEY00", i))
		}
		e.drained()
		restart(e.gateway)
		for i := range byte(6) {
			e.sendPart(mq.ID{1, i}, mq.FlagLastSegment, 1, 6, fmt.Sprint("rest of ", i))
		}
		e.drained()
		for _, bodies := range routed(e.gateway) {
			for i := range 6 {
				s.Equal(fmt.Sprint("both or neither of ", i, bodies), slices.Contains(bodies, fmt.Sprint("KEY00", i)), slices.Contains(bodies, fmt.Sprint("rest of ", i)))
			}
		}
	})
}

func TestUnfinishedSegmentsDoNotHoldUpAnIntake(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newSource(s, stage.Script{})
		for range 1001 {
			e.sendPart(mq.RandomID(), mq.FlagSegment, 1, 0, "KEY001")
		}
		e.send(xqh.Linux, asPut("JOB"), "EVENTS@QM1", "KEY002")
		e.startRouting(`bind: key, key: "body[0:6]"`)
		s.Pass(30 * time.Second)
		s.Equal("left at the source: "+e.status().Problem, e.source.Depth("OUT"), 0)
	})
}
