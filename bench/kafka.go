package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zmqdr/zmqdr/test/rig"
)

// kafkaBacklog has a gateway and a bare producer take turns at sending the same backlog.
func kafkaBacklog(s *scenario) {
	if !rig.HaveJava() {
		s.notRun("Kafka", "java, javac and mvn are not on the PATH")
		return
	}
	count := int(*scale * 200_000)
	kafka := rig.NewKafka(s, rig.KafkaOptions{})
	kafka.CreateTopic(s, "events", 3)
	gateway := s.node("GW", rig.Routes{Kafka: "conname: " + kafka.Conname(), Xmitq: noDepthLimit}).AwaitRunning()
	var ours, bare []float64
	for range 1 + *rounds { // the first warms the broker up
		ours = append(ours, drainRate(s, gateway, count))
		bare = append(bare, bareKafkaRate(s, kafka, count))
	}
	s.figure("messages a second from a bare transactional producer", quantile(bare[1:], 0.5))
	s.figure("messages a second from a backlog", quantile(ours[1:], 0.5))
	s.atLeast("as a ratio", quantile(ours[1:], 0.5)/quantile(bare[1:], 0.5), 0.8)
}

// drainRate counts from the first batch's commit, which leaves out the time to connect.
func drainRate(s *scenario, gateway *rig.Node, count int) float64 {
	gateway.Run("stop", "LAKE")
	queueUp(s, gateway, count)
	gateway.Run("start", "LAKE")
	awaitBelow := func(depth int) (left int) {
		rig.Await(s, "the backlog to shrink", func() bool {
			time.Sleep(10 * time.Millisecond) // each look takes from the same cores
			left = gateway.Xmitq("LAKE").Depth
			return left < depth
		})
		return left
	}
	left, began := awaitBelow(count), time.Now()
	awaitBelow(1)
	return float64(left) / time.Since(began).Seconds()
}

// bareKafkaRate sends bodies from memory, with no headers, in transactions of a channel's largest batch.
func bareKafkaRate(s *scenario, kafka *rig.Kafka, count int) float64 {
	const batch = 4500
	producer, err := kgo.NewClient(kgo.SeedBrokers(kafka.Conname()), kgo.TransactionalID("bare"), kgo.DefaultProduceTopic("events"))
	rig.Must(s, err)
	defer producer.Close()
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	send := func(from, to int) {
		rig.Must(s, producer.BeginTransaction())
		promise := kgo.AbortingFirstErrPromise(producer)
		for n := from; n < to; n++ {
			producer.Produce(ctx, kgo.SliceRecord(mixed()[n%len(mixed())]), promise.Promise())
		}
		rig.Must(s, producer.Flush(ctx))
		rig.Must(s, promise.Err())
		rig.Must(s, producer.EndTransaction(ctx, kgo.TryCommit))
	}
	send(0, 1) // which connects
	began := time.Now()
	for n := 0; n < count; n += batch {
		send(n, min(n+batch, count))
	}
	return float64(count) / time.Since(began).Seconds()
}

// kafkaDown compares forwarding to MQ with and without a second route, to a Kafka that never answers.
func kafkaDown(s *scenario) {
	rates := map[bool][]float64{}
	for range *rounds {
		for _, withKafka := range []bool{false, true} {
			s.part(func(s *scenario) {
				targets, addresses := rig.Targets(s, *gatewayBinary, 1)
				routes := rig.Routes{Addresses: addresses, Xmitq: noDepthLimit}
				if withKafka {
					routes.Kafka = "conname: " + rig.FreeAddress()
				}
				gateway := s.node("GW", routes)
				press(s, putsTo(gateway).senders(s, 16), mixed(), lasting(*turn))
				rates[withKafka] = append(rates[withKafka], float64(targets[0].Depth("EVENTS"))/turn.Seconds())
			})
		}
	}
	s.figure("arrivals a second by the MQ route alone", quantile(rates[false], 0.5))
	s.atLeast("with Kafka down beside it, as a ratio to that", quantile(rates[true], 0.5)/quantile(rates[false], 0.5), 0.9)
}
