package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/rig"
)

const putsWork = "1 KiB puts"

func puts(s *scenario) {
	contenders := []contender{putsTo(storing(s)), floor(s)}
	if c, ok := jetStream(s, 1); ok {
		contenders = append(contenders, c)
	}
	if haveRabbitMQ(s) {
		contenders = append(contenders, publishesTo(rig.NewRabbitMQ(s, rig.RabbitOptions{Queues: []string{rabbitQueue}})))
	}
	for _, producers := range []int{1, 16, 64} {
		var entrants []entrant
		for _, c := range contenders {
			entrants = append(entrants, entrant{c, producers})
		}
		if producers == 16 {
			entrants = append(entrants, entrant{appender, 1})
		}
		work := fmt.Sprintf("%s, %d at once", putsWork, producers)
		rates := interleave(s, work, entrants...)
		ours, peers := rates[0], rates[2:len(contenders)]
		for _, peer := range peers {
			if s.atLeast(work+": ratio to "+peer.Contender, ours.Median/peer.Median, map[bool]float64{true: 1.5, false: 3}[producers == 1]); producers > 1 {
				s.atMost(work+": ratio of p99 to "+peer.Contender, ours.P99/peer.P99, 1)
			}
		}
		if producers > 1 {
			s.atLeast(work+": ratio to the floor", ours.Median/rates[1].Median, 0.5)
		}
		if producers == 16 {
			s.atLeast(work+": ratio to one writer that appends and syncs", ours.Median/rates[len(rates)-1].Median, 3)
		}
	}
}

func jmsRate(s *scenario) {
	if !rig.HaveJava() {
		s.notRun("IBM's JMS client", "java, javac and mvn are not on the PATH")
		return
	}
	cmd := rig.Usual.Java(s, "JmsLoad", "rate", "address="+storing(s).Address, "producers=16", "warmup=15000", "millis=10000")
	out, err := cmd.Output()
	rig.Must(s, err)
	var perSecond float64
	_, err = fmt.Sscanf(string(out), "rate %f", &perSecond)
	rig.Must(s, err)
	s.figure("1 KiB sends a second from 16 of IBM's JMS producers", perSecond)
}

// forward counts the messages that are on the second node when the time is up.
func forward(s *scenario) {
	arrivals := func(s *scenario, c contender, arrived func() int) float64 {
		puts := press(s, c.senders(s, 16), mixed(), lasting(*sustain))
		perSecond := float64(arrived()) / sustain.Seconds()
		s.rate("puts while forwarding", c.name, []sample{puts})
		s.figure("arrivals a second through "+c.name, perSecond)
		return perSecond
	}
	var ours float64
	s.part(func(s *scenario) {
		targets, addresses := rig.Targets(s, *gatewayBinary, 1)
		gateway := s.node("GW", rig.Routes{Addresses: addresses, Xmitq: noDepthLimit}).AwaitRunning()
		ours = arrivals(s, putsTo(gateway), func() int { return targets[0].Depth("EVENTS") })
	})
	if haveRabbitMQ(s) {
		second := rig.NewRabbitMQ(s, rig.RabbitOptions{Queues: []string{rabbitQueue}})
		first := rig.NewRabbitMQ(s, rig.RabbitOptions{Queues: []string{rabbitQueue}, ShovelFrom: rabbitQueue, ShovelTo: second.Address})
		watcher, c := rabbitChannel(s, second), publishesTo(first)
		rig.Must(s, c.connect(s)([]byte("first")))
		rig.Await(s, "the shovel", func() bool { return rabbitDepth(s, watcher) == 1 })
		s.atLeast("ratio to a RabbitMQ shovel", ours/arrivals(s, c, func() int { return rabbitDepth(s, watcher) }), 2)
	}
}

// behindProxies starts targets, each behind a proxy with a round trip, and fills in the routes' addresses.
func behindProxies(s *scenario, routes *rig.Routes, roundTrips ...time.Duration) (targets []*rig.Node, proxies []*rig.Proxy) {
	targets, routes.Addresses = rig.Targets(s, *gatewayBinary, len(roundTrips))
	for i, roundTrip := range roundTrips {
		proxies = append(proxies, rig.NewProxy(s, targets[i].Address))
		proxies[i].SetRoundTrip(roundTrip)
		routes.Addresses[i] = proxies[i].Address
	}
	return targets, proxies
}

// drainRate queues messages evenly behind stopped channels, and returns how many a second then leave.
func drainRate(s *scenario, routes rig.Routes, each int, roundTrips ...time.Duration) (perSecond float64) {
	s.part(func(s *scenario) {
		behindProxies(s, &routes, roundTrips...)
		gateway := s.node("GW", routes).AwaitRunning()
		all := func(command string) {
			for i := range roundTrips {
				gateway.Run(command, fmt.Sprint("X", i+1))
			}
		}
		all("stop")
		queueUp(s, gateway, each*len(roundTrips))
		all("start")
		gateway.AwaitRunning()
		queued := 0
		for _, x := range gateway.Display().Xmitqs {
			queued += x.Depth
		}
		began := time.Now()
		gateway.AwaitDrained()
		perSecond = float64(queued) / time.Since(began).Seconds()
	})
	return perSecond
}

func drainOverLongLinks(s *scenario) {
	const trip, each = 20 * time.Millisecond, 40_000
	one, four := drainRate(s, rig.Routes{}, each, trip), drainRate(s, rig.Routes{}, each, trip, trip, trip, trip)
	s.atLeast("messages a round trip of 20 ms, one channel", one*trip.Seconds(), 60)
	s.atLeast("four channels, as a ratio to one", four/one, 3.6)
}

func many(s *scenario) {
	const queues = 1000
	file := rig.Routes{Addresses: []string{rig.FreeAddress()}, Xmitq: noDepthLimit}.String()
	route, _, _ := strings.Cut(strings.SplitAfter(file, "RQ")[1], "\n")
	for n := range queues {
		file = strings.Replace(file, "xmitqs:", fmt.Sprintf("  Q%d%s\nxmitqs:", n, strings.Replace(route, "EVENTS", fmt.Sprint("EVENTS", n), 1)), 1)
	}
	wide := s.node("WIDE", file)
	spread := contender{"1,000 queues", func(s *scenario) sender {
		var handles []sender
		for conn := dial(s, wide); len(handles) < queues; {
			handles = append(handles, senderTo(open(s, conn, fmt.Sprint("Q", len(handles)), mq.OpenOutput), mq.PutNoSyncpoint))
		}
		return func(body []byte) error { return handles[rand.IntN(queues)](body) }
	}}
	usual, crowd := putsTo(storing(s)), putsTo(storing(s))
	usual.name, crowd.name = "64 connections", "1,000 connections"
	rates := interleave(s, "puts at scale", entrant{usual, 64}, entrant{crowd, 1000}, entrant{spread, 64})
	s.atLeast("1,000 connections, as a ratio to 64", rates[1].Median/rates[0].Median, 0.8)
	s.atLeast("1,000 logical queues, as a ratio to one", rates[2].Median/rates[0].Median, 0.8)
}
