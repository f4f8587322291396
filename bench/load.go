package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/test/rig"
)

// events returns count bodies of JSON bookings whose fields all vary.
func events(count, size int) [][]byte {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	airport := func() string {
		return pick("LHR", "JFK", "CDG", "FRA", "SIN", "DXB", "HND", "ORD", "GRU", "SYD", "AMS", "MAD")
	}
	bodies := make([][]byte, count)
	for i := range bodies {
		for len(bodies[i]) < size {
			bodies[i] = fmt.Appendf(bodies[i], `{"event":%q,"locator":"%06X","time":"2026-03-%02dT%02d:%02d:%02d.%03dZ","passenger":{"surname":%q,"tier":%q,"member":%d},`+
				`"flight":{"carrier":%q,"number":%d,"from":%q,"to":%q,"cabin":%q,"seat":"%d%s"},"fare":{"amount":%d.%02d,"currency":%q},"channel":%q}`+"\n",
				pick("booked", "changed", "cancelled", "checked-in", "boarded"), random.IntN(1<<24), 1+random.IntN(28), random.IntN(24), random.IntN(60), random.IntN(60), random.IntN(1000),
				pick("Garcia", "Okafor", "Tanaka", "Smith", "Novak", "Haddad", "Silva", "Kim", "Larsen", "Rossi"), pick("none", "silver", "gold"), random.IntN(1e9),
				pick("BA", "AF", "LH", "SQ", "UA"), random.IntN(9999), airport(), airport(), pick("economy", "premium", "business"), 1+random.IntN(60), pick("A", "C", "D", "F"),
				random.IntN(3000), random.IntN(100), pick("EUR", "USD", "GBP"), pick("web", "mobile", "agent", "kiosk"))
		}
		bodies[i] = bodies[i][:size]
	}
	return bodies
}

// noise returns count bodies that cannot be compressed.
func noise(count, size int) [][]byte {
	random := rand.NewChaCha8([32]byte{})
	bodies := make([][]byte, count)
	for i := range bodies {
		bodies[i] = make([]byte, size)
		_, _ = random.Read(bodies[i]) // never fails
	}
	return bodies
}

// mixed is 1 KiB events, with every fourth one replaced by random bytes.
var mixed = sync.OnceValue(func() [][]byte {
	bodies := events(32<<10, 1<<10)
	for i, body := range noise(len(bodies)/4, 1<<10) {
		bodies[4*i] = body
	}
	return bodies
})

// sender is one connection. It returns once a message is acknowledged.
type sender func(body []byte) error

type contender struct {
	name    string
	connect func(s *scenario) sender
}

type sample struct {
	perSecond float64
	latencies []time.Duration
}

func (c contender) senders(s *scenario, n int) (senders []sender) {
	for range n {
		senders = append(senders, c.connect(s))
	}
	return senders
}

// press has each sender send one message after another while more is true.
func press(s *scenario, senders []sender, bodies [][]byte, more func(elapsed time.Duration) bool) sample {
	var group errgroup.Group
	latencies := make([][]time.Duration, len(senders))
	began := time.Now()
	for i, send := range senders {
		group.Go(func() error {
			for at := time.Now(); more(at.Sub(began)); {
				if err := send(bodies[rand.IntN(len(bodies))]); err != nil {
					return err
				}
				now := time.Now()
				latencies[i] = append(latencies[i], now.Sub(at))
				at = now
			}
			return nil
		})
	}
	rig.Must(s, group.Wait())
	elapsed := time.Since(began)
	all := slices.Concat(latencies...)
	return sample{float64(len(all)) / elapsed.Seconds(), all}
}

func lasting(d time.Duration) func(time.Duration) bool {
	return func(elapsed time.Duration) bool { return elapsed < d }
}

// entrant is a contender with its number of connections.
type entrant struct {
	contender
	connections int
}

func each(contenders []contender, connections int) (entrants []entrant) {
	for _, c := range contenders {
		entrants = append(entrants, entrant{c, connections})
	}
	return entrants
}

// interleave gives each entrant a turn in each round, after one that warms up.
func interleave(s *scenario, work string, entrants ...entrant) []rate {
	return interleaveWith(s, work, mixed(), entrants...)
}

func interleaveWith(s *scenario, work string, bodies [][]byte, entrants ...entrant) (rates []rate) {
	s.part(func(s *scenario) {
		senders, turns := make([][]sender, len(entrants)), make([][]sample, len(entrants))
		for i, e := range entrants {
			senders[i] = e.senders(s, e.connections)
			press(s, senders[i], bodies, lasting(*turn/4))
		}
		for round := range *rounds {
			for n := range entrants {
				i := (n + round) % len(entrants) // so that none always follows the same one's clean-up
				turns[i] = append(turns[i], press(s, senders[i], bodies, lasting(*turn)))
			}
		}
		for i, e := range entrants {
			rates = append(rates, s.rate(work, e.name, turns[i]))
		}
	})
	return rates
}

func dial(s *scenario, n *rig.Node) *client.Conn {
	conn, err := n.Dial()
	rig.Must(s, err)
	s.Cleanup(conn.Close)
	return conn
}

func open(s *scenario, conn *client.Conn, name string, options int32) *client.Queue {
	queue, err := conn.Open(name, "", options)
	rig.Must(s, err)
	return queue
}

func senderTo(queue *client.Queue, options int32) sender {
	d := mq.NewDescriptor()
	d.Persistence = mq.Persistent
	return func(body []byte) error {
		_, err := queue.Put(client.NewPut(d, options, len(body)), bytes.NewReader(body))
		return err
	}
}

func putsTo(gateway *rig.Node) contender {
	return contender{"zmqdr", func(s *scenario) sender {
		return senderTo(open(s, dial(s, gateway), "RQ", mq.OpenOutput), mq.PutNoSyncpoint)
	}}
}

// storing is a gateway whose target is down, so that like its peers it keeps all that it is sent.
func storing(s *scenario) *rig.Node { return s.node("GW", storingRoutes()) }

// storingRoutes has a long heartbeat, since nothing answers one on the sockets of encodedPutsTo.
func storingRoutes() rig.Routes {
	return rig.Routes{Addresses: []string{rig.FreeAddress()}, Queue: "max_message_size: 100MiB", Xmitq: noDepthLimit, Rest: "inbound: {heartbeat: 300s}"}
}

const noDepthLimit = "max_depth: 999999999"
