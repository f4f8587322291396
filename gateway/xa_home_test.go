package gateway_test

import (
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

// sides is what can be got from NEAR, and from FAR at home.
type sides struct{ Near, Far []string }

// held takes bodies with spaces between them.
func held(near, far string) sides { return sides{strings.Fields(near), strings.Fields(far)} }

// settled waits until neither side holds a branch, and returns what each then has.
func (e estate) settled(s *stage.Stage) sides {
	s.Helper()
	s.Within(time.Minute, "both sides to settle", func() bool { return len(states(e.gateway))+len(states(e.home)) == 0 })
	return sides{available(e.gateway, "NEAR"), available(e.home, "FAR")}
}

func TestXAOnBothSides(t *testing.T) {
	for steps, want := range map[string]sides{
		"start <FAR >NEAR end prepare commit":                              held("x", ""),
		"start <FAR >NEAR end prepare rollback":                            held("", "old"),
		"start <FAR >NEAR end rollback":                                    held("", "old"),
		"start <FAR >NEAR end one-phase":                                   held("x", ""),
		"start >FAR suspend resume >FAR end join >NEAR end prepare commit": held("x", "old x x"),
		"start >FAR end prepare commit":                                    held("", "old x"),
		"start <OTHER=2033 end prepare=3":                                  held("", "old"),
		"start <OTHER=2033 >NEAR end prepare commit":                       held("x", "old"),
		"start >FAR >NEAR fail prepare=100":                                held("", "old"),
	} {
		t.Run(steps, func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				e := newEstate(s, "", "")
				e.home.Put("FAR", "old")
				m := manage(s, e.gateway.Call()).do("x", steps)
				s.Equal("here and at home", e.settled(s), want)
				s.Equal("plain work afterwards", []any{put1(m.Caller, queue("FAR"), inUnit, ""), m.Commit()}, []any{mq.OK, mq.OK})
			})
		})
	}
}

func TestHomeGetsAnXIDOfOurOwnThatIsStoredFirst(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		calls := homeTraffic(e)
		m := manage(s, e.gateway.Call()).do("x", "start >FAR >NEAR end")
		s.Equal("its format", calls()[0].XID.Format, int32(0x7A6D7164))
		var stored []string
		e.actor.Follow(stage.Script{Request: func(wire.Segment) { stored = states(e.gateway) }})
		m.do("x", "prepare")
		s.Equal("stored before home prepared", stored, []string{"prepared"})
	})
}

func TestABreakAtEachStepOfABranch(t *testing.T) {
	for step, c := range map[wire.Type]struct {
		steps string
		want  sides
	}{
		wire.TypeXAStart:    {"start >NEAR >FAR=2102 end rollback", held("", "")},
		wire.TypePut1:       {"start >NEAR >FAR=2102 >FAR=2003 end=100 prepare=100", held("", "")},
		wire.TypeXAEnd:      {"start >NEAR >FAR end=100 prepare=100", held("", "")},
		wire.TypeXAPrepare:  {"start >NEAR >FAR end prepare=100", held("", "")},
		wire.TypeXACommit:   {"start >NEAR >FAR end prepare commit", held("x", "x")},
		wire.TypeXARollback: {"start >NEAR >FAR end prepare rollback", held("", "")},
	} {
		t.Run(step.String(), func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				e := newEstate(s, "", "")
				e.breakAt(step.Reply())
				manage(s, e.gateway.Call()).do("x", c.steps)
				s.Equal("here and at home", e.settled(s), c.want)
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
		s.Equal("here and at home", e.settled(s), held("", ""))
	})
}

func TestADecisionWaitsForHomeAndRecoveryDoesNot(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		e := newEstate(s, "", "")
		stranger := manage(s, e.home.Call()).do("stranger", "start >OTHER end prepare")
		manage(s, e.gateway.Call()).do("yes", "start >NEAR >FAR end prepare").do("no", "start >NEAR >FAR end prepare")
		s.Equal("listed with home up", manage(s, e.gateway.Call()).recover(), []string{"no", "yes"})
		stranger.do("stranger", "rollback")
		e.home.Stop()
		m := manage(s, restart(e.gateway).Call())
		s.Equal("listed with home down", m.recover(), []string{"no", "yes"})
		m.do("yes", "commit commit rollback=-6").do("no", "rollback")
		s.Equal("decided", []any{m.recover(), slices.Sorted(slices.Values(states(restart(e.gateway))))},
			[]any{[]string{}, []string{"committing at home", "rolling back at home"}})
		e.gateway.Reload(routes("", "local_queues: {NEAR: }\n"+homeAt("ELSEWHERE:1414", "")))
		e.home.Start()
		s.Equal("told where the work was begun", e.settled(s), held("yes", "yes"))
	})
}

func TestAOnePhaseCommitThatACrashCatches(t *testing.T) {
	for step, want := range map[wire.Type]sides{wire.TypeXAPrepare: held("", ""), wire.TypeXACommit: held("x", "x")} {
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
				s.Equal("listed meanwhile", manage(s, e.gateway.Call()).recover(), []string{})
				e.gateway.Crash()
				close(release)
				s.Pass(time.Second)
				s.Equal("listed afterwards", manage(s, e.gateway.Start().Call()).recover(), []string{})
				s.Equal("here and at home", e.settled(s), want)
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
		s.Equal("shown", []any{states(e.gateway), m.recover()}, []any{[]string{"heuristic damage"}, []string{"x"}})
		m.do("x", "forget")
		s.Equal("here and at home", e.settled(s), held("x", ""))
	})
}

func TestNoBranchIsDeniedWhileATakeoverIsUnfinished(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n, other := s.Start("GW", withOther), s.Start("OLD", withOther)
		s.Must(n.Store.Takeovers.SetAwaited(other.Store.ID(), true))
		manage(s, restart(n).Call()).do("x", "commit=-7 rollback=-7")
		s.Equal("recover", manage(s, n.Call()).XA(wire.TypeXARecover, mq.XAStartScan, "").Return, mq.XAUnavailable)
		n.Command(command.Request{Command: "resolve", Name: other.Store.ID(), Forget: true})
		manage(s, n.Call()).do("x", "commit=-4")
	})
}
