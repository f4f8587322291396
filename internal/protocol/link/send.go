package link

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

const flushAt = 64 << 10

var scratch = sync.Pool{New: func() any { return new([wire.MaxTransmission]byte) }}

// Out is something to send, in as many segments as it takes.
type Out struct {
	Header wire.Header
	Call   *wire.Call // or nil. The size of the whole is added to its Length.
	Body   field.Record
	Data   io.Reader // message data
	Size   int
	Hold   bool // more follows at once, so the bytes may wait for it
}

// Control sends one segment that is not a call. body may be nil.
func (c *Conn) Control(h wire.Header, body field.Record) error {
	return c.Send(Out{Header: h, Body: body})
}

// Forward sends a segment as it is, but for compressing its message data where that was agreed.
func (c *Conn) Forward(s wire.Segment) error {
	if c.Compression == wire.CompressNone {
		return c.write(s, len(s.Body), true)
	}
	return c.write(s, s.DataStart(), true)
}

// Send sends out. After an error the connection is closed, since part of a call may have left.
func (c *Conn) Send(out Out) error {
	buffer := scratch.Get().(*[wire.MaxTransmission]byte)
	defer scratch.Put(buffer)
	delivery, _ := out.Body.(*wire.Delivery)
	s := wire.Segment{Header: out.Header, Body: out.structures(buffer[:0])}
	for left := out.Size; ; {
		structures := len(s.Body)
		n := min(left, max(c.Transmission-s.Length()-structures, 0)&^3)
		if delivery != nil {
			delivery.Piece.Length = int32(n)
			field.Append(s.Body[:0], s.Format(), &delivery.Piece)
			delivery.Number++
		}
		left -= n
		if left > 0 {
			s.Flags &^= wire.FlagLast
		}
		if n > 0 {
			s.Body = s.Body[:structures+n]
			if _, err := io.ReadFull(out.Data, s.Body[structures:]); err != nil {
				c.Close()
				return fmt.Errorf("read the message being sent: %w", err)
			}
		}
		s.Body = append(s.Body, "\x00\x00\x00"[:-len(s.Body)&3]...)
		if err := c.write(s, structures, left == 0 && !out.Hold); err != nil || left == 0 {
			return err
		}
		s.Flags, s.Body = out.Header.Flags&^wire.FlagFirst, buffer[:0]
		if delivery != nil {
			s.Body = field.Append(s.Body, s.Format(), &delivery.Piece)
		}
	}
}

func (out *Out) structures(dst []byte) []byte {
	format := out.Header.Format()
	if out.Call != nil {
		dst = dst[:wire.CallLength]
	}
	if out.Body != nil {
		dst = field.Append(dst, format, out.Body)
	}
	if out.Call != nil {
		counted := out.Header
		if counted.Type.IsReply() {
			counted.Framing = wire.Plain
		}
		out.Call.Length += int32(counted.Length() + len(dst) + out.Size)
		field.Append(dst[:0], format, out.Call)
	}
	return dst
}

func (c *Conn) write(s wire.Segment, structures int, flush bool) error {
	c.tap(true, s)
	c.meter.SentPlain.Add(int64(s.Length() + len(s.Body)))
	s.Compress(c.Compression, structures)
	c.meter.Sent.Add(int64(s.Length() + len(s.Body)))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = s.Append(c.pending)
	if !flush && len(c.pending) < flushAt {
		return nil
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(c.timeout)) // a closed socket fails the write too
	_, err := c.socket.Write(c.pending)
	c.pending = c.pending[:0]
	if err != nil {
		c.Close()
	}
	return err
}
