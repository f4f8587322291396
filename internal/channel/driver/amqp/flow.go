package amqp

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync/atomic"

	"github.com/Azure/go-amqp"
)

// flowWatcher reads a broker's frames on their way to the AMQP library, which does not tell when
// the broker has shut its session's window. RabbitMQ does that during an alarm. Sections are those
// of the AMQP 1.0 standard.
type flowWatcher struct {
	net.Conn
	isShut atomic.Bool
	frame  bytes.Buffer // what the library has yet to read
}

const (
	frameHeader  = 8       // 2.3.1. A protocol header is as long.
	largestFrame = 1 << 20 // far above what the library agrees to
)

// windowField is the place of incoming-window among the fields of begin (2.7.2) and of flow
// (2.7.4), by their descriptors.
var windowField = map[string]int{"\x00\x53\x11": 2, "\x00\x53\x13": 1}

func (w *flowWatcher) Read(p []byte) (int, error) {
	if w.frame.Len() == 0 {
		if err := w.readFrame(); err != nil {
			return 0, err
		}
	}
	return w.frame.Read(p)
}

func (w *flowWatcher) readFrame() error {
	if _, err := io.CopyN(&w.frame, w.Conn, frameHeader); err != nil || bytes.HasPrefix(w.frame.Bytes(), []byte("AMQP")) {
		return err
	}
	size, bodyAt := int64(binary.BigEndian.Uint32(w.frame.Bytes())), 4*int(w.frame.Bytes()[4])
	if size < frameHeader || size > largestFrame {
		return fmt.Errorf("it sent a frame of %d bytes, so it does not speak AMQP 1.0", size)
	}
	if _, err := io.CopyN(&w.frame, w.Conn, size-frameHeader); err != nil {
		return err
	}
	const descriptor, asValue = 3, "\x00\x53\x77" // the library decodes a list only as a message's amqp-value
	if body := w.frame.Bytes()[min(bodyAt, w.frame.Len()):]; len(body) > descriptor {
		var m amqp.Message
		if at, has := windowField[string(body[:descriptor])]; has && m.UnmarshalBinary(append([]byte(asValue), body[descriptor:]...)) == nil {
			fields, _ := m.Value.([]any)
			w.isShut.Store(at < len(fields) && fields[at] == uint32(0))
		}
	}
	return nil
}
