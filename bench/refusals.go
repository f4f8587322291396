package main

import (
	"fmt"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
)

// stopped is a gateway whose one channel is stopped, and its target.
func stopped(s *scenario, targetRoutes string) (gateway, target *rig.Node) {
	target = s.node("T1", targetRoutes)
	gateway = s.node("GW", rig.Routes{Addresses: []string{target.Address}, Xmitq: noDepthLimit}).AwaitRunning()
	gateway.Run("stop", "X1")
	return gateway, target
}

// queueUp puts count messages to RQ, in large units of work.
func queueUp(s *scenario, gateway *rig.Node, count int) { queueUpFrom(s, gateway, count, mixed()) }

func queueUpFrom(s *scenario, gateway *rig.Node, count int, bodies [][]byte) {
	conn := dial(s, gateway)
	send := senderTo(open(s, conn, "RQ", mq.OpenOutput|mq.OpenBindNotFixed), mq.PutSyncpoint|mq.PutAsyncResponse)
	inUnits(s, conn, count, func(n int) error { return send(bodies[n%len(bodies)]) })
}

// inUnits makes count puts, and commits after each thousand and after the last.
func inUnits(s *scenario, conn *client.Conn, count int, put func(n int) error) {
	for n := range count {
		rig.Must(s, put(n))
		if n%1000 == 999 {
			rig.Must(s, conn.Commit())
		}
	}
	rig.Must(s, conn.Commit())
}

// queueReplies puts one message for each of count queues on T1: AMQ.0, AMQ.1 and so on.
func queueReplies(s *scenario, gateway *rig.Node, count int) {
	conn := dial(s, gateway)
	inUnits(s, conn, count, func(n int) error {
		_, err := conn.Put1(&wire.Put1{Object: wire.NewObject(mq.ObjectQueue, fmt.Sprint("AMQ.", n), "T1"), Put: *client.NewPut(mq.NewDescriptor(), mq.PutSyncpoint, 0)}, nil)
		return err
	})
}

// deadAddresses times a backlog from the channel's start, with replies to queues that are gone
// queued ahead of it.
func deadAddresses(s *scenario) {
	const healthy = 100_000
	rates := map[int][]float64{}
	for range *rounds {
		for _, dead := range []int{0, 1000} {
			s.part(func(s *scenario) {
				gateway, target := stopped(s, rig.TargetRoutes)
				queueReplies(s, gateway, dead)
				queueUp(s, gateway, healthy)
				gateway.Run("start", "X1")
				began := time.Now()
				rig.Await(s, "the healthy messages", func() bool { return target.Depth("EVENTS") >= healthy })
				rates[dead] = append(rates[dead], healthy/time.Since(began).Seconds())
			})
		}
	}
	s.figure("messages a second with no dead address", quantile(rates[0], 0.5))
	s.atLeast("with 1,000 dead addresses, as a ratio to that", quantile(rates[1000], 0.5)/quantile(rates[0], 0.5), 0.8)
}

// shallowQueue times one reader of 1,200 messages, from a queue that holds them all and from one of depth 60.
func shallowQueue(s *scenario) {
	const messages = 1200
	rates := map[int][]float64{}
	for range *rounds {
		for _, depth := range []int{messages, 60} {
			s.part(func(s *scenario) {
				gateway, target := stopped(s, fmt.Sprintf("local_queues: {EVENTS: {max_depth: %d}, SYNC: }", depth))
				queueUp(s, gateway, messages)
				queue := open(s, dial(s, target), "EVENTS", mq.OpenInputShared)
				gateway.Run("start", "X1")
				began := time.Now()
				for range messages {
					_, err := queue.Get(client.Wanted{Wait: rig.Patience, Buffer: 4096})
					rig.Must(s, err)
				}
				rates[depth] = append(rates[depth], messages/time.Since(began).Seconds())
			})
		}
	}
	s.figure("messages a second that the reader takes from a deep queue", quantile(rates[messages], 0.5))
	s.figure("from a queue of depth 60, as a ratio to that", quantile(rates[60], 0.5)/quantile(rates[messages], 0.5))
}
