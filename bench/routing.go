package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
)

// traffic is MQPUT1s at a steady rate, and consumers that note each arrival.
// Round robin is the same gateway, with the application taking a fixed remote queue for each target in turn.
type traffic struct {
	s          *scenario
	gateway    *rig.Node
	targets    []*rig.Node
	proxies    []*rig.Proxy
	roundRobin bool
	began      time.Time

	consumers []*client.Conn
	reading   sync.WaitGroup
	mu        sync.Mutex
	arrivals  map[time.Duration][]time.Duration // by when the message was due
}

func policy(roundRobin bool) string { return either(roundRobin, "round robin", "zmqdr") }

func newTraffic(s *scenario, routes rig.Routes, roundRobin bool, roundTrips ...time.Duration) *traffic {
	t := &traffic{s: s, roundRobin: roundRobin, arrivals: map[time.Duration][]time.Duration{}}
	t.targets, t.proxies = behindProxies(s, &routes, roundTrips...)
	routes.Rest = "remote_queues:\n"
	for n := range t.targets {
		routes.Rest += fmt.Sprintf("  FIXED%d: {xmitq: X%d, remote_queue: EVENTS, remote_qmgr: T%[2]d}\n", n, n+1)
	}
	s.Cleanup(t.reading.Wait)
	t.began = time.Now()
	for _, target := range t.targets {
		conn := dial(s, target)
		queue := open(s, conn, "EVENTS", mq.OpenInputShared)
		t.consumers = append(t.consumers, conn)
		t.reading.Go(func() { t.consume(queue) })
	}
	t.gateway = s.node("GW", routes).AwaitRunning()
	return t
}

func (t *traffic) consume(queue *client.Queue) {
	for due := make([]byte, 8); ; {
		m, err := queue.Get(client.Wanted{Wait: time.Second, Buffer: len(due)})
		if err == nil {
			_, err = io.ReadFull(m.Body, due)
		}
		if err == nil {
			t.mu.Lock()
			id := time.Duration(binary.BigEndian.Uint64(due))
			t.arrivals[id] = append(t.arrivals[id], time.Since(t.began))
			t.mu.Unlock()
		} else if mq.ReasonOf(err) != mq.NoMsgAvailable {
			return
		}
	}
}

// send keeps to its schedule whatever the gateway does, and runs meanwhile beside it. It returns
// how many it sent.
func (t *traffic) send(perSecond float64, span time.Duration, meanwhile func()) int {
	const connections = 8
	var group errgroup.Group
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	count := int(perSecond * span.Seconds())
	start := time.Since(t.began)
	for first := range connections {
		conn := dial(t.s, t.gateway)
		group.Go(func() (err error) {
			for n := first; n < count && err == nil && ctx.Err() == nil; n += connections {
				due, name := start+time.Duration(float64(n)/perSecond*float64(time.Second)), "RQ"
				time.Sleep(due - time.Since(t.began))
				if t.roundRobin {
					name = fmt.Sprint("FIXED", n%len(t.targets))
				}
				put := &wire.Put1{Object: wire.NewObject(mq.ObjectQueue, name, ""), Put: *client.NewPut(mq.NewDescriptor(), 0, 8)}
				_, err = conn.Put1(put, strings.NewReader(string(binary.BigEndian.AppendUint64(nil, uint64(due)))))
			}
			return err
		})
	}
	meanwhile()
	rig.Must(t.s, group.Wait())
	return count
}

// delays returns each arrival's delivery time, and counts the duplicates.
func (t *traffic) delays() (delays []time.Duration, duplicates int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for due, times := range t.arrivals {
		delays = append(delays, times[0]-due)
		duplicates += len(times) - 1
	}
	return delays, duplicates
}

// slowTarget limits each target's capacity by its link: small batches, and a round trip that makes
// one ten times slower.
func slowTarget(s *scenario) {
	const fast, slow = 8 * time.Millisecond, 100 * time.Millisecond
	routes := rig.Routes{Channel: "batch_size: 10"}
	fastRate, _ := drain{routes: routes, roundTrips: []time.Duration{fast}, bodies: mixed(), each: 1500}.run(s)
	slowRate, _ := drain{routes: routes, roundTrips: []time.Duration{slow}, bodies: mixed(), each: 200}.run(s)
	s.figure("a fast target's capacity, as a ratio to the slow one's", fastRate/slowRate)
	p99 := map[bool]float64{}
	for _, roundRobin := range []bool{false, true} {
		s.part(func(s *scenario) {
			t := newTraffic(s, routes, roundRobin, fast, fast, fast, slow)
			sent := t.send(0.7*(3*fastRate+slowRate), 10*time.Second, func() {})
			var delays []time.Duration
			rig.Await(s, "every message", func() bool { time.Sleep(100 * time.Millisecond); delays, _ = t.delays(); return len(delays) == sent })
			p99[roundRobin] = milliseconds(quantile(delays, 0.99))
			s.figure("p99 delivery time in ms, with "+policy(roundRobin), p99[roundRobin])
		})
	}
	s.atLeast("round robin's p99, as a ratio to ours", p99[true]/p99[false], 10)
}

func stoppedConsumer(s *scenario) {
	for _, roundRobin := range []bool{true, false} {
		s.part(func(s *scenario) {
			const perSecond, span, stopAt, countFrom = 1000, 8 * time.Second, time.Second, 3 * time.Second
			t := newTraffic(s, rig.Routes{Channel: "watch_remote: true"}, roundRobin, 0, 0, 0, 0)
			var before int
			t.send(perSecond, span, func() {
				time.Sleep(stopAt)
				t.consumers[3].Cut()
				time.Sleep(countFrom - stopAt)
				before = t.targets[3].Depth("EVENTS")
			})
			t.gateway.AwaitDrained()
			name := "per cent that a target gets from 2 s after its consumer stops, with " + policy(roundRobin)
			share := 100 * float64(t.targets[3].Depth("EVENTS")-before) / perSecond / (span - countFrom).Seconds()
			if roundRobin {
				s.figure(name, share)
			} else {
				s.atMost(name, share, 2)
			}
		})
	}
}

// deadTarget slows a link until a backlog forms behind it, and then cuts it for good.
func deadTarget(s *scenario) {
	const swingAfter = time.Second
	for _, roundRobin := range []bool{true, false} {
		s.part(func(s *scenario) {
			const trip = 20 * time.Millisecond
			t := newTraffic(s, rig.Routes{Queue: fmt.Sprint("swing_after: ", swingAfter)}, roundRobin, trip, trip, trip, trip)
			var died time.Duration
			sent := t.send(1000, 7*time.Second, func() {
				time.Sleep(2 * time.Second)
				t.proxies[3].SetJudge(func(bool, wire.Segment) rig.Verdict { return rig.Cut })
				died = time.Since(t.began)
				time.Sleep(swingAfter / 2)
				s.figure("messages behind the dead channel after 0.5 s, with "+policy(roundRobin), float64(t.gateway.Xmitq("X4").Depth))
			})
			time.Sleep(time.Second)
			delays, duplicates := t.delays()
			stranded := float64(max(sent-len(delays)-t.gateway.Xmitq("X4").InDoubt, 0))
			if roundRobin {
				s.figure("messages stranded, beyond the batch in doubt, with round robin", stranded)
				return
			}
			var last time.Duration
			t.mu.Lock()
			defer t.mu.Unlock()
			for due, times := range t.arrivals {
				if due < died+swingAfter/2 {
					last = max(last, times[0])
				}
			}
			s.atMost("messages stranded, beyond the batch in doubt, with zmqdr", stranded, 0)
			s.atMost("duplicates", float64(duplicates), 0)
			s.atMost("seconds from the death to the last delivery, with swing_after 1s", (last - died).Seconds(), swingAfter.Seconds()+2)
		})
	}
}

// reactionTimes are those of the default settings.
func reactionTimes(s *scenario) {
	routes := rig.Routes{}
	targets, proxies := behindProxies(s, &routes, 0)
	targets[0].Reload(rig.TargetRoutes + "inbound: {heartbeat: 300s}")
	gateway := s.node("GW", routes).AwaitRunning()
	timed := func(name string, limit float64, act func(), state channel.State) {
		act()
		began := time.Now()
		rig.Await(s, name, func() bool { return gateway.Xmitq("X1").ChannelState == state })
		s.atMost("seconds until "+name, time.Since(began).Seconds(), limit)
	}
	timed("a killed target's route is unavailable", 0.1, targets[0].Kill, channel.Retrying)
	time.Sleep(5 * time.Second) // for the backoff to reach its longest
	timed("a target that returns is in use", 5, func() { targets[0].Start() }, channel.Running)
	timed("a silent target's route is unavailable", 15, func() { proxies[0].SetJudge(func(bool, wire.Segment) rig.Verdict { return rig.Silence }) }, channel.Retrying)
	// An attempt that has begun waits the whole timeout for its greeting, which this proxy has dropped.
	timed("a silent target that returns is in use", 12, func() { proxies[0].SetJudge(nil) }, channel.Running)
	targets[0].Signal(syscall.SIGSTOP)
	rig.Await(s, "the frozen target's route", func() bool { return gateway.Xmitq("X1").ChannelState == channel.Retrying })
	timed("a frozen target that wakes is in use", 5, func() { targets[0].Signal(syscall.SIGCONT) }, channel.Running)
	began := time.Now()
	gateway.Reload(routes.String() + "# changed")
	s.atMost("seconds until a saved routing file is in use", time.Since(began).Seconds(), 2)
}
