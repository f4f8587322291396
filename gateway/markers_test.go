package gateway_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/test/stage"
)

func TestAHomeThatAlternatesStrandsNoMarker(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		homes := []*stage.Node{s.Start("H0", homeQueues), s.Start("H1", homeQueues)}
		n := s.Start("GW", withOther)
		for turn := range 6 {
			n.Reload(homeAt(homes[turn%2].Address(), "sync_queue: ZMQDR.SYNC") + "local_queues: {NEAR: }")
			c := n.Call()
			s.Equal("a put", put1(c, queue("FAR"), inUnit, "far"), mq.OK)
			s.Equal("a put", put1(c, queue("NEAR"), inUnit, "near"), mq.OK)
			s.Equal("the commit", c.Commit(), mq.OK)
		}
		markers := func() []int { return []int{homes[0].Depth("ZMQDR.SYNC"), homes[1].Depth("ZMQDR.SYNC")} }
		s.Equal("markers", markers(), []int{1, 1})

		n.Stop()
		heir := s.Start("HEIR", homeAt(homes[0].Address(), "sync_queue: ZMQDR.SYNC")+"local_queues: {NEAR: }")
		heir.Command(command.Request{Command: "movemsgs", Name: n.Dir})
		s.Pass(time.Minute)
		s.Equal("after a takeover", markers(), []int{0, 0})
	})
}

func TestReportsGoHomeOnceThoughACommitsAnswerIsLost(t *testing.T) {
	for keys, want := range map[string]int{"": 1, "sync_queue: OTHER": 1, "sync_queue: none": 2} {
		t.Run(keys, func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				e := newEstate(s, keys, "")
				var lost atomic.Bool
				e.actor.Follow(stage.Script{Commit: func(puts []stage.Put) mq.Reason {
					if slices.ContainsFunc(puts, func(p stage.Put) bool { return p.Queue == "FAR" }) && !lost.Swap(true) {
						return mq.ConnectionStopping
					}
					return mq.OK
				}})
				c := e.gateway.Call()
				c.Put(c.Open("NEAR", mq.OpenOutput), 0, "m", expiring(mq.ReportExpiration, "FAR", ""))
				s.Pass(time.Minute)
				s.Equal("an answer was lost", lost.Load(), true)
				s.Equal("reports", e.home.Depth("FAR"), want)
			})
		})
	}
}

func TestReportsWaitForASyncQueueAtHome(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		home := s.Start("HOME", withOther)
		n := s.Start("GW", homeAt(home.Address(), "")+"local_queues: {NEAR: }")
		s.Equal("channels before a report", len(n.Display().Xmitqs), 0)
		c := n.Call()
		c.Put(c.Open("NEAR", mq.OpenOutput), 0, "m", expiring(mq.ReportExpiration, "OTHER", ""))
		s.Pass(time.Minute)
		s.Contains(n.Xmitq(mq.HomeReportsQueue).Problem, "DEFINE QLOCAL", "ZMQDR.SYNC")
		home.Reload(homeQueues)
		s.Within(time.Minute, "the report", func() bool { return home.Depth("OTHER") == 1 })
	})
}

func TestAnXIDStartsAgainOnceItsTwinsAreDecided(t *testing.T) {
	for _, order := range [][]int{{0, 1}, {1, 0}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				n := s.Start("GW", withOther)
				for _, name := range []string{"A", "B"} {
					old := s.Start(name, withOther)
					manage(s, old.Call()).do("same", "start >OTHER end prepare")
					old.Stop()
					n.Command(command.Request{Command: "movemsgs", Name: old.Dir})
					s.Pass(time.Second)
				}
				branches := n.Gateway.Branches()
				for _, i := range order {
					s.Must(n.Gateway.ResolveBranch(branches[i].ID, true))
					s.Must(n.Gateway.ForgetBranch(branches[i].ID))
				}
				manage(s, n.Call()).do("same", "start >OTHER end one-phase")
				s.Equal("messages", n.Depth("OTHER"), 3)
			})
		})
	}
}
