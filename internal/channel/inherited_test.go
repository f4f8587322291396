package channel_test

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/test/stage"
)

const twoRoutes = `
routed_queues:
  RQ: {swing_after: 100ms, bind: put, routes: &both [{xmitq: X1, remote_queue: EVENTS, remote_qmgr: T1, rank: 1}, {xmitq: X2, remote_queue: EVENTS, remote_qmgr: T2}]}
  KEYED: {swing_after: 100ms, bind: key, key: "body[0:1]", routes: *both}
xmitqs:
  X1: {channel: {svrconn: APP.SVRCONN, conname: ibm, sync_queue: SYNC}}
  X2: {channel: {svrconn: APP.SVRCONN, conname: T2, sync_queue: SYNC}}`

// restore lets the gateway deliver what it holds, and then puts back in place a snapshot from
// before. It leaves the gateway stopped.
func (p pair) restore(delivered ...string) {
	p.Helper()
	p.gateway.Stop()
	snapshot := p.TempDir()
	p.Must(os.CopyFS(snapshot, os.DirFS(p.gateway.Dir)))
	p.target.Stop()
	p.target.Start()
	p.gateway.Start()
	p.delivers(delivered...)
	p.gateway.Stop()
	p.gateway.Dir = snapshot
}

func (p pair) resolve(commit bool) (shown *display.Stake, outcome command.Outcome) {
	p.Helper()
	result, err := p.gateway.Try(command.Request{Command: "stake", Name: "X1"})
	p.Must(err)
	shown = result.(*display.Stake)
	return shown, p.gateway.Command(command.Request{Command: "resolve", Name: "X1", Commit: commit, Batch: shown.Since})
}

func TestWhatWasStoredBeforeAStartIsNotSwung(t *testing.T) {
	play(t, exactlyOnce, stage.Script{}, func(p pair) {
		other := p.Start("T2", targetQueues)
		p.gateway.Reload(strings.ReplaceAll(twoRoutes, "swing_after: 100ms, ", ""))
		p.target.Stop()
		p.gateway.Put("RQ", "old")
		p.gateway.Put("KEYED", "a old")
		p.restore("old", "a old")
		p.target.Stop()
		p.gateway.Start()
		p.gateway.Put("RQ", "new")
		p.gateway.Put("KEYED", "a new", "b new")
		p.gateway.Reload(twoRoutes)
		p.Pass(time.Minute)
		p.Equal("swung", other.Bodies("EVENTS"), []string{"new", "b new"})
		p.Contains(p.gateway.Xmitq("X1").Warnings, "restored copy", "2 messages")
		p.command("swing")
		p.Pass(time.Second)
		p.Equal("by an operator", other.Bodies("EVENTS")[2:], []string{"old", "a old", "a new"})
	})
}

func TestABacklogIsSwungOnceItsMarkerWasFoundOrIfThereIsNone(t *testing.T) {
	for name, file := range map[string]string{"found": twoRoutes, "none": strings.Replace(twoRoutes, "SYNC", "none", 1)} {
		t.Run(name, func(t *testing.T) {
			play(t, exactlyOnce, refusing("", mq.QFull), func(p pair) {
				p.gateway.Reload(file)
				p.gateway.Put("RQ", "moves")
				p.gateway.Stop()
				if name == "none" {
					p.target.Stop()
				}
				p.gateway.Start()
				p.Pass(time.Second)
				p.target.Stop()
				other := p.Start("T2", targetQueues)
				p.Within(5*time.Second, "the swing", func() bool { return other.Depth("EVENTS") == 1 })
			})
		})
	}
}

func TestResolveDropsOrSendsARestoredBacklogAndNothingLater(t *testing.T) {
	for commit, want := range map[bool][]string{true: {"a", "b", "c", "d"}, false: {"a", "b", "a", "b", "c", "d"}} {
		t.Run(fmt.Sprint(commit), func(t *testing.T) {
			play(t, "", stage.Script{}, func(p pair) {
				p.target.Stop()
				p.gateway.Put("RQ", "a", "b")
				p.restore("a", "b")
				p.target.Stop()
				p.gateway.Start().Put("RQ", "c") // before the copy has learnt what it is
				p.gateway.Crash()
				p.target.Start()
				p.gateway.Start().Put("RQ", "d")
				p.Pass(time.Minute)
				p.Equal("before the verdict", p.target.Bodies("EVENTS"), []string{"a", "b"})
				shown, _ := p.resolve(commit)
				p.Equal("at stake", shown.Restored, 2)
				if commit { // the store cannot tell whether the original took c
					shown, _ = p.resolve(false)
					p.Equal("at stake next", shown.Restored, 1)
				}
				p.delivers(want...)
			})
		})
	}
}

func TestACopyThatHasMissedItsMarkerKeepsWhatItTookAcrossAStart(t *testing.T) {
	play(t, "", stage.Script{}, func(p pair) {
		p.gateway.Stop()
		empty := p.TempDir()
		p.Must(os.CopyFS(empty, os.DirFS(p.gateway.Dir)))
		p.gateway.Start().Put("RQ", "a")
		p.delivers("a")
		p.gateway.Stop()
		p.gateway.Dir = empty
		p.gateway.Start().Put("RQ", "after")
		p.gateway.Stop()
		p.gateway.Start()
		p.resolve(true)
		p.delivers("a", "after")
	})
}

func TestWhatTheOriginalTookBetweenItsOwnStartsIsNotSentAgain(t *testing.T) {
	play(t, "", stage.Script{}, func(p pair) {
		p.target.Stop()
		p.gateway.Put("RQ", "a")
		p.gateway.Stop()
		p.gateway.Start().Put("RQ", "b", "c")
		p.restore("a", "b", "c")
		p.gateway.Start().Put("RQ", "new")
		_, outcome := p.resolve(true)
		p.Contains(outcome.Summary, "1 message taken as delivered", "2 messages from before a later start")
		p.Pass(time.Minute)
		p.resolve(true)
		p.delivers("a", "b", "c", "new")
	})
}

func TestATakeoverOfACopyPutsNothingNewAtStake(t *testing.T) {
	play(t, "", stage.Script{}, func(p pair) {
		p.target.Stop()
		p.gateway.Put("RQ", "a")
		p.restore("a")
		p.gateway.Start().Put("RQ", "after")
		name := "X1@" + p.gateway.Store.ID()
		p.gateway.Stop()
		heir := p.Start("GW2", routesWith(""))
		heir.Command(command.Request{Command: "movemsgs", Name: p.gateway.Dir})
		p.Pass(time.Minute)
		_, err := heir.Try(command.Request{Command: "resolve", Name: name, Commit: true})
		p.Contains(err, "purge --older-than")
		name += "@" + heir.Store.ID()
		heir.Stop()
		last := p.Start("GW3", routesWith(""))
		last.Command(command.Request{Command: "movemsgs", Name: heir.Dir})
		p.Pass(time.Minute)
		_, err = last.Try(command.Request{Command: "resolve", Name: name, Commit: true})
		p.Contains(err, "purge --older-than")
		p.Equal("left", last.Bodies(name), []string{"a", "after"})
	})
}

func TestWhatAnInterruptedAutomaticSwingStillMovesIsInheritedThere(t *testing.T) {
	play(t, exactlyOnce, stage.Script{}, func(p pair) {
		other := p.Start("T2", targetQueues)
		p.gateway.Reload(strings.ReplaceAll(twoRoutes, "swing_after: 100ms, ", ""))
		p.target.Stop()
		p.gateway.Command(command.Request{Command: "suspend", Name: "X2"})
		p.gateway.Put("KEYED", "keyed")
		p.gateway.Put("RQ", "unbound")
		ways := `[{"xmitq":"X2","queue":"EVENTS","qmgr":"T2","weight":1}]`
		p.Must(p.gateway.Store.SetNote("swing/X1", []byte(`{"from":"X1","began":"2100-01-01T00:00:00Z","automatic":true,"ways":{"RQ":`+ways+`,"KEYED":`+ways+`}}`)))
		other.Stop()
		p.gateway.Stop()
		p.gateway.Start()
		p.Equal("on each", [][]string{p.gateway.Bodies("X1"), p.gateway.Bodies("X2")}, [][]string{{"unbound"}, {"keyed"}})
		p.Equal("inherited", p.gateway.Channels.Get("X2").CountInherited(), 1)
	})
}

func TestAMarkerThatGoesWhileTheChannelRunsPutsNoMessageAtStake(t *testing.T) {
	play(t, exactlyOnce, stage.Script{}, func(p pair) {
		_, err := p.target.Store.Queue("SYNC").Purge()
		p.Must(err)
		p.gateway.Put("RQ", "a")
		p.Pass(time.Minute)
		shown, outcome := p.resolve(true)
		p.Equal("at stake, and deleted", []int{shown.Restored, outcome.Count}, []int{0, 0})
		p.delivers("a")
	})
}

// loseACommit leaves the next batch in doubt and committed, with the target out of reach until it
// is started again.
func (p pair) loseACommit(put func()) {
	var lost atomic.Bool
	p.actor.Follow(stage.Script{
		Commit:  func([]stage.Put) mq.Reason { lost.Store(true); return mq.ConnectionStopping },
		Connect: func(string) mq.Reason { return map[bool]mq.Reason{true: mq.QMgrNotAvailable}[lost.Load()] },
	})
	put()
	p.Within(time.Second, "the doubt", func() bool { return p.gateway.Xmitq("X1").InDoubt > 0 })
	p.target.Stop()
	p.actor.Follow(stage.Script{})
}

func TestAVerdictOnACopysDoubtDoesNotSendWhatIsBehindIt(t *testing.T) {
	play(t, "", stage.Script{}, func(p pair) {
		p.loseACommit(func() { p.gateway.Put("RQ", "doubt") })
		p.gateway.Put("RQ", "behind")
		p.restore("doubt", "behind")
		p.gateway.Start()
		for _, want := range []string{"once the channel has found its marker", "1 message taken as delivered"} {
			p.Pass(time.Minute)
			_, outcome := p.resolve(true)
			p.Contains(outcome.Summary, want)
		}
		p.gateway.Put("RQ", "new")
		p.delivers("doubt", "behind", "new")
	})
}

func TestAnInheritedBacklogGoesToAnotherAddressOnlyIfTheLastOneAgrees(t *testing.T) {
	for _, last := range []string{"up", "down", "has delivered it"} {
		t.Run(last, func(t *testing.T) {
			play(t, "", stage.Script{}, func(p pair) {
				p.target.Stop()
				p.gateway.Put("RQ", "once")
				if last == "has delivered it" {
					p.restore("once")
				} else if p.gateway.Stop(); last == "up" {
					p.target.Start()
				}
				p.gateway.Routes(strings.Replace(routesWith(""), "ibm", "MOVED", 1))
				moved := p.Start("T1", targetQueues, "MOVED:1414")
				p.gateway.Start()
				p.Pass(time.Minute)
				if last != "up" {
					p.Contains(p.gateway.Xmitq("X1").Problem, "a copy", "zmqdr resolve")
					p.Equal("at the other address", moved.Depth("EVENTS")+moved.Depth("ZMQDR.SYNC"), 0)
					p.resolve(false)
				}
				p.Within(time.Second, "the message", func() bool { return moved.Depth("EVENTS") == 1 })
			})
		})
	}
}
