package gateway_test

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/stage"
)

func TestTwoStoresBindingsStayApart(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		a := s.Start("A", routes("", withOther))
		b := s.Start("B", strings.ReplaceAll(routes("", withOther), "EVENTS", "PAYMENTS"))
		for _, old := range []*stage.Node{a, b} {
			m := manage(s, old.Call())
			h := m.Open("RQ", mq.OpenOutput|mq.OpenBindOnOpen)
			m.do(old.Name, "start")
			m.Put(h, inUnit, "from "+old.Name)
			m.do(old.Name, "end prepare")
			old.Stop()
		}
		n := s.Start("NEW", routes("", withOther))
		n.Command(command.Request{Command: "movemsgs", Name: a.Dir})
		n.Command(command.Request{Command: "movemsgs", Name: b.Dir})
		manage(s, n.Call()).do("A", "commit").do("B", "commit")
		bound := map[string]string{}
		for _, q := range n.Store.Queues() {
			for _, m := range n.Browse(q.Name()) {
				bound[m.Preview] = m.RemoteQueue
			}
		}
		s.Equal("where each is going", bound, map[string]string{"from A": "EVENTS", "from B": "PAYMENTS"})
	})
}

func TestAListenerAtHomeJoinsTheBranch(t *testing.T) {
	for _, kind := range []string{"commit", "rollback"} {
		t.Run(kind, func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				e := newEstate(s, "", "")
				e.home.Put("FAR", "m")
				m := manage(s, e.gateway.Call())
				h := m.Open("FAR", inAndOut)
				m.do("x", "start")
				m.Demand(h, inUnit, wire.DemandListener)
				s.Equal("got", m.Receive().Body, "m")
				m.do("x", ">NEAR end prepare "+kind)
				want := held("x", "")
				if kind == "rollback" {
					want = held("", "m")
					m.Do(wire.TypeDisconnect, 0, nil, "")
				}
				m.hangUp()
				s.Pass(time.Second)
				s.Equal("here and at home", e.settled(s), want)
			})
		})
	}
}

func TestACommitThatHomeRolledBackIsReported(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		e.gateway.Put("NEAR", "m")
		m := manage(s, e.gateway.Call()).do("x", "start <NEAR >FAR end prepare")
		id := e.home.Display().Branches[0].ID
		e.home.Command(command.Request{Command: "resolve", Name: id})
		e.home.Command(command.Request{Command: "resolve", Name: id, Forget: true})
		e.answer(wire.TypeXACommit, mq.XAError) // XA: the branch's work has been rolled back
		m.do("x", "commit=5")
		e.actor.Follow(stage.Script{})
		s.Pass(5 * time.Second)
		s.Equal("shown", states(e.gateway), []string{"heuristic damage"})
	})
}

func TestAJoinersBreakRollsBackAtHome(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		e.home.Put("FAR", "m")
		a := manage(s, e.gateway.Call()).do("x", "start <FAR end")
		manage(s, e.gateway.Call()).do("x", "join >NEAR end").hangUp()
		a.do("x", "rollback=-4")
		s.Pass(10 * time.Minute)
		s.Equal("at home", available(e.home, "FAR"), []string{"m"})
	})
}

func firstInDoubt(s *stage.Stage, rest string) (estate, *stage.Caller, int32, func()) {
	e := newEstate(s, "sync_queue: OTHER", "")
	e.gateway.Reload(routes("", strings.Replace(homeAt("FRONT:1414", "sync_queue: OTHER"), "svrconn", "timeout: 1s, svrconn", 1)+"local_queues: {NEAR: }\n"+rest))
	c, release := e.gateway.Call(), inDoubtAtHome(s, e, mq.OK)
	rq := c.Open("RQ", mq.OpenOutput)
	c.Put(rq, inUnit, "first")
	s.Equal("put at home", put1(c, queue("FAR"), inUnit, "far"), mq.OK)
	s.Equal("told", c.Commit(), mq.CallInterrupted)
	return e, c, rq, release
}

func TestABranchNeverOvertakesASpan(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e, c, rq, release := firstInDoubt(s, "")
		m := manage(s, c).do("x", "start")
		c.Put(rq, inUnit, "second")
		m.do("x", "end one-phase=100")
		release()
		e.settled(s)
		s.Equal("order", slices.Concat(routed(e.gateway)...), []string{"first"})
	})
}

func TestASpanNeverOvertakesWhatWaitedBehindTheLast(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e, c, rq, release := firstInDoubt(s, "")
		for _, body := range stage.Numbered("f", 600) {
			s.Equal("put", c.Put(rq, 0, body), mq.OK)
		}
		c.Put(rq, inUnit, "last")
		s.Equal("put", put1(c, queue("FAR"), inUnit, "far2"), mq.OK)
		release()
		s.Pass(time.Millisecond)
		asked := make(chan struct{})
		tell := sync.OnceFunc(func() { close(asked) })
		e.actor.Follow(stage.Script{Answer: func(s *wire.Segment) {
			if s.Type == wire.TypeClose.Reply() {
				tell()
			}
		}})
		<-asked
		for i := 0; i < 3000 && len(e.gateway.Gateway.Branches()) > 600; i++ {
			runtime.Gosched()
		}
		s.Equal("commit", c.Commit(), mq.OK)
		e.settled(s)
		var all []string
		for _, x := range []string{"X1", "X2", "X3"} {
			all = append(all, e.gateway.Bodies(x)...)
		}
		s.Equal("place of last", slices.Index(all, "last"), len(all)-1)
	})
}

func TestOneDoubtDoesNotStopOtherPrepares(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e, c, rq, _ := firstInDoubt(s, "limits: {prepared: 5}")
		for range 5 {
			c.Put(rq, 0, "later")
		}
		s.Equal("one too many", c.Put(rq, 0, ""), mq.SyncpointLimitReached)
		manage(s, e.gateway.Call()).do("other", "start >NEAR end prepare")
	})
}

func TestACommitFromInsideAnotherBranch(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		manage(s, e.gateway.Call()).do("x", "start >FAR end prepare").do("y", "start").do("x", "commit")
		s.Equal("here and at home", e.settled(s), held("", "x"))
	})
}

func TestAGroupKeepsItsRouteAcrossADoubt(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "sync_queue: OTHER", "")
		e.gateway.Reload(routes("", strings.Replace(homeAt("FRONT:1414", "sync_queue: OTHER"), "svrconn", "timeout: 1s, svrconn", 1)+"local_queues: {NEAR: }\n"))
		c, release := e.gateway.Call(), inDoubtAtHome(s, e, mq.OK)
		rq := c.Open("RQ", mq.OpenOutput|mq.OpenBindOnGroup)
		c.Put(rq, inUnit, "g1", inGroup(1, mq.FlagInGroup))
		s.Equal("put at home", put1(c, queue("FAR"), inUnit, "far"), mq.OK)
		s.Equal("told", c.Commit(), mq.CallInterrupted)
		c.Put(rq, inUnit, "g2", inGroup(2, mq.FlagLastInGroup))
		s.Equal("commit", c.Commit(), mq.OK)
		release()
		e.settled(s)
		s.Contains(routed(e.gateway), "[g1 g2]")
	})
}

func TestAnXIDThatBothStoresHold(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		old, n := s.Start("OLD", withOther), s.Start("NEW", withOther)
		manage(s, old.Call()).do("x", "start >OTHER end prepare")
		manage(s, n.Call()).do("x", "start >OTHER end prepare")
		old.Stop()
		n.Command(command.Request{Command: "movemsgs", Name: old.Dir})
		m := manage(s, n.Call())
		s.Equal("listed", m.recover(), []string{"x", "x"})
		s.Equal("committed in turn", []any{m.do("x", "commit commit").recover(), available(n, "OTHER")}, []any{[]string{}, []string{"x", "x"}})
	})
}

func TestAListenerFromBeforeABranchDoomsIt(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		m := manage(s, e.gateway.Call())
		m.Demand(m.Open("FAR", inAndOut), inUnit, wire.DemandListener)
		m.do("x", "start")
		e.home.Put("FAR", "m")
		s.Equal("got", m.Receive().Body, "m")
		m.do("x", ">NEAR end=100 rollback")
		s.Equal("here and at home", e.settled(s), held("", "m"))
	})
}
