package channel_test

import (
	"fmt"
	"os"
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
	"github.com/zmqdr/zmqdr/test/stage"
)

func TestMarkersGoByDemandOrByMQGETAsAgreed(t *testing.T) {
	for _, plain := range []bool{false, true} {
		t.Run(fmt.Sprint("MQGET=", plain), func(t *testing.T) {
			var calls tally
			play(t, exactlyOnce, stage.Script{PlainGet: plain, Request: calls.see}, func(p pair) {
				p.gateway.Put("RQ", "a")
				p.delivers("a")
				p.Equal("MQGETs and demands", []bool{calls.of(wire.TypeGet) > 0, calls.of(wire.TypeDemand) > 0}, []bool{plain, !plain})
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
		p.Equal("the last words", said, []wire.Type{wire.TypeBackout, wire.TypeDisconnect, wire.TypeSocketAction})
	})
}

func TestARefusedPasswordIsSeldomTried(t *testing.T) {
	for name, conname := range map[string]string{"the first address is down": "[down, ibm]", "both refuse": "[ibm, ibm2]"} {
		t.Run(name, func(t *testing.T) {
			stage.Play(t, func(s *stage.Stage) {
				var tries atomic.Int64
				script, path := stage.Script{Connect: func(password string) mq.Reason {
					tries.Add(1)
					if password != "right" {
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
				s.Equal("tries in the first minute, by three channels", int(tries.Load()), 3)
				s.Contains(gateway.Xmitq("X1").Problem, "2035", "the next try is at")
				s.Pass(9 * time.Minute)
				s.Equal("tries in ten minutes", int(tries.Load()), 4)
				gateway.Command(command.Request{Command: "start", Name: "X1"})
				s.Pass(time.Second)
				s.Equal("tries after start", int(tries.Load()), 5)
				s.Must(os.WriteFile(path, []byte("right"), 0o600))
				s.Pass(time.Second)
				for _, x := range gateway.Display().Xmitqs {
					s.Equal(x.Name, x.ChannelState, channel.Running)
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
		s.Equal("refusals of one password", int(refusals.Load()), 1)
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
	triggered := stage.Answering(wire.TypeInquire.Reply(), func(r []field.Record) {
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
				p.Equal("no reader", p.gateway.Channels.RouteState(route).NoReader, c.unread)
			})
		})
	}
}

func TestAQueueWithASecurityPolicyGetsNoPlainMessage(t *testing.T) {
	play(t, "", stage.Protecting("EVENTS"), func(p pair) {
		p.gateway.Put("RQ", "a")
		p.gateway.Put("AUDIT", "goes past")
		p.Pass(time.Minute)
		p.Contains(p.route().Reason, "2063", "Advanced Message Security")
		p.Equal("delivered, and dead", []any{p.target.Depth("EVENTS"), p.target.Depth("OTHER"), p.deadLetters()}, []any{0, 1, []string{}})
		p.actor.Follow(stage.Script{})
		p.delivers("a")
	})
}

func TestAQueueThatWouldNotOpenGetsNoTrialToFireItsTrigger(t *testing.T) {
	play(t, atLeastOnce, stage.Script{Open: func(string) mq.Reason { return mq.NotAuthorized }}, func(p pair) {
		var calls tally
		p.Equal("available", p.route().Available, false)
		p.actor.Follow(stage.Script{Request: calls.see})
		p.Within(2*time.Second, "the route", func() bool { return p.route().Available })
		p.Equal("puts", calls.of(wire.TypePut), 0)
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
		if n := len(slices.DeleteFunc(slices.Clone(puts), func(p stage.Put) bool { return p.Queue != "EVENTS" })); n > 0 {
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
	for keys, want := range map[string][]int{
		exactlyOnce:                     {250, 500, 250, 250}, // the second backlog starts afresh
		exactlyOnce + "batch_size: 250": {250, 250, 250, 250, 250},
		atLeastOnce:                     {250, 250, 250, 250, 250}, // a batch is what a failure can repeat
	} {
		t.Run(keys, func(t *testing.T) {
			script, batches := farAway(stage.Script{})
			play(t, keys, script, func(p pair) {
				p.gateway.Put("RQ", stage.Numbered("m", 750)...)
				p.drainsWithin(5 * time.Second)
				p.gateway.Put("RQ", stage.Numbered("n", 500)...)
				p.delivers(append(stage.Numbered("m", 750), stage.Numbered("n", 500)...)...)
				p.Equal("batches", batches(), want)
			})
		})
	}
}

func TestAGrownBatchIsNotResentWholeWithAWaitForEachPut(t *testing.T) {
	var stats atomic.Int64
	script, batches := farAway(stage.Answering(wire.TypeStat.Reply(), func(r []field.Record) {
		if stats.Add(1) == 2 {
			r[1].(*wire.Stat).Succeeded++
		}
	}))
	play(t, exactlyOnce, script, func(p pair) {
		p.gateway.Put("RQ", stage.Numbered("m", 1000)...)
		p.delivers(stage.Numbered("m", 1000)...)
		p.Equal("batches", batches(), []int{250, 250, 500})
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
				p.Equal("the fault was used", fault(), mq.OK)
			})
		})
	}
}

func TestABatchGrowsOnlyIntoATenthOfTheRoom(t *testing.T) {
	for name, c := range map[string]struct {
		queue   string
		inquiry mq.Reason
		largest int
	}{
		"deep":    {"", mq.OK, 2000},
		"shallow": {"{max_depth: 5000}", mq.OK, 475}, // of the 4,750 that the first batch leaves
		"unknown": {"", mq.NotAuthorized, 250},
	} {
		t.Run(name, func(t *testing.T) {
			script, batches := farAway(stage.Script{})
			play(t, "", script, func(p pair) {
				p.target.Reload(strings.Replace(targetQueues, "EVENTS: ", "EVENTS: "+c.queue, 1))
				script.Open = func(string) mq.Reason { return c.inquiry } // the queue is open for output by now
				p.Pass(time.Second)
				p.actor.Follow(script)
				p.gateway.Put("RQ", stage.Numbered("m", 4000)...)
				p.delivers(stage.Numbered("m", 4000)...)
				p.Equal("the largest batch", slices.Max(batches()), c.largest)
			})
		})
	}
}

func TestTheShortestFileDeliversOnceThoughAnswersAreLost(t *testing.T) {
	var batches atomic.Int64
	play(t, "", stage.Script{Commit: func(puts []stage.Put) mq.Reason {
		if len(puts) > 1 && batches.Add(1)%3 == 0 {
			return mq.ConnectionStopping // though it commits
		}
		return mq.OK
	}}, func(p pair) {
		p.gateway.Put("RQ", stage.Numbered("m", 3000)...)
		p.delivers(stage.Numbered("m", 3000)...)
		p.Equal("answers lost", int(batches.Load())/3, 4)
	})
}

func TestAChannelWaitsForItsSyncQueueAndSaysWhatToDo(t *testing.T) {
	for way, mend := range map[string]func(pair){
		"define it":  func(p pair) { p.target.Reload(targetQueues) },
		"do without": func(p pair) { p.gateway.Reload(routesWith(atLeastOnce)) },
	} {
		t.Run(way, func(t *testing.T) {
			play(t, atLeastOnce, stage.Script{}, func(p pair) {
				p.target.Reload("local_queues: {EVENTS: , OTHER: }")
				p.command("stop")
				p.gateway.Put("RQ", "a", "b")
				p.gateway.Reload(routesWith(""))
				p.gateway.Stop()
				p.gateway.Start()
				p.command("start")
				p.Pass(time.Minute)
				p.Contains(p.gateway.Display().Problems, "X1 waits for its sync queue", "DEFINE QLOCAL(ZMQDR.SYNC) DEFPSIST(YES) SHARE", "sync_queue: none")
				p.Equal("delivered meanwhile", p.target.Depth("EVENTS"), 0)
				mend(p)
				p.delivers("a", "b")
			})
		})
	}
}
