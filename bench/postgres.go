package main

import (
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/rig/postgres"

	amqp "github.com/rabbitmq/amqp091-go"
)

func database(s *scenario) *postgres.Server {
	if !postgres.Have() {
		s.notRun("the store on PostgreSQL", "install "+postgres.Install)
		return nil
	}
	return postgres.Start(s, rig.FreeAddress())
}

func (s *scenario) pooled(db *postgres.Server, target string, flags ...string) *rig.Node {
	n := rig.NewNode(s, *gatewayBinary, "GW", rig.Routes{Addresses: []string{target}, Xmitq: noDepthLimit, Rest: storingRoutes().Rest}.String())
	n.Flags = append(flags, "--store", postgres.URL(db.Address), "--store-pool", "BENCH")
	return n
}

// replicated gives each contender three copies, of which two are synced before an answer.
func replicated(s *scenario) {
	db := database(s)
	if db == nil {
		return
	}
	db.Standby(rig.FreeAddress())
	db.Standby(rig.FreeAddress())
	db.Set("synchronous_standby_names", "ANY 1 (*)")
	contenders := []contender{encodedPutsTo(s.pooled(db, rig.FreeAddress()).Start())}
	if address, ok := jetStream(s, 3); ok {
		contenders = append(contenders, streamsTo(address))
	}
	if haveRabbitMQ(s) {
		broker := rig.NewRabbitMQCluster(s, 3)
		_, err := rabbitChannel(s, broker).QueueDeclare(rabbitQueue, true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": 3})
		rig.Must(s, err)
		contenders = append(contenders, publishesTo(broker, 1))
	}
	for _, producers := range []int{1, 16, 64} {
		entrants := each(contenders, producers)
		work := fmt.Sprintf("3 copies, %d at once", producers)
		rates := interleave(s, work, entrants...)
		for _, peer := range rates[1:] {
			s.atLeast(work+": ratio to "+peer.Contender, rates[0].Median/peer.Median, 1.2)
		}
	}
}

func poolFootprint(s *scenario) {
	db := database(s)
	if db == nil {
		return
	}
	ask := func(expression string) (mebibytes float64) {
		_, err := fmt.Sscan(db.Ask(expression), &mebibytes)
		rig.Must(s, err)
		return mebibytes / (1 << 20)
	}
	target := rig.NewNode(s, *gatewayBinary, "T1", rig.TargetRoutes)
	active := s.pooled(db, target.Address).Start()
	size := *scale * (2 << 30)
	put := func(n *rig.Node, bodies [][]byte) {
		var sent atomic.Int64
		press(s, putsTo(n).senders(s, 64), bodies, func(time.Duration) bool { return sent.Add(int64(len(bodies[0]))) <= int64(size) })
	}
	s.atMost(fmt.Sprintf("%.3g GiB of 1 KiB messages: MiB of anonymous memory", size/(1<<30)), peakMemory(s, active, func() { put(active, mixed()) }), memoryTarget)

	standby := s.pooled(db, target.Address, "--standby").Launch()
	standby.AwaitOutput(s, "waiting for a store")
	vanished := time.Now()
	active.Signal(syscall.SIGSTOP)
	standby.AwaitOutput(s, "the gateway is ready")
	rig.Must(s, putsTo(standby).connect(s)(mixed()[0]))
	s.atMost("seconds from the active's host vanishing to the standby's first put", time.Since(vanished).Seconds(), 10)
	s.figure("MiB that the takeover read", fromProc(standby, "io", "rchar")/(1<<20))
	s.figure("MiB in the database", ask("pg_database_size('zmqdr')"))
	active.Kill()

	var sizes []float64
	for bodies := events(1000, 64<<10); len(sizes) < 10; {
		standby.Run("purge", "X1", "--older-than", "1ms")
		put(standby, bodies)
		sizes = append(sizes, ask("pg_database_size('zmqdr')"))
	}
	s.Logf("MiB in the database after each pass: %.0f", sizes)
	s.atMost("its size after ten such backlogs of 64 KiB messages, as a ratio to that after three", sizes[9]/sizes[2], 1.1)
}
