package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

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
			s.atLeast(work+": ratio to "+peer.Contender, rates[0].Median/peer.Median, either(producers == 1, 1, 1.2))
		}
	}
	rates := interleave(s, "3 copies, the floor", each([]contender{contenders[0], insertsInto(db)}, 1)...)
	s.figure("1 at once: ratio to a bare INSERT", rates[0].Median/rates[1].Median)
}

// insertsInto is the least that any store in that database could do: one row, with no index and no gateway.
func insertsInto(db *postgres.Server) contender {
	db.Do("CREATE TABLE bare (body bytea)", "GRANT INSERT ON bare TO zmqdr")
	return contender{"a bare INSERT", func(s *scenario) sender {
		ctx := context.Background()
		conn, err := pgx.Connect(ctx, db.URL())
		rig.Must(s, err)
		s.Cleanup(func() { _ = conn.Close(ctx) })
		return func(body []byte) error {
			_, err := conn.Exec(ctx, "INSERT INTO bare VALUES ($1)", body)
			return err
		}
	}}
}

func number(s *scenario, db *postgres.Server, expression string) (n float64) {
	_, err := fmt.Sscan(db.Ask(expression), &n)
	rig.Must(s, err)
	return n
}

// poolWrites measures a put's WAL, and what a snapshot that is held open does to puts.
func poolWrites(s *scenario) {
	db := database(s)
	if db == nil {
		return
	}
	gateway := s.pooled(db, rig.FreeAddress()).Start()
	walOfEach := func(producers int, puts int64, then func()) float64 {
		const written = "pg_current_wal_insert_lsn() - '0/0'"
		var sent atomic.Int64
		senders := encodedPutsTo(gateway).senders(s, producers)
		before := number(s, db, written)
		press(s, senders, mixed(), func(time.Duration) bool { return sent.Add(1) <= puts })
		then()
		return (number(s, db, written) - before) / float64(puts)
	}
	s.figure("bytes of WAL to commit a put of 1 KiB, 1 at once", walOfEach(1, 500, func() {})) // too few for a sweep
	s.figure("the same with its sweep into the vault, 64 at once", walOfEach(64, 50_000, gateway.Stop))

	other := postgres.Start(s, rig.FreeAddress())
	free, held := encodedPutsTo(s.pooled(other, rig.FreeAddress()).Start()), encodedPutsTo(gateway.Start())
	held.name = "with a snapshot"
	db.Hold("SELECT FROM zmqdr_schema")
	press(s, held.senders(s, 1), mixed(), lasting(*sustain/2))
	rates := interleave(s, "1 at once", entrant{free, 1}, entrant{held, 1})
	s.figure("puts under a snapshot that has been held open, as a ratio", rates[1].Median/rates[0].Median)
}

// poolFailover times what follows a gateway's death, with the default lease and wait for adoption.
func poolFailover(s *scenario) {
	db := database(s)
	if db == nil {
		return
	}
	target := rig.NewNode(s, *gatewayBinary, "T1", rig.TargetRoutes)
	gateway, standby := s.pooled(db, target.Address).Start(), s.pooled(db, target.Address, "--standby")
	put := func(n *rig.Node) { rig.Must(s, putsTo(n).connect(s)(mixed()[0])) }
	secondsFromDeath := func(n *rig.Node, until func()) float64 {
		died := time.Now()
		n.Kill()
		until()
		return time.Since(died).Seconds()
	}
	put(gateway)
	s.figure("seconds from a kill to the first put after a restart", secondsFromDeath(gateway, func() { put(gateway.Start()) }))
	standby.Launch().AwaitOutput(s, "waiting for a store")
	s.figure("seconds from a kill to a standby's first put", secondsFromDeath(gateway, func() {
		standby.AwaitOutput(s, "the gateway is ready")
		put(standby)
	}))
	s.pooled(db, target.Address).Start()
	s.figure("seconds from a kill to an adopter's first delivery", secondsFromDeath(standby, func() {
		target.Start()
		rig.Await(s, "a delivery", func() bool { return target.Depth("EVENTS") > 0 })
	}))
}

func poolFootprint(s *scenario) {
	db := database(s)
	if db == nil {
		return
	}
	mebibytes := func() float64 { return number(s, db, "pg_database_size('zmqdr')") / (1 << 20) }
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
	s.figure("MiB in the database", mebibytes())
	active.Kill()

	var sizes []float64
	for bodies := events(1000, 64<<10); len(sizes) < 10; {
		standby.Run("purge", "X1", "--older-than", "1ms")
		put(standby, bodies)
		sizes = append(sizes, mebibytes())
	}
	s.Logf("MiB in the database after each pass: %.0f", sizes)
	s.atMost("its size after ten such backlogs of 64 KiB messages, as a ratio to that after three", sizes[9]/sizes[2], 1.1)
}
