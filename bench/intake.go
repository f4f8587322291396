package main

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/xqh"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/test/rig"
)

// transmitter puts to a source's transmission queue, as its queue manager would.
type transmitter struct {
	queue   *client.Queue
	options int32
	outer   mq.Descriptor
	header  []byte
}

func newTransmitter(s *scenario, conn *client.Conn, options int32) transmitter {
	d := mq.NewDescriptor()
	d.Persistence, d.Priority, d.MsgID = mq.Persistent, 0, mq.RandomID()
	outer, header := xqh.Linux.Wrap(d, nil, xqh.Destination{Queue: "EVENTS", QMgr: "T1"})
	return transmitter{open(s, conn, rig.SourceQueue, mq.OpenOutput), options | mq.PutNewMsgID, outer, header}
}

func (t transmitter) stream(body io.Reader, size int) error {
	_, err := t.queue.Put(client.NewPut(t.outer, t.options, len(t.header)+size), io.MultiReader(bytes.NewReader(t.header), body))
	return err
}

func (t transmitter) send(body []byte) error { return t.stream(bytes.NewReader(body), len(body)) }

// sourceWith starts a source that holds count messages of 1 KiB.
func sourceWith(s *scenario, count int) *rig.Node {
	source := s.node("QM0", rig.SourceRoutes)
	conn := dial(s, source)
	t := newTransmitter(s, conn, mq.PutSyncpoint|mq.PutAsyncResponse)
	inUnits(s, conn, count, func(n int) error { return t.send(mixed()[n%len(mixed())]) })
	return source
}

// takingIn starts a target, and a gateway that forwards to it all that is at a source's address.
func takingIn(s *scenario, address string) (gateway, target *rig.Node) {
	targets, addresses := rig.Targets(s, *gatewayBinary, 1)
	routes := rig.Routes{Addresses: addresses, Queue: "max_message_size: 100MiB", Xmitq: noDepthLimit, Rest: rig.Intake(address)}
	return s.node("GW", routes), targets[0]
}

// awaitArrivals waits until a target has count messages, and returns how many it has. It looks
// seldom, since each look takes from the same cores.
func awaitArrivals(s *scenario, target *rig.Node, count int) (arrived int) {
	rig.Await(s, fmt.Sprint(count, " arrivals"), func() bool {
		time.Sleep(20 * time.Millisecond)
		arrived = target.Depth("EVENTS")
		return arrived >= count
	})
	return arrived
}

// intakeRate is [forward]'s comparison, with the producers at a source in front of the gateway.
func intakeRate(s *scenario) {
	var ours float64
	s.part(func(s *scenario) {
		source := sourceWith(s, 1)
		_, target := takingIn(s, source.Address)
		awaitArrivals(s, target, 1)
		producer := func(s *scenario) sender { return newTransmitter(s, dial(s, source), mq.PutNoSyncpoint).send }
		ours = arrivalRate(s, contender{"an intake", producer}, func() int { return target.Depth("EVENTS") })
	})
	if haveRabbitMQ(s) {
		s.atLeast("ratio to a RabbitMQ shovel", ours/shovelRate(s), 2)
	}
}

// intakeTrips drains a backlog from a source that is some way off.
func intakeTrips(s *scenario) {
	for _, trip := range []time.Duration{time.Millisecond, 10 * time.Millisecond} {
		s.part(func(s *scenario) {
			count := int(time.Duration(*rounds) * *turn / trip)
			proxy := rig.NewProxy(s, sourceWith(s, count).Address)
			proxy.SetRoundTrip(trip)
			s.figure(fmt.Sprintf("bare calls a second, through the proxy of %s", trip), callRate(s, proxy.Address))
			_, target := takingIn(s, proxy.Address)
			first := awaitArrivals(s, target, 1)
			began := time.Now()
			all := awaitArrivals(s, target, count)
			s.figure(fmt.Sprintf("arrivals a second, with a round trip of %s to the source", trip), float64(all-first)/time.Since(began).Seconds())
		})
	}
}

// callRate shows what round trip a proxy really has, since its timers run late on a busy machine.
func callRate(s *scenario, address string) float64 {
	conn := dial(s, &rig.Node{Address: address})
	return press(s, []sender{func([]byte) error { return conn.Backout() }}, [][]byte{nil}, lasting(*turn)).perSecond
}

func intakeLarge(s *scenario) {
	const count = 5
	source := sourceWith(s, 0)
	gateway, target := takingIn(s, source.Address)
	t := newTransmitter(s, dial(s, source), mq.PutNoSyncpoint)
	s.atMost("five 100 MiB messages, taken in and delivered: MiB of anonymous memory", peakMemory(s, gateway, func() {
		for range count {
			rig.Must(s, t.stream(rand.NewChaCha8([32]byte{}), mq.MaxMessage-len(t.header)))
		}
		awaitArrivals(s, target, count)
	}), memoryTarget)
}

func intakeBacklog(s *scenario) {
	const stretches = 30
	count := int(*scale * 1e6)
	gateway, target := takingIn(s, sourceWith(s, count).Address)
	name := fmt.Sprintf("a source of %d messages: ", count)
	var rates, costs []float64
	s.atMost(name+"MiB of anonymous memory", peakMemory(s, gateway, func() {
		arrived := awaitArrivals(s, target, 1)
		for n := range stretches {
			before, began, spent := arrived, time.Now(), processorTime(s, gateway)
			arrived = awaitArrivals(s, target, min(max(count*(n+1)/stretches, before+1), count))
			rates = append(rates, float64(arrived-before)/time.Since(began).Seconds())
			costs = append(costs, (processorTime(s, gateway)-spent).Seconds()/float64(arrived-before))
		}
	}), memoryTarget)
	s.atLeast(name+"rate in the last sixth, as a ratio to the first", quantile(rates[stretches-5:], 0.5)/quantile(rates[:5], 0.5), 0.8)
	s.figure(name+"the gateway's processor time for each, likewise", quantile(costs[stretches-5:], 0.5)/quantile(costs[:5], 0.5))
	s.figure(name+"arrivals a second", quantile(rates, 0.5))
	if arrived := target.Depth("EVENTS"); arrived != count {
		s.Fatalf("%d messages were at the source, and %d arrived", count, arrived)
	}
}
