package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/test/rig"
)

// barriers times a keyed message from put to arrival in a pool of two, on a connection that is old
// and on one that is new. Meanwhile the other member takes keyed puts, which a barrier must wait for.
func barriers(s *scenario) {
	db := database(s)
	if db == nil {
		return
	}
	target := s.node("T1", rig.TargetRoutes)
	file := rig.Routes{Addresses: []string{target.Address}, Queue: `bind: key, key: "body[0:4]"`}.String()
	member := func() *rig.Node {
		n := s.pooled(db, target.Address)
		n.WriteRoutes(file)
		return n.Start().AwaitRunning()
	}
	busy, timed, next := open(s, dial(s, member()), "RQ", mq.OpenOutput), member(), consumerAt(s, target)
	old := open(s, dial(s, timed), "RQ", mq.OpenOutput)
	delay := func(q *client.Queue) time.Duration {
		put := func(q *client.Queue, body []byte) {
			_, err := q.Put(client.NewPut(mq.NewDescriptor(), 0, len(body)), bytes.NewReader(body))
			rig.Must(s, err)
		}
		for range 1 + rand.IntN(10) {
			put(busy, []byte("same key, earlier"))
		}
		began, wanted := time.Now(), []byte("same key, timed")
		put(q, wanted)
		for body := []byte(nil); !bytes.Equal(body, wanted); {
			var err error
			body, err = next()
			rig.Must(s, err)
		}
		return time.Since(began)
	}
	var without, with []time.Duration
	for range 200 {
		without = append(without, delay(old))
		s.part(func(s *scenario) { with = append(with, delay(open(s, dial(s, timed), "RQ", mq.OpenOutput))) })
	}
	for _, share := range []float64{0.5, 0.99} {
		usual, first := milliseconds(quantile(without, share)), milliseconds(quantile(with, share))
		s.figure(fmt.Sprintf("p%.0f: ms from put to arrival on an old connection", 100*share), usual)
		s.atMost(fmt.Sprintf("p%.0f: ms more for a new connection's first keyed message", 100*share), first-usual, 100)
	}
}
