// Package link carries segments over a socket, for the gateway and the client alike.
// It cuts and joins long calls, compresses, counts, and shows each segment to a trace.
package link

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Tap sees a segment as it is before compression and TLS. It must not keep it, or block.
type Tap func(c *Conn, sent bool, s wire.Segment)

// Meter is shared by the connections that are counted together.
type Meter struct {
	Name string
	Tap  Tap // may be nil

	Sent, Received           atomic.Int64 // bytes of segments
	SentPlain, ReceivedPlain atomic.Int64 // the same, uncompressed
}

// Conn is a socket. One goroutine reads; any may send.
type Conn struct {
	socket  net.Conn
	reader  *bufio.Reader
	meter   *Meter
	timeout time.Duration
	name    atomic.Pointer[string]

	// The reader's.
	last    []byte // holds the last segment, unless that was long
	isSpent bool

	// Set by the negotiation, before there is a second sender.
	Transmission int
	Compression  byte

	mu      sync.Mutex
	pending []byte
}

// New wraps socket. timeout bounds each write, and each segment's arrival once it has begun. meter
// may be nil.
func New(socket net.Conn, meter *Meter, timeout time.Duration) *Conn {
	c := &Conn{
		socket: socket, reader: bufio.NewReaderSize(socket, 4096), meter: cmp.Or(meter, &Meter{}),
		timeout: timeout, Transmission: wire.MaxTransmission,
	}
	c.SetName(c.meter.Name)
	return c
}

// ReadAhead enlarges the buffer if the peer has sent more without waiting. Only the reader may call it.
func (c *Conn) ReadAhead() {
	const size = 64 << 10
	if c.reader.Size() < size && c.reader.Buffered() > 0 {
		c.reader = bufio.NewReaderSize(c.reader, size)
	}
}

// Name is what a trace calls the connection.
func (c *Conn) Name() string { return *c.name.Load() }

// SetName changes [Conn.Name].
func (c *Conn) SetName(name string) { c.name.Store(&name) }

// Peer is the other side's address.
func (c *Conn) Peer() string { return c.socket.RemoteAddr().String() }

// Close ends reads and writes at once. It sends no TLS goodbye, which could block.
func (c *Conn) Close() {
	socket := c.socket
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	_ = socket.Close()
}

// Await returns when a segment has begun to arrive. It can be called again after a timeout; 0 is none.
func (c *Conn) Await(timeout time.Duration) error {
	if c.reader.Buffered() > 0 {
		return nil
	}
	var deadline time.Time
	if timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	_ = c.socket.SetReadDeadline(deadline) // a closed socket fails the read too
	_, err := c.reader.Peek(1)
	return err
}

// Read returns the next segment, expanded.
func (c *Conn) Read() (s wire.Segment, err error) {
	c.expect(wire.PrefixLength)
	prefix, err := c.reader.Peek(wire.PrefixLength)
	if err != nil {
		return s, err
	}
	length, err := wire.SegmentLength(prefix)
	if err != nil {
		return s, err
	}
	c.expect(length)
	whole := c.buffer(length)
	if _, err := io.ReadFull(c.reader, whole); err != nil {
		return s, err
	}
	if s, err = wire.ParseSegment(whole); err != nil {
		return s, err
	}
	if err := s.Expand(); err != nil {
		return s, err
	}
	c.meter.Received.Add(int64(length))
	c.meter.ReceivedPlain.Add(int64(s.Length() + len(s.Body)))
	c.tap(false, s)
	return s, nil
}

// buffer returns the memory of the last segment if that was given back, and otherwise new memory.
func (c *Conn) buffer(length int) []byte {
	const largestKept = 4 << 10 // an idle socket holds on to it
	if !c.isSpent || cap(c.last) < length {
		c.last = make([]byte, length)
	}
	b := c.last[:length:length]
	c.isSpent = false
	if length > largestKept {
		c.last = nil
	}
	return b
}

// Recycle says that nothing refers to the last segment any more, so the next one may overwrite it.
// Only the reader may call it.
func (c *Conn) Recycle() { c.isSpent = true }

func (c *Conn) expect(bytes int) {
	if c.reader.Buffered() < bytes {
		_ = c.socket.SetReadDeadline(time.Now().Add(c.timeout))
	}
}

func (c *Conn) tap(sent bool, s wire.Segment) {
	if c.meter.Tap != nil {
		c.meter.Tap(c, sent, s)
	}
}

// Heartbeat sends one, in the byte order and character set of h.
func (c *Conn) Heartbeat(h wire.Header, flags byte) error {
	h = h.With(wire.TypeHeartbeat, flags)
	if h.Framing != wire.Plain {
		h.Framing = wire.Control
	}
	return c.Control(h, nil)
}

// ReadLive is Read for a socket that may be quiet for ever. It answers heartbeats, asks a quiet
// peer for one, and gives up on a peer that stays silent. An interval of 0 never asks.
func (c *Conn) ReadLive(h wire.Header, interval time.Duration) (wire.Segment, error) {
	for {
		err := c.Await(interval)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			if err = c.Heartbeat(h, wire.FlagWhole|wire.FlagConfirm); err == nil {
				err = c.Await(interval)
			}
			if errors.Is(err, os.ErrDeadlineExceeded) {
				err = fmt.Errorf("the peer was silent for two heartbeats of %s", interval)
			}
		}
		if err != nil {
			return wire.Segment{}, err
		}
		s, err := c.Read()
		if err != nil || s.Type != wire.TypeHeartbeat {
			return s, err
		}
		// The one that a server sends during a long MQGET, with no conversations shared, is not answered.
		if s.Flags&wire.FlagConfirm != 0 && (s.Framing != wire.Plain || s.Flags&wire.FlagWhole != 0) {
			if err := c.Heartbeat(h, wire.FlagWhole); err != nil {
				return s, err
			}
		}
	}
}
