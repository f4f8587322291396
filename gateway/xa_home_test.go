package gateway_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/internal/stage"
)

// homeTraffic returns what lists the XA calls that home has got.
func homeTraffic(e estate) func() []wire.XA {
	var mu sync.Mutex
	var calls []wire.XA
	e.actor.Follow(stage.Script{Request: func(s wire.Segment) {
		if call, err := s.XA(); s.Type.IsXA() && err == nil && call.XID.Global != "" {
			mu.Lock()
			defer mu.Unlock()
			calls = append(calls, call)
		}
	}})
	return func() []wire.XA { mu.Lock(); defer mu.Unlock(); return slices.Clone(calls) }
}

// answer makes home answer a type of XA call with a code, whatever it has done.
func (e estate) answer(t wire.Type, code mq.XACode) {
	e.actor.Follow(stage.Script{Answer: func(s *wire.Segment) {
		if s.Type == t.Reply() {
			*s = wire.XA{Type: s.Type, Return: code}.Segment(s.Header)
		}
	}})
}

// settled waits until neither side holds a branch, and returns what each then has.
func (e estate) settled(s *stage.Stage) string {
	s.Helper()
	s.Within(time.Minute, "both sides to settle", func() bool { return len(states(e.gateway))+len(states(e.home)) == 0 })
	return fmt.Sprint(available(e.gateway, "NEAR"), available(e.home, "FAR"))
}

func TestXAOnBothSides(t *testing.T) {
	for steps, want := range map[string]string{
		"start <FAR >NEAR end prepare commit":                              "[x] []",
		"start <FAR >NEAR end prepare rollback":                            "[] [old]",
		"start <FAR >NEAR end rollback":                                    "[] [old]",
		"start <FAR >NEAR end one-phase":                                   "[x] []",
		"start >FAR suspend resume >FAR end join >NEAR end prepare commit": "[x] [old x x]",
		"start >FAR end prepare commit":                                    "[] [old x]",
		"start <OTHER=2033 end prepare=3":                                  "[] [old]",
		"start <OTHER=2033 >NEAR end prepare commit":                       "[x] [old]",
		"start >FAR >NEAR fail prepare=100":                                "[] [old]",
	} {
		t.Run(steps, func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				e := newEstate(s, "", "")
				e.home.Put("FAR", "old")
				m := manage(s, e.gateway.Call()).do("x", steps)
				s.Same("here and at home", e.settled(s), want)
				s.Same("plain work afterwards", []any{put1(m.Caller, queue("FAR"), inUnit, ""), m.Commit()}, []any{mq.OK, mq.OK})
			})
		})
	}
}

func TestHomeGetsAnXIDOfOurOwnThatIsStoredFirst(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		calls := homeTraffic(e)
		m := manage(s, e.gateway.Call()).do("x", "start >FAR >NEAR end")
		s.Same("its format", calls()[0].XID.Format, 0x7A6D7164)
		var stored []string
		e.actor.Follow(stage.Script{Request: func(wire.Segment) { stored = states(e.gateway) }})
		m.do("x", "prepare")
		s.Same("stored before home prepared", stored, "[prepared]")
	})
}

func TestABreakAtEachStepOfABranch(t *testing.T) {
	for step, c := range map[wire.Type]struct{ steps, want string }{
		wire.TypeXAStart:    {"start >NEAR >FAR=2102 end rollback", "[] []"},
		wire.TypePut1:       {"start >NEAR >FAR=2102 >FAR=2003 end=100 prepare=100", "[] []"},
		wire.TypeXAEnd:      {"start >NEAR >FAR end=100 prepare=100", "[] []"},
		wire.TypeXAPrepare:  {"start >NEAR >FAR end prepare=100", "[] []"},
		wire.TypeXACommit:   {"start >NEAR >FAR end prepare commit", "[x] [x]"},
		wire.TypeXARollback: {"start >NEAR >FAR end prepare rollback", "[] []"},
	} {
		t.Run(step.String(), func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				e := newEstate(s, "", "")
				e.breakAt(step.Reply())
				manage(s, e.gateway.Call()).do("x", c.steps)
				s.Same("here and at home", e.settled(s), c.want)
			})
		})
	}
}

func TestWeVoteYesOnlyIfHomeDoes(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		m := manage(s, e.gateway.Call()).do("lost", "start >NEAR >FAR end")
		e.restartHome(s)
		s.Pass(5 * time.Second)
		m.do("lost", "prepare=100")
		e.answer(wire.TypeXAPrepare, mq.XARolledBackOther)
		m.do("refused", "start >NEAR >FAR end prepare=100").do("in one phase", "start >NEAR >FAR end one-phase=100")
		s.Same("here and at home", e.settled(s), "[] []")
	})
}

func TestADecisionWaitsForHomeAndRecoveryDoesNot(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		stranger := manage(s, e.home.Call()).do("stranger", "start >OTHER end prepare")
		manage(s, e.gateway.Call()).do("yes", "start >NEAR >FAR end prepare").do("no", "start >NEAR >FAR end prepare")
		s.Same("listed with home up", manage(s, e.gateway.Call()).recover(), "[no yes]")
		stranger.do("stranger", "rollback")
		e.home.Stop()
		m := manage(s, restart(e.gateway).Call())
		s.Same("listed with home down", m.recover(), "[no yes]")
		m.do("yes", "commit commit rollback=-6").do("no", "rollback")
		s.Same("decided", []any{m.recover(), slices.Sorted(slices.Values(states(restart(e.gateway))))}, "[[] [committing at home rolling back at home]]")
		e.gateway.Reload(routes("", "local_queues: {NEAR: }\n"+homeAt("ELSEWHERE:1414", "")))
		e.home.Start()
		s.Same("told where the work was begun", e.settled(s), "[yes] [yes]")
	})
}

func TestAOnePhaseCommitThatACrashCatches(t *testing.T) {
	for step, want := range map[wire.Type]string{wire.TypeXAPrepare: "[] []", wire.TypeXACommit: "[x] [x]"} {
		t.Run(step.String(), func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				e := newEstate(s, "", "")
				m, release := manage(s, e.gateway.Call()).do("x", "start >NEAR >FAR end"), make(chan struct{})
				e.actor.Follow(stage.Script{Request: func(s wire.Segment) {
					if s.Type == step {
						<-release
					}
				}})
				s.Must(m.Link.Forward(wire.XA{Type: wire.TypeXACommit, Flags: mq.XAOnePhase, XID: wire.XID{Format: 1, Global: "x", Branch: "b"}}.Segment(m.Header)))
				s.Pass(time.Millisecond)
				s.Same("listed meanwhile", manage(s, e.gateway.Call()).recover(), "[]")
				e.gateway.Crash()
				close(release)
				s.Pass(time.Second)
				s.Same("listed afterwards", manage(s, e.gateway.Start().Call()).recover(), "[]")
				s.Same("here and at home", e.settled(s), want)
			})
		})
	}
}

func TestHomesHeuristicOutcomeIsReported(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		m := manage(s, e.gateway.Call()).do("x", "start >NEAR >FAR end prepare")
		e.home.Command(command.Request{Command: "resolve", Name: e.home.Display().Branches[0].ID})
		m.do("x", "commit=5")
		s.Same("shown", []any{states(e.gateway), m.recover()}, "[[heuristic damage] [x]]")
		m.do("x", "forget")
		s.Same("here and at home", e.settled(s), "[x] []")
	})
}

func TestNoBranchIsDeniedWhileATakeoverIsUnfinished(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n, other := s.Start("GW", withOther), s.Start("OLD", withOther)
		s.Must(n.Store.ExpectPrepared(other.Store.ID(), true))
		manage(s, restart(n).Call()).do("x", "commit=-7 rollback=-7")
		s.Same("recover", manage(s, n.Call()).XA(wire.TypeXARecover, mq.XAStartScan, "").Return, mq.XAUnavailable)
		n.Command(command.Request{Command: "resolve", Name: other.Store.ID(), Forget: true})
		manage(s, n.Call()).do("x", "commit=-4")
	})
}
