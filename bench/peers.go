package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/zmqdr/zmqdr/test/rig"
)

const natsServer = "github.com/nats-io/nats-server/v2@v2.15.3"

// jetStream builds the server from its module, outside ours. It returns the address of the stream's leader.
func jetStream(s *scenario, copies int) (address string, ok bool) {
	install := exec.Command("go", "install", natsServer)
	install.Env = append(os.Environ(), "GOBIN="+toolsDir)
	if out, err := install.CombinedOutput(); err != nil {
		s.notRun("NATS JetStream", strings.TrimSpace(string(out)))
		return "", false
	}
	var addresses, routes []string
	for range copies {
		addresses, routes = append(addresses, rig.FreeAddress()), append(routes, rig.FreeAddress())
	}
	for i, address := range addresses {
		dir := s.TempDir()
		config := fmt.Appendf(nil, "listen: %s\nserver_name: n%d\nmax_payload: 2MB\njetstream {store_dir: %q, sync_interval: always}\n", address, i, dir)
		if copies > 1 {
			config = fmt.Appendf(config, "cluster {name: bench, listen: %q, routes: [\"nats://%s\"]}\n", routes[i], strings.Join(routes, `", "nats://`))
		}
		rig.Must(s, os.WriteFile(filepath.Join(dir, "nats.conf"), config, 0o600))
		rig.Start(s, "NATS", exec.Command(filepath.Join(toolsDir, "nats-server"), "-c", filepath.Join(dir, "nats.conf"))).AwaitOutput(s, "Server is ready")
	}
	// Clients connect to the stream's leader, which spares them a hop.
	address = addresses[0]
	stream := fmt.Appendf(nil, `{"name":"EVENTS","subjects":["events"],"storage":"file","num_replicas":%d,"allow_atomic":true}`, copies)
	rig.Await(s, "a stream", func() bool {
		return natsRequester(s, address, "$JS.API.STREAM.CREATE.EVENTS", time.Second)(stream) == nil
	})
	if copies > 1 {
		_ = natsRequester(s, address, "$JS.API.STREAM.LEADER.STEPDOWN.EVENTS", time.Second)([]byte(`{"placement":{"preferred":"n0"}}`)) // it is refused if that is the leader
		rig.Await(s, "a leader", func() bool { return natsRequester(s, address, "events", time.Second)([]byte("first")) == nil })
	}
	return address, true
}

func streamsTo(address string) contender {
	return contender{"NATS JetStream", func(s *scenario) sender { return natsRequester(s, address, "events", time.Hour) }}
}

// streamsBatchesTo sends each body size times, as one atomic batch.
func streamsBatchesTo(address string, size int) contender {
	return contender{"NATS JetStream", func(s *scenario) sender {
		c := dialNATS(s, address, time.Hour)
		batches := 0
		var header []byte
		return func(body []byte) error {
			batches++
			for n := 1; n <= size; n++ {
				header = fmt.Appendf(header[:0], "NATS/1.0\r\nNats-Batch-Id: %s-%d\r\nNats-Batch-Sequence: %d\r\n", c.inbox, batches, n)
				replyTo := ""
				if n == size {
					header = append(header, "Nats-Batch-Commit: 1\r\n"...)
					replyTo = c.inbox + " "
				}
				fmt.Fprintf(c.out, "HPUB events %s%d %d\r\n%s\r\n%s\r\n", replyTo, len(header)+2, len(header)+2+len(body), header, body)
			}
			return c.awaitAnswer()
		}
	}}
}

// natsConn speaks NATS's text protocol directly, which costs the shared cores less than its client library.
type natsConn struct {
	inbox string
	in    *bufio.Reader
	out   *bufio.Writer
}

func dialNATS(s *scenario, address string, life time.Duration) *natsConn {
	conn, err := net.Dial("tcp", address)
	rig.Must(s, err)
	rig.Must(s, conn.SetDeadline(time.Now().Add(life)))
	s.Cleanup(func() { _ = conn.Close() })
	c := &natsConn{"_INBOX." + rig.Port(conn.LocalAddr().String()), bufio.NewReader(conn), bufio.NewWriterSize(conn, 64<<10)}
	fmt.Fprintf(c.out, "CONNECT {\"verbose\":false,\"headers\":true}\r\nSUB %s 1\r\n", c.inbox)
	return c
}

func (c *natsConn) awaitAnswer() error {
	for {
		if err := c.out.Flush(); err != nil {
			return err
		}
		switch line, err := c.in.ReadSlice('\n'); {
		case err != nil:
			return err
		case bytes.HasPrefix(line, []byte("PING")):
			_, _ = io.WriteString(c.out, "PONG\r\n") // Flush reports a failure
		case bytes.HasPrefix(line, []byte("-ERR")) || line[0] == '{' && bytes.Contains(line, []byte(`"error"`)):
			return fmt.Errorf("NATS: %s", line)
		case line[0] == '{':
			return nil
		}
	}
}

func natsRequester(s *scenario, address, subject string, life time.Duration) sender {
	c := dialNATS(s, address, life)
	return func(body []byte) error {
		fmt.Fprintf(c.out, "PUB %s %s %d\r\n", subject, c.inbox, len(body))
		_, _ = c.out.Write(body) // Flush reports a failure
		_, _ = c.out.WriteString("\r\n")
		return c.awaitAnswer()
	}
}

const rabbitQueue = "events"

func haveRabbitMQ(s *scenario) bool {
	if !rig.HaveRabbitMQ() {
		s.notRun("RabbitMQ", "rabbitmq-server and epmd are not on the PATH")
	}
	return rig.HaveRabbitMQ()
}

func rabbitChannel(s *scenario, broker *rig.RabbitMQ) *amqp.Channel {
	conn, err := amqp.Dial("amqp://guest:guest@" + broker.Address)
	rig.Must(s, err)
	s.Cleanup(func() { _ = conn.Close() })
	channel, err := conn.Channel()
	rig.Must(s, err)
	return channel
}

// publishesTo sends each body times times, and then waits for all of the confirms.
func publishesTo(broker *rig.RabbitMQ, times int) contender {
	return contender{"RabbitMQ quorum", func(s *scenario) sender {
		confirms := make([]*amqp.DeferredConfirmation, times)
		channel := rabbitChannel(s, broker)
		rig.Must(s, channel.Confirm(false))
		return func(body []byte) (err error) {
			for n := 0; n < times && err == nil; n++ {
				confirms[n], err = channel.PublishWithDeferredConfirm("", rabbitQueue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
			}
			if err == nil && slices.ContainsFunc(confirms, func(c *amqp.DeferredConfirmation) bool { return !c.Wait() }) {
				err = errors.New("RabbitMQ did not confirm a message")
			}
			return err
		}
	}}
}

// shovelled starts two brokers, of which the first forwards to the second.
func shovelled(s *scenario) (first, second *rig.RabbitMQ) {
	second = rig.NewRabbitMQ(s, rig.RabbitOptions{Queues: []string{rabbitQueue}})
	first = rig.NewRabbitMQ(s, rig.RabbitOptions{Queues: []string{rabbitQueue}, ShovelFrom: rabbitQueue, ShovelTo: second.Address})
	watcher := rabbitChannel(s, second)
	rig.Must(s, publishesTo(first, 1).connect(s)(mixed()[1]))
	rig.Await(s, "the shovel", func() bool { return rabbitDepth(s, watcher) == 1 })
	return first, second
}

func rabbitDepth(s *scenario, channel *amqp.Channel) int {
	queue, err := channel.QueueDeclarePassive(rabbitQueue, true, false, false, false, nil)
	rig.Must(s, err)
	return queue.Messages
}
