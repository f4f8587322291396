package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
)

// encodedPutsTo is putsTo with less work for the shared cores, for bodies of 1 KiB. Our client makes one put.
// After that its socket is taken over, and the same request is sent with each new body.
func encodedPutsTo(gateway *rig.Node) contender {
	const size = 1 << 10
	return contender{"zmqdr", func(s *scenario) sender {
		socket, err := net.Dial("tcp", gateway.Address)
		rig.Must(s, err)
		s.Cleanup(func() { _ = socket.Close() })
		lent := &lentSocket{Conn: socket}
		conn, err := client.Dial(context.Background(), client.Options{
			Address: gateway.Address, Channel: rig.Channel, Timeout: rig.Patience,
			Network: func(context.Context, string) (net.Conn, error) { return lent, nil },
		})
		rig.Must(s, err)
		rig.Must(s, senderTo(open(s, conn, "RQ", mq.OpenOutput), mq.PutNoSyncpoint)(make([]byte, size)))
		conn.Close()
		rig.Must(s, socket.SetDeadline(time.Time{}))
		request := lent.lastWritten
		replies := bufio.NewReader(socket)
		return func(body []byte) error {
			copy(request[len(request)-size:], body)
			if _, err := socket.Write(request); err != nil {
				return err
			}
			return awaitSuccess(replies)
		}
	}}
}

// awaitSuccess reads a put's reply, of which it decodes only the outcome.
func awaitSuccess(replies *bufio.Reader) error {
	prefix, err := replies.Peek(wire.PrefixLength)
	if err != nil {
		return err
	}
	length, _ := wire.SegmentLength(prefix) // the parse below fails too
	raw, err := replies.Peek(length)
	if err != nil {
		return err
	}
	reply, err := wire.ParseSegment(raw)
	if err != nil {
		return err
	}
	_, _ = replies.Discard(length) // they have been peeked at
	const reasonPlace = wire.HandlePlace - 4
	if reason := reply.IntAt(reasonPlace); reply.Type != wire.TypePut.Reply() || reason != 0 {
		return fmt.Errorf("a put was answered with %s and reason %d", reply.Type, reason)
	}
	return nil
}

// lentSocket stays open when its borrower closes it.
type lentSocket struct {
	net.Conn
	lastWritten []byte
	returned    atomic.Bool
}

func (l *lentSocket) Write(b []byte) (int, error) {
	l.lastWritten = append(l.lastWritten[:0], b...)
	return l.Conn.Write(b)
}

func (l *lentSocket) Read(b []byte) (int, error) {
	if !l.returned.Load() {
		n, err := l.Conn.Read(b)
		if !l.returned.Load() {
			return n, err
		}
	}
	return 0, net.ErrClosed
}

// Close ends a read that has begun.
func (l *lentSocket) Close() error {
	l.returned.Store(true)
	return l.SetReadDeadline(time.Now())
}
