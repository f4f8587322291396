package link

import (
	"errors"
	"fmt"
	"io"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// ErrShortData means that a call ended before the length that it declared.
var ErrShortData = errors.New("the call holds less data than it declares")

// Data reads the message data of a call, segment by segment, so that it is never in memory whole.
type Data struct {
	unread   []byte
	kind     wire.Type
	last     bool
	received int
	next     func() (wire.Segment, error)
	err      error
}

// NewData starts with rest, which follows the structures in first. next supplies the conversation's
// later segments.
func NewData(first *wire.Header, rest []byte, next func() (wire.Segment, error)) Data {
	return Data{unread: rest, kind: first.Type, last: first.Flags&wire.FlagLast != 0, next: next}
}

// Read does not know the data's length, since a call may be padded. Reading past the call is [ErrShortData].
func (d *Data) Read(p []byte) (int, error) {
	for len(d.unread) == 0 {
		if d.last {
			return 0, ErrShortData
		}
		d.advance()
		if d.err != nil {
			return 0, d.err
		}
	}
	n := copy(p, d.unread)
	d.unread = d.unread[n:]
	return n, nil
}

// Segments yields the call's later segments, as they came. Afterwards, Skip says whether they all did.
func (d *Data) Segments(yield func(wire.Segment) bool) {
	for !d.last && d.err == nil {
		if s := d.advance(); d.err == nil && !yield(s) {
			return
		}
	}
}

// Skip passes over the rest of the call. It returns any failure of the connection, also one that Read met.
func (d *Data) Skip() error {
	for !d.last && d.err == nil {
		d.advance()
	}
	d.unread = nil
	return d.err
}

func (d *Data) advance() (s wire.Segment) {
	if d.err != nil {
		return s
	}
	s, err := d.next()
	d.received += len(s.Body)
	switch {
	case errors.Is(err, io.EOF):
		d.err = io.ErrUnexpectedEOF
	case err != nil:
		d.err = err
	case s.Type != d.kind || s.Flags&wire.FlagFirst != 0 || len(s.Body) == 0 && s.Flags&wire.FlagLast == 0:
		d.err = fmt.Errorf("an unexpected %s segment came in the middle of %s", s.Type, d.kind)
	case d.received > 2*mq.MaxMessage:
		d.err = fmt.Errorf("%s runs far past the limit of %d MiB for a message", d.kind, mq.MaxMessage>>20)
	case s.Type == wire.TypeDelivery:
		var piece wire.Piece
		d.unread, d.err = s.Decode(&piece)
		d.unread = PieceData(&piece, d.unread)
	default:
		d.unread = s.Body
	}
	d.last = d.err == nil && s.Flags&wire.FlagLast != 0
	return s
}

// PieceData cuts the padding off one segment of a delivery.
func PieceData(piece *wire.Piece, rest []byte) []byte {
	return rest[:min(len(rest), max(int(piece.Length), 0))]
}
