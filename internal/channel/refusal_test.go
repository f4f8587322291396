package channel_test

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/stage"
)

const inNoTable = mq.Reason(2999)

func TestAMessageAtFaultIsDeadLetteredAtOnce(t *testing.T) {
	play(t, exactlyOnce, stage.Script{Put: func(p stage.Put) mq.Reason {
		reason, _ := strconv.Atoi(p.Head)
		return mq.Reason(reason)
	}}, func(p pair) {
		var sent, good, dead []string
		for _, code := range strings.Fields("2135 2141 2148 2260 2490 2149 2191 2220 2235 2236 2237 2238 2239 2258 2265 2330 2333 2335 2336 2337 2338 2339 2365 2395 2414 2415 2416 2420 2478 2030 2031") {
			sent, good, dead = append(sent, code, "after "+code), append(good, "after "+code), append(dead, code+":"+code)
		}
		p.gateway.Put("RQ", sent...)
		p.delivers(good...)
		p.Equal("dead letters", p.deadLetters(), dead)
	})
}

func TestAnExperimentConvictsAMessageForACodeInNoTable(t *testing.T) {
	atCommit := stage.Script{Commit: func(puts []stage.Put) mq.Reason {
		if slices.ContainsFunc(puts, func(p stage.Put) bool { return strings.HasPrefix(p.Head, "odd") }) {
			return inNoTable
		}
		return mq.OK
	}}
	warning := stage.Answering(wire.TypePut.Reply(), func(r []field.Record) {
		if r[1].(*wire.Put).Length > 1 && r[1].(*wire.Put).Length < 20 { // neither a good message nor a marker
			r[0].(*wire.Call).Completion, r[0].(*wire.Call).Reason = mq.Warning, inNoTable
		}
	})
	warning.Put = func(p stage.Put) mq.Reason { return map[bool]mq.Reason{true: stage.Drop}[p.Async] }
	for name, script := range map[string]stage.Script{"at the put": refusing("odd", inNoTable), "at the commit": atCommit, "as a warning": warning} {
		t.Run(name, func(t *testing.T) {
			play(t, exactlyOnce, script, func(p pair) {
				p.gateway.Put("RQ", slices.Concat([]string{"a"}, stage.Numbered("odd", 20), []string{"b", "odd and last"})...)
				p.drainsWithin(30 * time.Second)
				p.delivers("a", "b")
				p.Equal("dead letters", len(p.deadLetters()), 21)
				p.Equal("the first", p.deadLetters()[0], "odd0:2999")
				p.Within(5*time.Second, "the route", func() bool { return p.route().Available })
			})
		})
	}
}

func TestAnExperimentIsNotPutOff(t *testing.T) {
	onlyGood := stage.Script{Put: func(p stage.Put) mq.Reason {
		return map[bool]mq.Reason{false: inNoTable}[strings.HasPrefix(p.Head, "good")]
	}}
	atCommit := stage.Script{Commit: func(puts []stage.Put) mq.Reason {
		return map[bool]mq.Reason{true: inNoTable}[slices.ContainsFunc(puts, func(p stage.Put) bool { return p.Head == "odd" })]
	}}
	for name, script := range map[string]stage.Script{"by an exit that refuses the trial too": onlyGood, "by a commit with no markers": atCommit} {
		t.Run(name, func(t *testing.T) {
			play(t, atLeastOnce, script, func(p pair) {
				p.gateway.Put("RQ", slices.Insert(stage.Numbered("good", 6), 1, "odd")...)
				p.drainsWithin(30 * time.Second)
				p.delivers(stage.Numbered("good", 6)...)
				p.Equal("dead letters", p.deadLetters(), []string{"odd:2999"})
			})
		})
	}
	t.Run("by messages of higher priority", func(t *testing.T) {
		play(t, exactlyOnce, refusing("odd", inNoTable), func(p pair) {
			p.gateway.Put("RQ", "odd")
			queue, err := p.gateway.Connect().Open("RQ", "", mq.OpenOutput)
			p.Must(err)
			urgent := mq.NewDescriptor()
			urgent.Priority = 9
			for range 6 {
				_, err := queue.Put(client.NewPut(urgent, 0, 0), nil)
				p.Must(err)
				p.Pass(5 * time.Second)
			}
			p.Equal("dead letters", p.deadLetters(), []string{"odd:2999"})
		})
	})
}

func TestAPassingConditionNeverDeadLetters(t *testing.T) {
	everyPut := func(reason mq.Reason) stage.Script {
		return stage.Script{Put: func(stage.Put) mq.Reason { return reason }}
	}
	everyCommit := func(reason mq.Reason) stage.Script {
		return stage.Script{Commit: func([]stage.Put) mq.Reason { return reason }}
	}
	for name, script := range map[string]stage.Script{
		"a full log":                       everyPut(mq.ResourceProblem),
		"a full log, but for a trial":      refusing("m", mq.ResourceProblem),
		"a full page set":                  refusing("", 2192),
		"a unit that is backed out":        everyCommit(mq.BackedOut),
		"an unknown code for every put":    refusing("", inNoTable),
		"an unknown code for every commit": everyCommit(inNoTable),
		"a named queue that is unknown":    refusing("", mq.UnknownObjectName),
	} {
		for _, keys := range []string{exactlyOnce, atLeastOnce} {
			t.Run(name+" "+keys, func(t *testing.T) {
				play(t, keys+"dead_letter_unknown_after: 10s", stage.Script{}, func(p pair) {
					p.actor.Follow(script)
					p.gateway.Put("RQ", stage.Numbered("m", 5)...)
					p.Pass(45 * time.Second)
					p.actor.Follow(stage.Script{})
					p.delivers(stage.Numbered("m", 5)...)
					p.Equal("dead letters", p.deadLetters(), []string{})
				})
			})
		}
	}
}

func TestAUnitTooLargeForTheLogShrinks(t *testing.T) {
	for _, keys := range []string{exactlyOnce, atLeastOnce} {
		t.Run(keys, func(t *testing.T) {
			play(t, keys, stage.Script{Commit: func(puts []stage.Put) mq.Reason { return map[bool]mq.Reason{true: mq.BackedOut}[len(puts) > 20] }}, func(p pair) {
				p.gateway.Put("RQ", stage.Numbered("m", 200)...)
				p.delivers(stage.Numbered("m", 200)...)
			})
		})
	}
}

func TestAnEndingQueueManagerEndsTheConnection(t *testing.T) {
	for _, reason := range []mq.Reason{mq.QMgrQuiescing, mq.QMgrStopping, mq.ConnectionQuiescing, mq.ConnectionStopping} {
		for _, call := range []string{"put", "commit"} {
			t.Run(fmt.Sprint(call, int(reason)), func(t *testing.T) {
				play(t, exactlyOnce, stage.Script{}, func(p pair) {
					var calls tally
					first, script := once(reason), stage.Script{Request: calls.see}
					if call == "put" {
						script.Put = func(stage.Put) mq.Reason { return first() }
					} else {
						script.Commit = func([]stage.Put) mq.Reason { return first() }
					}
					p.actor.Follow(script)
					p.gateway.Put("RQ", "a", "b")
					p.delivers("a", "b")
					p.Equal("new connections", calls.of(wire.TypeConnect), 1)
				})
			})
		}
	}
}

// Without markers the batch must go to the same queue manager again, whose restart has meanwhile
// deleted a temporary queue.
func TestABatchInDoubtIsNotHeldUpByOneOfItsMessages(t *testing.T) {
	play(t, atLeastOnce+"dead_letter_unknown_after: 1m", stage.Script{}, func(p pair) {
		p.command("stop")
		p.target.Reload("local_queues: {EVENTS: , OTHER: , TEMP: }")
		p.gateway.Put("RQ", "a", "large")
		p.gateway.Put("TEMP@T1", "reply")
		p.actor.Follow(stage.Script{Commit: func([]stage.Put) mq.Reason {
			script := refusing("large", mq.MsgTooBigForQ)
			script.Open = func(queue string) mq.Reason { return map[string]mq.Reason{"TEMP": mq.UnknownObjectName}[queue] }
			p.actor.Follow(script)
			return mq.QMgrStopping
		}})
		p.command("start")
		p.Pass(5 * time.Second)
		p.Equal("at first", [][]string{p.target.Bodies("EVENTS"), p.deadLetters()}, [][]string{{"a"}, {"large:2030"}})
		p.drainsWithin(2 * time.Minute)
		p.Equal("dead letters", p.deadLetters(), []string{"large:2030", "reply:2085"})
	})
}

func (p pair) putDeadReplies(count int) {
	for _, name := range stage.Numbered("AMQ.GONE", count) {
		p.gateway.Put(name+"@T1", "reply")
	}
}

// slowOpens takes a while over each open, as over a real link.
func slowOpens(delay time.Duration, spent *atomic.Int64) stage.Script {
	return stage.Script{Open: func(queue string) mq.Reason {
		if strings.HasPrefix(queue, "AMQ.") {
			spent.Add(int64(delay))
			time.Sleep(delay)
		}
		return mq.OK
	}}
}

func TestDeadAddressesGetASmallShareOfABusyChannel(t *testing.T) {
	var spent atomic.Int64
	script := slowOpens(20*time.Millisecond, &spent)
	script.Commit = func([]stage.Put) mq.Reason { time.Sleep(50 * time.Millisecond); return mq.OK }
	play(t, exactlyOnce+"batch_size: 10", script, func(p pair) {
		p.command("stop")
		p.putDeadReplies(100)
		p.gateway.Put("RQ", stage.Numbered("m", 1000)...)
		p.command("start")
		const alone = 100 * 50 * time.Millisecond
		p.Within(alone*10/8, "the healthy messages", func() bool { return p.target.Depth("EVENTS") == 1000 })
		p.Pass(5 * time.Second)
		p.Contains(p.gateway.Xmitq("X1").Problem, "100 queues", "2085")
		spent.Store(0)
		p.Pass(time.Minute)
		p.Equal("an idle channel spends under an eighth of its time on them", time.Duration(spent.Load()) < time.Minute/8, true)
	})
}

func TestADeadAddressIsDeadLetteredAfterItsTime(t *testing.T) {
	play(t, exactlyOnce+"dead_letter_unknown_after: 1m", stage.Script{}, func(p pair) {
		p.gateway.Put("AMQ.GONE@T1", stage.Numbered("m", 250)...)
		p.gateway.Put("LATE@T1", "late")
		p.Pass(30 * time.Second)
		p.command("stop") // a new connection does not start the time again
		p.command("start")
		p.target.Reload("local_queues: {EVENTS: , OTHER: , SYNC: , LATE: }")
		p.Pass(25 * time.Second)
		p.Equal("dead letters before the time", p.deadLetters(), []string{})
		p.drainsWithin(40 * time.Second)
		p.Equal("dead letters", []any{len(p.deadLetters()), p.deadLetters()[0]}, []any{250, "m0:2085"})
		p.Equal("a queue that appeared in time", p.target.Bodies("LATE"), []string{"late"})
		p.Within(time.Second, "the problem to go", func() bool { return p.gateway.Xmitq("X1").Problem == "" })
	})
}

func TestAnAddressCanBeFoundDeadByItsPuts(t *testing.T) {
	play(t, atLeastOnce+"dead_letter_unknown_after: 10s", refusing("", mq.UnknownRemoteQMgr), func(p pair) {
		p.target.Reload("local_queues: {EVENTS: , OTHER: , CLUSTERED: }")
		p.gateway.Put("CLUSTERED@T1", "reply")
		p.drainsWithin(15 * time.Second)
		p.Equal("dead letters", p.deadLetters(), []string{"reply:2087"})
	})
}

func TestAClusterMayTakeTenSecondsToRefuseAName(t *testing.T) {
	var calls tally
	script := slowOpens(10*time.Second+time.Millisecond, new(atomic.Int64))
	script.Request = calls.see
	play(t, exactlyOnce, script, func(p pair) {
		p.putDeadReplies(1)
		p.Pass(11 * time.Second)
		p.gateway.Put("RQ", "a")
		p.Within(time.Second, "the healthy message", func() bool { return p.target.Depth("EVENTS") == 1 })
		p.Equal("connections", calls.of(wire.TypeConnect), 1)
	})
}

func TestAnOperatorRemovesChosenMessagesOfALiveQueue(t *testing.T) {
	play(t, exactlyOnce, stage.Script{}, func(p pair) {
		p.putDeadReplies(12)
		p.Pass(time.Minute)
		p.gateway.Put("AMQ.GONE1@T1", "recent")
		_, err := p.gateway.Try(command.Request{Command: "deadletter", Name: "X1"})
		p.Contains(err, "choose messages")
		for _, step := range []struct {
			request command.Request
			summary string
			left    int
		}{
			{command.Request{Command: "deadletter", RemoteQueue: "AMQ.GONE1*", DryRun: true}, "4 messages would be dead-lettered", 13},
			{command.Request{Command: "deadletter", RemoteQueue: "AMQ.GONE1*", OlderThan: time.Second}, "3 messages dead-lettered", 10},
			{command.Request{Command: "purge", OlderThan: time.Second, DryRun: true}, "9 messages would be deleted", 10},
			{command.Request{Command: "purge", OlderThan: time.Second}, "9 messages deleted", 1},
		} {
			step.request.Name = "X1"
			p.Equal("summary", p.gateway.Command(step.request).Summary, step.summary)
			p.Equal("left", p.gateway.Depth("X1"), step.left)
			p.Pass(0)
		}
		p.Equal("dead letters", p.deadLetters(), slices.Repeat([]string{"reply:65536"}, 3))
		p.target.Reload("local_queues: {EVENTS: , OTHER: , SYNC: , AMQ.GONE10: }")
		p.Equal("retried", p.gateway.Command(command.Request{Command: "retry", Name: mq.DeadLetterQueue, RemoteQueue: "AMQ.GONE10"}).Count, 1)
		p.Within(5*time.Second, "the retried message", func() bool { return p.target.Depth("AMQ.GONE10") == 1 })
	})
}

// The clock moves only for the reader, so any time past the reader's own is time that it had to wait.
func TestAShallowQueueIsFilledAsFastAsItIsRead(t *testing.T) {
	play(t, exactlyOnce, stage.Script{}, func(p pair) {
		p.target.Reload("local_queues: {EVENTS: {max_depth: 60}, OTHER: , SYNC: }")
		sent, began := stage.Numbered("m", 1200), time.Now()
		p.gateway.Put("RQ", sent...)
		queue, err := p.target.Connect().Open("EVENTS", "", mq.OpenInputShared)
		p.Must(err)
		for _, want := range sent {
			m, err := queue.Get(client.Wanted{Wait: time.Minute, Buffer: 100})
			p.Must(err)
			body, _ := io.ReadAll(m.Body)
			p.Equal("the next message", string(body), want)
			time.Sleep(time.Millisecond / 4)
		}
		p.Equal("the time taken", time.Since(began), 1200*time.Millisecond/4)
	})
}

func TestAFullQueueDoesNotShrinkAnothersBatches(t *testing.T) {
	play(t, exactlyOnce, refusing("full", mq.QFull), func(p pair) {
		p.gateway.Put("RQ", "full")
		p.Pass(time.Second)
		p.gateway.Put("AUDIT", stage.Numbered("m", 500)...)
		p.Pass(time.Second)
		p.Equal("delivered, and batches", []any{p.target.Depth("OTHER"), p.gateway.Xmitq("X1").Batches}, []any{500, int64(2)})
	})
}
