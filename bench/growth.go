package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/test/rig"
)

// This file has the costs that must not grow faster than the work.

// correlID is the id of the nth reply.
func correlID(n int) (id mq.ID) {
	binary.BigEndian.PutUint64(id[8:], uint64(n)+1)
	return id
}

// putReply puts the nth reply, whose CorrelId is id n and whose MsgId is id n+1e9.
func putReply(queue *client.Queue, n int, options int32) error {
	body := mixed()[n%len(mixed())]
	d := mq.NewDescriptor()
	d.Persistence = mq.Persistent
	d.CorrelID, d.MsgID = correlID(n), correlID(n+1e9)
	_, err := queue.Put(client.NewPut(d, options, len(body)), bytes.NewReader(body))
	return err
}

func getReply(queue *client.Queue, n int, byMsgID bool, wait time.Duration) error {
	selection := client.ByMsgID(mq.ID{})
	selection.CorrelID = correlID(n)
	if byMsgID {
		selection = client.ByMsgID(correlID(n + 1e9))
	}
	_, err := queue.Get(client.Wanted{Selection: selection, Wait: wait, Buffer: 4096})
	return err
}

// getsByID takes replies from all over a local queue, and then has twenty gets wait for replies
// that are put behind its backlog.
func getsByID(s *scenario) {
	const gets, waiters = 300, 20
	times := map[string][]float64{}
	for _, depth := range []int{1000, int(*scale * 100_000)} {
		s.part(func(s *scenario) {
			node := s.node("T1", rig.TargetRoutes)
			conn := dial(s, node)
			queue := open(s, conn, "EVENTS", mq.OpenOutput|mq.OpenInputShared)
			inUnits(s, conn, depth, func(n int) error { return putReply(queue, n, mq.PutSyncpoint|mq.PutAsyncResponse) })
			timed := func(name string, f func(n int)) {
				var each []time.Duration
				for n := range gets {
					began := time.Now()
					f(n)
					each = append(each, time.Since(began))
				}
				times[name] = append(times[name], milliseconds(quantile(each, 0.5)))
				s.figure(fmt.Sprintf("depth %d, %s: median ms", depth, name), milliseconds(quantile(each, 0.5)))
			}
			order := rand.New(rand.NewPCG(1, 2)).Perm(depth)
			timed("a get by CorrelId", func(n int) { rig.Must(s, getReply(queue, order[n], false, 0)) })
			timed("a get by MsgId", func(n int) { rig.Must(s, getReply(queue, order[gets+n], true, 0)) })

			var waiting errgroup.Group
			got := make(chan error, gets)
			for first := range waiters {
				own := open(s, dial(s, node), "EVENTS", mq.OpenInputShared)
				waiting.Go(func() error {
					for n := first; n < gets; n += waiters {
						got <- getReply(own, depth+n, false, rig.Patience)
					}
					return nil
				})
			}
			timed("a put and its get, with twenty waiting", func(n int) {
				rig.Must(s, putReply(queue, depth+n, mq.PutNoSyncpoint))
				rig.Must(s, <-got)
			})
			rig.Must(s, waiting.Wait())
		})
	}
	for _, name := range slices.Sorted(maps.Keys(times)) {
		s.atMost(name+": the deep queue's time, as a ratio to the shallow one's", times[name][1]/times[name][0], 3)
	}
}

// replyAddresses drains one message for each of many remote queues. On the target, each name is an
// alias of one queue.
func replyAddresses(s *scenario) {
	const few, many = 10_000, 40_000
	var aliases strings.Builder
	for n := range many {
		fmt.Fprintf(&aliases, "  AMQ.%d: {target: EVENTS}\n", n)
	}
	seconds := map[int][]float64{}
	for range *rounds {
		for _, count := range []int{few, many} {
			s.part(func(s *scenario) {
				gateway, target := stopped(s, rig.TargetRoutes+"aliases:\n"+aliases.String())
				queueReplies(s, gateway, count)
				gateway.Run("start", "X1")
				began := time.Now()
				queue := open(s, dial(s, target), "EVENTS", mq.OpenInquire)
				rig.Await(s, "the replies", func() bool {
					depth, _, err := queue.Inquire(mq.AttrCurrentDepth)
					return err != nil || int(depth[0]) == count
				})
				gateway.AwaitDrained()
				seconds[count] = append(seconds[count], time.Since(began).Seconds())
			})
		}
	}
	s.figure("seconds for 10,000 reply addresses", quantile(seconds[few], 0.5))
	s.atMost("40,000, as a ratio to that", quantile(seconds[many], 0.5)/quantile(seconds[few], 0.5), 5)
}

// estate is a routing file in which each queue has two routes. The first channel goes to one
// address, and all others to another.
func estate(queues, xmitqs int, keys, first, others string) string {
	var file strings.Builder
	file.WriteString("routed_queues:\n")
	for n := range queues {
		fmt.Fprintf(&file, "  Q%d: {%sroutes: [{xmitq: X%d, remote_queue: Q%[1]d, remote_qmgr: T%[3]d}, {xmitq: X%d, remote_queue: Q%[1]d, remote_qmgr: T%[4]d}]}\n",
			n, keys, 1+n%(xmitqs-1), 1+(n+1)%(xmitqs-1))
	}
	file.WriteString("  RQ: {" + keys + "routes: [{xmitq: X0, remote_queue: EVENTS, remote_qmgr: T1}]}\nxmitqs:\n")
	for n, address := 0, first; n < xmitqs; n, address = n+1, others {
		fmt.Fprintf(&file, "  X%d: {channel: {svrconn: %s, conname: %q, sync_queue: SYNC}}\n", n, rig.Channel, address)
	}
	return file.String()
}

// reloads changes one key of every queue. The channels are down, and what their retries cost
// meanwhile is taken off.
func reloads(s *scenario) {
	var costs []float64
	for _, queues := range []int{1000, 10_000} {
		s.part(func(s *scenario) {
			down := rig.FreeAddress()
			gateway := s.node("GW", estate(queues, queues/5, "", down, down))
			time.Sleep(10 * time.Second) // for the retries to slow down
			background := coresUsed(s, gateway, 5*time.Second)
			var spent, took []float64
			for round := range *rounds {
				file := estate(queues, queues/5, fmt.Sprintf("max_message_size: %d, ", 10_000+round), down, down)
				before, began := processorTime(s, gateway), time.Now()
				gateway.Reload(file)
				took = append(took, time.Since(began).Seconds())
				spent = append(spent, (processorTime(s, gateway)-before).Seconds()-background*took[round])
			}
			costs = append(costs, quantile(spent, 0.5))
			s.figure(fmt.Sprintf("%d queues: seconds of processor for a reload", queues), quantile(spent, 0.5))
			s.figure(fmt.Sprintf("%d queues: seconds from saving the file to its use", queues), quantile(took, 0.5))
			s.figure(fmt.Sprintf("%d queues: cores used between reloads, with every channel down", queues), background)
		})
	}
	s.atMost("the larger reload, as a ratio to the smaller", costs[1]/costs[0], 12)
}

// swingWatch measures a gateway that looks for a swing and finds none, with a message waiting for each queue.
func swingWatch(s *scenario) {
	const queues, xmitqs = 1000, 200
	_, running := rig.Targets(s, *gatewayBinary, 1)
	down := rig.FreeAddress()
	for _, first := range []struct{ name, address string }{{"all down", down}, {"all but one down", running[0]}} {
		s.part(func(s *scenario) {
			gateway := s.node("GW", estate(queues, xmitqs, "swing_after: 1s, ", first.address, down))
			conn := dial(s, gateway)
			for n := range queues {
				queue := open(s, conn, fmt.Sprint("Q", n), mq.OpenOutput)
				rig.Must(s, senderTo(queue, mq.PutNoSyncpoint)(mixed()[n]))
				rig.Must(s, queue.Close(0))
			}
			time.Sleep(10 * time.Second) // for the retries to slow down
			s.atMost("swing_after on 1,000 queues and 200 channels, "+first.name+": cores", coresUsed(s, gateway, 10*time.Second), 0.05)
		})
	}
}
