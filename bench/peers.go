package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/zmqdr/zmqdr/internal/rig"
)

const natsServer = "github.com/nats-io/nats-server/v2@v2.15.3"

// jetStream builds the server from its module, outside ours.
func jetStream(s *scenario, copies int) (c contender, ok bool) {
	install := exec.Command("go", "install", natsServer)
	install.Env = append(os.Environ(), "GOBIN="+toolsDir)
	if out, err := install.CombinedOutput(); err != nil {
		s.notRun("NATS JetStream", strings.TrimSpace(string(out)))
		return c, false
	}
	var addresses, routes []string
	for range copies {
		addresses, routes = append(addresses, rig.FreeAddress()), append(routes, rig.FreeAddress())
	}
	for i, address := range addresses {
		dir := s.TempDir()
		config := fmt.Appendf(nil, "listen: %s\nserver_name: n%d\njetstream {store_dir: %q, sync_interval: always}\n", address, i, dir)
		if copies > 1 {
			config = fmt.Appendf(config, "cluster {name: bench, listen: %q, routes: [\"nats://%s\"]}\n", routes[i], strings.Join(routes, `", "nats://`))
		}
		rig.Must(s, os.WriteFile(filepath.Join(dir, "nats.conf"), config, 0o600))
		rig.Start(s, "NATS", exec.Command(filepath.Join(toolsDir, "nats-server"), "-c", filepath.Join(dir, "nats.conf"))).AwaitOutput(s, "Server is ready")
	}
	// Clients connect to the stream's leader, which spares them a hop.
	address, stream := addresses[0], fmt.Appendf(nil, `{"name":"EVENTS","subjects":["events"],"storage":"file","num_replicas":%d}`, copies)
	rig.Await(s, "a stream", func() bool {
		return natsRequester(s, address, "$JS.API.STREAM.CREATE.EVENTS", time.Second)(stream) == nil
	})
	if copies > 1 {
		_ = natsRequester(s, address, "$JS.API.STREAM.LEADER.STEPDOWN.EVENTS", time.Second)([]byte(`{"placement":{"preferred":"n0"}}`)) // it is refused if that is the leader
		rig.Await(s, "a leader", func() bool { return natsRequester(s, address, "events", time.Second)([]byte("first")) == nil })
	}
	return contender{"NATS JetStream", func(s *scenario) sender { return natsRequester(s, address, "events", time.Hour) }}, true
}

// natsRequester speaks NATS's text protocol directly, which costs the shared cores less than its client library.
func natsRequester(s *scenario, address, subject string, life time.Duration) sender {
	conn, err := net.Dial("tcp", address)
	rig.Must(s, err)
	rig.Must(s, conn.SetDeadline(time.Now().Add(life)))
	s.Cleanup(func() { _ = conn.Close() })
	inbox, in, out := "_INBOX."+rig.Port(conn.LocalAddr().String()), bufio.NewReader(conn), bufio.NewWriter(conn)
	fmt.Fprintf(out, "CONNECT {\"verbose\":false}\r\nSUB %s 1\r\n", inbox)
	return func(body []byte) error {
		fmt.Fprintf(out, "PUB %s %s %d\r\n%s\r\n", subject, inbox, len(body), body)
		for {
			if err := out.Flush(); err != nil {
				return err
			}
			switch line, err := in.ReadSlice('\n'); {
			case err != nil:
				return err
			case bytes.HasPrefix(line, []byte("PING")):
				_, _ = io.WriteString(out, "PONG\r\n") // Flush reports a failure
			case bytes.HasPrefix(line, []byte("-ERR")) || line[0] == '{' && bytes.Contains(line, []byte(`"error"`)):
				return fmt.Errorf("NATS: %s", line)
			case line[0] == '{':
				return nil
			}
		}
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

func publishesTo(broker *rig.RabbitMQ) contender {
	return contender{"RabbitMQ quorum", func(s *scenario) sender {
		channel := rabbitChannel(s, broker)
		rig.Must(s, channel.Confirm(false))
		return func(body []byte) error {
			confirmation, err := channel.PublishWithDeferredConfirmWithContext(context.Background(), "", rabbitQueue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
			if err == nil && !confirmation.Wait() {
				err = errors.New("RabbitMQ did not confirm a message")
			}
			return err
		}
	}}
}

func rabbitDepth(s *scenario, channel *amqp.Channel) int {
	queue, err := channel.QueueDeclarePassive(rabbitQueue, true, false, false, false, nil)
	rig.Must(s, err)
	return queue.Messages
}
