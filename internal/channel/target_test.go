package channel_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/internal/stage"
)

func TestMarkersGoByDemandOrByMQGETAsAgreed(t *testing.T) {
	for _, plain := range []bool{false, true} {
		t.Run(fmt.Sprint("MQGET=", plain), func(t *testing.T) {
			var calls tally
			play(t, exactlyOnce, stage.Script{PlainGet: plain, Request: calls.see}, func(p pair) {
				p.gateway.Put("RQ", "a")
				p.delivers("a")
				p.Same("MQGETs and demands", []bool{calls.of(wire.TypeGet) > 0, calls.of(wire.TypeDemand) > 0}, []bool{plain, !plain})
			})
		})
	}
}

func TestASlowGreetingHasTheWholeTimeout(t *testing.T) {
	play(t, exactlyOnce, stage.Script{Greeting: 9 * time.Second}, func(p pair) {
		p.Within(10*time.Second, "the channel", func() bool { return p.route().Available })
	})
}

func TestStoppingBacksOutAndThenDisconnects(t *testing.T) {
	play(t, exactlyOnce, stage.Script{}, func(p pair) {
		var said []wire.Type
		p.actor.Follow(stage.Script{Request: func(s wire.Segment) { said = append(said, s.Type) }})
		p.command("stop")
		p.Pass(0)
		p.Same("the last words", said, []wire.Type{wire.TypeBackout, wire.TypeDisconnect, wire.TypeSocketAction})
	})
}

func TestARefusedPasswordIsSeldomTried(t *testing.T) {
	for name, conname := range map[string]string{"the first address is down": "[down, ibm]", "both refuse": "[ibm, ibm2]"} {
		t.Run(name, func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				var tries atomic.Int64
				script, path := stage.Script{Connect: func(password string) mq.Reason {
					if tries.Add(1); password != "right" {
						return mq.NotAuthorized
					}
					return mq.OK
				}}, filepath.Join(s.TempDir(), "password")
				target := s.Start("T1", targetQueues)
				s.Act("ibm:1414", target, script)
				s.Act("ibm2:1414", target, script)
				s.Must(os.WriteFile(path, []byte("wrong"), 0o600))
				gateway := s.Start("GW", fmt.Sprintf(`xmitqs:
  X1: &one {channel: {svrconn: APP.SVRCONN, conname: %s, user: app, password_file: %q, password_without_tls: true}}
  X2: *one
  X3: *one`, conname, path))
				s.Pass(time.Minute)
				s.Same("tries in the first minute, by three channels", tries.Load(), 3)
				s.Contains(gateway.Xmitq("X1").Problem, "2035", "the next try is at")
				s.Pass(9 * time.Minute)
				s.Same("tries in ten minutes", tries.Load(), 4)
				gateway.Command(command.Request{Command: "start", Name: "X1"})
				s.Pass(time.Second)
				s.Same("tries after start", tries.Load(), 5)
				s.Must(os.WriteFile(path, []byte("right"), 0o600))
				s.Pass(time.Second)
				for _, x := range gateway.Display().Xmitqs {
					s.Same(x.Name, x.ChannelState, channel.Running)
				}
			})
		})
	}
}

func TestAnAcceptedLoginDoesNotRenewTheTriesOfARefusedOne(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		var refusals atomic.Int64
		target, dir := s.Start("T1", "{}"), s.TempDir()
		s.Act("ibm:1414", target, stage.Script{Connect: func(password string) mq.Reason {
			if password == "one" {
				refusals.Add(1)
			}
			return mq.NotAuthorized
		}})
		routes := "xmitqs:\n"
		for _, word := range []string{"one", "two"} {
			s.Must(os.WriteFile(filepath.Join(dir, word), []byte(word), 0o600))
			// T1 accepts the login and lacks the sync queue, so each channel connects again and again.
			routes += fmt.Sprintf("  %s: {channel: {svrconn: APP, conname: [ibm, T1], sync_queue: SYNC, user: app, password_file: %q, password_without_tls: true}}\n", word, filepath.Join(dir, word))
		}
		s.Start("GW", routes)
		s.Pass(time.Minute)
		s.Same("refusals of one password", refusals.Load(), 1)
	})
}

func TestAnAddressThatRefusesTheLoginHidesNoOther(t *testing.T) {
	stage.Play(t, func(s *stage.Stage) {
		s.Act("ibm:1414", s.Start("T1", targetQueues), stage.Script{Connect: func(string) mq.Reason { return mq.NotAuthorized }})
		gateway := s.Start("GW", "xmitqs: {X1: {channel: {svrconn: APP.SVRCONN, conname: [ibm, T1]}}}")
		s.Within(6*time.Second, "the channel", func() bool { return gateway.Xmitq("X1").ChannelState == channel.Running })
	})
}

func TestAQueueWithNoReaderIsNotAlwaysUnread(t *testing.T) {
	triggered := answering(wire.TypeInquire.Reply(), func(r []field.Record) {
		if q := r[1].(*wire.Inquire); slices.Contains(q.Selectors, mq.AttrTriggerControl) {
			q.Ints[2] = 1
		}
	})
	for name, c := range map[string]struct {
		keys   string
		script stage.Script
		unread bool
	}{"plain": {unread: true}, "triggered": {script: triggered}, "shared": {keys: "watch_readers: false"}} {
		t.Run(name, func(t *testing.T) {
			play(t, "watch_remote: true, "+c.keys, c.script, func(p pair) {
				route := p.gateway.Gateway.Table().Resolve("RQ", "").Remote.Routes[0]
				p.Same("no reader", p.gateway.Channels.RouteState(route).NoReader, c.unread)
			})
		})
	}
}

func TestASecurityPolicyIsWarnedOf(t *testing.T) {
	policy := make([]byte, 36)
	for _, n := range []uint32{3, 16, 5, 1, 3, 16, 7, 4} {
		policy = binary.BigEndian.AppendUint32(policy, n)
	}
	play(t, "", answering(wire.TypeSPI.Reply(), func(r []field.Record) {
		if spi := r[1].(*wire.SPI); spi.Verb == wire.VerbOpen {
			spi.Own.Content = slices.Concat(spi.Own.Content, policy)
		}
	}), func(p pair) {
		p.Contains(p.gateway.Xmitq("X1").Warnings, "EVENTS: it has an Advanced Message Security policy")
		p.gateway.Put("RQ", "a")
		p.delivers("a")
	})
}

func TestAQueueThatWouldNotOpenGetsNoTrialToFireItsTrigger(t *testing.T) {
	play(t, "", stage.Script{Open: func(string) mq.Reason { return mq.NotAuthorized }}, func(p pair) {
		var calls tally
		p.Same("available", p.route().Available, false)
		p.actor.Follow(stage.Script{Request: calls.see})
		p.Within(2*time.Second, "the route", func() bool { return p.route().Available })
		p.Same("puts", calls.of(wire.TypePut), 0)
	})
}

const twoRoutes = `
routed_queues: {RQ: {swing_after: 100ms, bind: put, routes: [{xmitq: X1, remote_queue: EVENTS, remote_qmgr: T1, rank: 1}, {xmitq: X2, remote_queue: EVENTS, remote_qmgr: T2}]}}
xmitqs:
  X1: {channel: {svrconn: APP.SVRCONN, conname: ibm, sync_queue: SYNC}}
  X2: {channel: {svrconn: APP.SVRCONN, conname: T2, sync_queue: SYNC}}`

func TestARestoredCopyIsNotSwung(t *testing.T) {
	for _, restored := range []string{"elsewhere", "in place"} {
		t.Run(restored, func(t *testing.T) {
			play(t, exactlyOnce, stage.Script{}, func(p pair) {
				other, withoutSwing := p.Start("T2", targetQueues), strings.Replace(twoRoutes, "swing_after: 100ms, ", "", 1)
				p.gateway.Reload(withoutSwing)
				p.target.Stop()
				p.gateway.Put("RQ", "once")
				p.gateway.Stop()
				copied := p.copyOfStore()
				p.target.Start()
				p.gateway.Start()
				p.delivers("once")
				p.gateway.Reload(twoRoutes)
				p.gateway.Stop()

				if restored == "elsewhere" { // the files tell, though the target cannot be asked
					p.gateway.Dir = copied
					p.target.Stop()
					p.gateway.Start()
				} else { // as from a snapshot, where only the marker tells, and late
					p.Must(os.RemoveAll(filepath.Join(p.gateway.Dir, "badger")))
					p.Must(exec.Command("cp", "-r", copied+"/.", p.gateway.Dir).Run())
					p.actor.Follow(stage.Script{Greeting: time.Second})
					p.gateway.Start()
					p.Pass(5 * time.Second)
					p.Same("state", p.gateway.Xmitq("X1").ChannelState, channel.Resolving)
					p.target.Stop()
					p.gateway.Stop()
					p.gateway.Start()
				}
				p.Pass(10 * time.Second)
				p.Same("sent to the other target", other.Depth("EVENTS"), 0)
				p.Contains(p.gateway.Xmitq("X1").Warnings, "restored copy")
				p.command("swing")
				p.Within(time.Second, "an operator's swing", func() bool { return other.Depth("EVENTS") == 1 })
			})
		})
	}
}

func (p pair) copyOfStore() string {
	copied := p.TempDir()
	p.Must(exec.Command("cp", "-r", p.gateway.Dir+"/.", copied).Run())
	return copied
}

func TestARestoredCopyDoesNotSendToAnotherAddress(t *testing.T) {
	play(t, exactlyOnce, stage.Script{}, func(p pair) {
		other := p.Start("T2", targetQueues)
		p.command("stop")
		p.gateway.Put("RQ", "once")
		p.gateway.Reload(strings.Replace(routesWith(exactlyOnce), "ibm", "[ibm, T2]", 1))
		p.gateway.Stop()
		p.gateway.Dir = p.copyOfStore()
		p.target.Stop()
		p.gateway.Start()
		p.command("start")
		p.Pass(5 * time.Second)
		p.Contains(p.gateway.Xmitq("X1").Problem, "may be a copy")
		p.Same("markers at the other address", other.Depth("SYNC"), 0)
		p.command("resolve")
		p.Within(time.Second, "the channel", func() bool { return p.gateway.Xmitq("X1").ChannelState == channel.Running })
	})
}

func TestTheOriginalIsStillSwungAfterARestart(t *testing.T) {
	play(t, exactlyOnce, stage.Script{}, func(p pair) {
		other := p.Start("T2", targetQueues)
		p.target.Stop()
		p.gateway.Put("RQ@T1", "stays")
		p.gateway.Reload(twoRoutes)
		p.gateway.Stop()
		p.gateway.Start().Put("RQ", "moves")
		p.Within(time.Second, "the swing", func() bool { return other.Depth("EVENTS") == 1 })
	})
}

// farAway answers each call but a put after 20 ms, and notes the size of each batch that is committed.
func farAway(script stage.Script) (_ stage.Script, batches func() []int) {
	var mu sync.Mutex
	var sizes []int
	script.Request = func(s wire.Segment) {
		if s.Type != wire.TypePut {
			time.Sleep(20 * time.Millisecond)
		}
	}
	script.Commit = func(puts []stage.Put) mq.Reason {
		mu.Lock()
		defer mu.Unlock()
		if n := len(slices.DeleteFunc(slices.Clone(puts), func(p stage.Put) bool { return p.Queue == "SYNC" })); n > 0 {
			sizes = append(sizes, n)
		}
		return mq.OK
	}
	return script, func() []int {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(sizes)
	}
}

func TestBatchesGrowBehindALongLinkUnlessTheFileBoundsThem(t *testing.T) {
	for keys, want := range map[string]string{
		exactlyOnce:                     "[250 500 250 250]", // the second backlog starts afresh
		exactlyOnce + "batch_size: 250": "[250 250 250 250 250]",
		"":                              "[250 250 250 250 250]", // a batch is what a failure can repeat
	} {
		t.Run(keys, func(t *testing.T) {
			script, batches := farAway(stage.Script{})
			play(t, keys, script, func(p pair) {
				p.gateway.Put("RQ", stage.Numbered("m", 750)...)
				p.drainsWithin(5 * time.Second)
				p.gateway.Put("RQ", stage.Numbered("n", 500)...)
				p.delivers(append(stage.Numbered("m", 750), stage.Numbered("n", 500)...)...)
				p.Same("batches", batches(), want)
			})
		})
	}
}

func TestAGrownBatchIsNotResentWholeWithAWaitForEachPut(t *testing.T) {
	var stats atomic.Int64
	script, batches := farAway(answering(wire.TypeStat.Reply(), func(r []field.Record) {
		if stats.Add(1) == 2 {
			r[1].(*wire.Stat).Succeeded++
		}
	}))
	play(t, exactlyOnce, script, func(p pair) {
		p.gateway.Put("RQ", stage.Numbered("m", 1000)...)
		p.delivers(stage.Numbered("m", 1000)...)
		p.Same("batches", batches(), "[250 250 500]")
	})
}

func TestAGrownBatchInDoubtArrivesOnce(t *testing.T) {
	for name, reason := range map[string]mq.Reason{"committed": mq.ConnectionStopping, "backed out": mq.QMgrQuiescing} {
		t.Run(name, func(t *testing.T) {
			script, _ := farAway(stage.Script{})
			fault := once(reason)
			script.Commit = func(puts []stage.Put) mq.Reason {
				if len(puts) > 500 {
					return fault()
				}
				return mq.OK
			}
			play(t, exactlyOnce, script, func(p pair) {
				p.gateway.Put("RQ", stage.Numbered("m", 1000)...)
				p.delivers(stage.Numbered("m", 1000)...)
				p.Same("the fault was used", fault(), mq.OK)
			})
		})
	}
}
