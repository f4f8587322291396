package gateway_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/stage"
)

// manager is a connection that a transaction manager drives.
type manager struct {
	*stage.Caller
	s *stage.Stage
}

func manage(s *stage.Stage, c *stage.Caller) manager {
	s.Equal("xa_open", c.XA(wire.TypeXAOpen, 0, "").Return, mq.XAOK)
	return manager{c, s}
}

var xaSteps = map[string]struct {
	t     wire.Type
	flags int32
}{
	"start": {wire.TypeXAStart, 0}, "join": {wire.TypeXAStart, mq.XAJoin}, "resume": {wire.TypeXAStart, mq.XAResume},
	"end": {wire.TypeXAEnd, mq.XASuccess}, "suspend": {wire.TypeXAEnd, mq.XASuspend}, "fail": {wire.TypeXAEnd, mq.XAFail},
	"prepare": {wire.TypeXAPrepare, 0}, "commit": {wire.TypeXACommit, 0}, "one-phase": {wire.TypeXACommit, mq.XAOnePhase},
	"rollback": {wire.TypeXARollback, 0}, "forget": {wire.TypeXAForget, 0}, "close": {wire.TypeXAClose, 0},
	"bad-flags": {wire.TypeXAPrepare, mq.XAJoin}, "async": {wire.TypeXAPrepare, mq.XAAsyncFlag},
}

// do takes steps in a branch. A step is an XA call, ">Q" to put the branch's name to Q, or "<Q" to get from it.
// Each must succeed, unless it ends in "=" and its code.
func (m manager) do(branch, steps string) manager {
	m.s.Helper()
	for _, step := range strings.Fields(steps) {
		name, want, _ := strings.Cut(step, "=")
		var got int
		switch call := xaSteps[name]; name[0] {
		case '>':
			got = int(put1(m.Caller, queue(name[1:]), inUnit, branch))
		case '<':
			got = int(m.Get(m.Open(name[1:], inAndOut), inUnit).Note.Value)
		default:
			got = int(m.XA(call.t, call.flags, branch).Return)
		}
		code, err := strconv.Atoi(cmp.Or(want, "0"))
		m.s.Must(err)
		m.s.Equal(branch+": "+step+" in "+steps, got, code)
	}
	return m
}

func (m manager) recover() (names []string) {
	for flags := int32(mq.XAStartScan); ; flags = 0 {
		found := m.XA(wire.TypeXARecover, flags, "").Found
		if len(found) == 0 {
			slices.Sort(names)
			return names
		}
		for _, xid := range found {
			names = append(names, xid.Global)
		}
	}
}

func (m manager) hangUp() {
	m.Link.Close()
	m.s.Pass(time.Millisecond)
}

func restart(n *stage.Node) *stage.Node { n.Stop(); return n.Start() }

func states(n *stage.Node) (states []string) {
	for _, b := range n.Display().Branches {
		states = append(states, b.State)
	}
	return states
}

// available lists what a reader could get now.
func available(n *stage.Node, name string) (bodies []string) {
	c := n.Call()
	defer c.Link.Close()
	h := c.Open(name, inAndOut)
	for got := c.Get(h, inUnit); got.Note.Code == 0; got = c.Get(h, inUnit) {
		bodies = append(bodies, got.Body)
	}
	c.BackOut()
	return bodies
}

func TestXACalls(t *testing.T) {
	for steps, want := range map[string]string{
		"start <OTHER >OTHER end prepare commit commit=-4":                         "x",
		"start <OTHER >OTHER end prepare rollback rollback=-4":                     "old",
		"start >OTHER end one-phase":                                               "old x",
		"start >OTHER end rollback":                                                "old",
		"start >OTHER suspend resume >OTHER end join >OTHER end prepare commit":    "old x x x",
		"start >OTHER suspend end prepare commit":                                  "old x",
		"start >OTHER suspend rollback resume=-4":                                  "old",
		"start end prepare=3 commit=-4":                                            "old",
		"start >OTHER fail join=100 prepare=100 rollback=-4":                       "old",
		"start >OTHER fail one-phase=100":                                          "old",
		"start >OTHER prepare=-6 commit=-6 rollback=-6 close=-6 start=-6 end":      "old",
		"start >OTHER end commit=-6 end=-6 resume=-6 start=-8 forget=-6 one-phase": "old x",
		"start >OTHER suspend prepare=-6 join=-6 one-phase=-6":                     "old",
		"start >OTHER end prepare prepare=-6 one-phase=-6 join=-6 start=-8":        "old",
		"end=-4 prepare=-4 commit=-4 forget=-4 join=-4 bad-flags=-5 async=-2":      "old",
		">OTHER start=-9": "old",
		"close start=-6":  "old",
	} {
		t.Run(steps, func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				n := s.Start("GW", withOther)
				n.Put("OTHER", "old")
				manage(s, n.Call()).do("x", steps)
				s.Equal("available", available(n, "OTHER"), strings.Fields(want))
			})
		})
	}
}

func TestABranchBelongsToTheGateway(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", withOther)
		a, b := manage(s, n.Call()), manage(s, n.Call())
		a.do("joined", "start >OTHER end").do("prepared", "start >OTHER end prepare").do("ended", "start >OTHER end").do("active", "start >OTHER")
		s.Equal("MQCMIT and MQBACK in a branch", []any{a.Commit(), a.BackOut()}, []any{mq.EnvironmentError, mq.EnvironmentError})
		b.do("joined", "join >OTHER end prepare commit")
		a.hangUp()
		b.do("ended", "prepare=-4").do("active", "rollback=-4")
		s.Equal("listed, available, and the depth", []any{b.recover(), available(n, "OTHER"), n.Depth("OTHER")}, []any{[]string{"prepared"}, []string{"joined", "joined"}, 3})
		b.do("prepared", "commit")
		s.Equal("at the end", []any{b.recover(), available(n, "OTHER")}, []any{[]string{}, []string{"joined", "joined", "prepared"}})
	})
}

func TestRecoveryAfterARestart(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", withOther+"limits: {prepared: 40}")
		n.Put("OTHER", "taken", "returned")
		m, names := manage(s, n.Call()), stage.Numbered("x", 38)
		m.do("takes", "start <OTHER end prepare").do("returns", "start <OTHER end prepare")
		for _, name := range names {
			m.do(name, "start >OTHER end prepare")
		}
		m.do("too many", "start >OTHER end prepare=104")
		m = manage(s, restart(n).Call())
		s.Equal("listed, over three replies", m.recover(), slices.Sorted(slices.Values(append(names, "takes", "returns"))))
		s.Equal("available", available(n, "OTHER"), []string{})
		m.do("takes", "commit").do("returns", "rollback").do("x7", "commit").do("x8", "rollback")
		s.Equal("after another restart", []any{available(restart(n), "OTHER"), len(states(n))}, []any{[]string{"returned", "x7"}, 36})
	})
}

func TestOnlyItsUserDecidesABranch(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", withOther+users(""))
		manage(s, s.Call(as(n, "alice", secret))).do("x", "start >OTHER end prepare")
		restart(n)
		bob, alice := manage(s, s.Call(as(n, "bob", secret))), manage(s, s.Call(as(n, "alice", secret)))
		s.Equal("listed", []any{bob.do("x", "commit=-7 rollback=-7").recover(), alice.recover()}, []any{[]string{"x"}, []string{"x"}})
		alice.do("x", "commit")
	})
}

func TestABranchDecidedByHand(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", withOther)
		m := manage(s, n.Call())
		for _, name := range []string{"yes", "no", "orphan"} {
			m.do(name, "start >OTHER end prepare")
			s.Pass(time.Second)
		}
		shown := n.Display().Branches
		_, err := n.Try(command.Request{Command: "resolve", Name: shown[2].ID, Forget: true})
		s.Contains(err, "not decided yet")
		for i, b := range shown {
			n.Command(command.Request{Command: "resolve", Name: b.ID, Commit: i == 0})
		}
		n.Command(command.Request{Command: "resolve", Name: shown[2].ID, Forget: true})
		m = manage(s, restart(n).Call())
		s.Equal("shown", []any{states(n), m.recover(), available(n, "OTHER")},
			[]any{[]string{"heuristic commit", "heuristic rollback"}, []string{"no", "yes"}, []string{"yes"}})
		m.do("yes", "rollback=7 commit=7 forget commit=-4").do("no", "commit=6 forget")
		s.Equal("forgotten", states(restart(n)), []string{})
	})
}

func TestAPreparedBranchFollowsASwingAndMovemsgs(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		old := s.Start("OLD", routes("", withOther))
		old.Put("OTHER", "kept", "taken")
		manage(s, old.Call()).do("no", "start <OTHER end prepare").do("x", "start >RQ <OTHER end prepare")
		from := slices.IndexFunc([]string{"X1", "X2", "X3"}, func(name string) bool { return old.Depth(name) == 1 }) + 1
		to := fmt.Sprint("X", from%3+1)
		old.Command(command.Request{Command: "swing", Name: fmt.Sprint("X", from), To: to})
		s.Equal("the depth where it will go", restart(old).Depth(to), 1)
		old.Stop()
		n := s.Start("NEW", routes("", withOther))
		n.Command(command.Request{Command: "movemsgs", Name: old.Dir})
		m := manage(s, restart(n).Call())
		s.Equal("taken over", []any{m.recover(), available(n, "OTHER")}, []any{[]string{"no", "x"}, []string{}})
		m.do("x", "commit").do("no", "rollback")
		target := s.Start("T"+to[1:], rig.TargetRoutes)
		s.Pass(10 * time.Minute)
		s.Equal("decided", []any{target.Bodies("EVENTS"), available(n, "OTHER")}, []any{[]string{"x"}, []string{"kept"}})
	})
}

func TestQuiesceWaitsForAPreparedBranch(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		n := s.Start("GW", withOther)
		c := reconnecting(s, n)
		m := manage(s, c).do("x", "start >OTHER end prepare")
		_, err := n.Try(command.Request{Command: "quiesce", Timeout: time.Minute})
		s.Contains(err, "prepared")
		s.Equal("it was not asked to move", c.IsQuiet(time.Minute), true)
		m.do("x", "rollback").hangUp()
		n.Command(command.Request{Command: "quiesce", Timeout: time.Minute})
	})
}
