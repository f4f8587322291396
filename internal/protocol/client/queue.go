package client

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// Queue is an open handle.
type Queue struct {
	Handle   int32
	Object   wire.Object // as the queue manager returned it
	Defaults wire.Defaults
	// Protected is set if the queue has a policy of Advanced Message Security.
	Protected bool

	conn      *Conn
	selection wire.Selection // the last one sent
	received  int32          // bytes since the last demand
	seen      int32          // its own count of deliveries
}

// OpenExtra is added to the timeout of an open. In a cluster, a queue manager waits 10 s for news
// of a name that it does not know.
const OpenExtra = 15 * time.Second

// version is that of the MQOD and the MQPMO. IBM's client sends 2 wherever distribution lists are agreed.
func (c *Conn) version() int32 {
	if c.agreed.Capabilities[1]&wire.CapDistributionLists != 0 {
		return 2
	}
	return 1
}

func (c *Conn) asAgreed(object wire.Object) wire.Object {
	object.Version = max(object.Version, c.version())
	return object
}

// Open opens a queue. qmgr may be empty.
func (c *Conn) Open(name, qmgr string, options int32) (*Queue, error) {
	return c.openObject(wire.NewObject(mq.ObjectQueue, name, qmgr), options)
}

// query comes before a connection's first SPI call.
func (c *Conn) query() (err error) {
	const room, extra = 256, 240
	if !c.queried {
		_, err = c.call(wire.TypeSPI, wire.Call{Length: extra}, wire.NewSPI(wire.VerbQuery, 1, room, 'Q', nil), nil)
		c.queried = err == nil
	}
	return err
}

// openObject uses the SPI's open, as IBM's Java clients do, since that is the one seen against a
// real queue manager.
func (c *Conn) openObject(object wire.Object, options int32) (*Queue, error) {
	const internalOptions = 0x20
	if err := c.query(); err != nil {
		return nil, err
	}
	open := wire.SPIOpen{
		Version: 3, Options: options, Internal: internalOptions, Object: c.asAgreed(object),
		Defaults:   wire.Defaults{Persistence: -1, PutResponse: -1, ReadAhead: -1, PropertyControl: -1},
		Protection: wire.Protection{ErrorQueue: mq.NameOf(""), Length: wire.PolicyRoom},
	}
	content := field.Append(nil, c.header.Format(), &open)
	spi := wire.NewSPI(wire.VerbOpen, 2, int32(len(content))+8, 'O', content)
	reply, err := c.slowCall(wire.TypeSPI, OpenExtra, wire.Call{Handle: -1}, spi, spi)
	if err != nil {
		return nil, err
	}
	if _, err := field.Decode(spi.Own.Content, c.header.Format(), &open); err != nil {
		return nil, c.fail(err)
	}
	return &Queue{conn: c, Handle: reply.Handle, Object: open.Object, Defaults: open.Defaults, Protected: open.HasPolicy()}, nil
}

// Close closes the handle.
func (q *Queue) Close(options int32) error {
	_, err := q.conn.call(wire.TypeClose, wire.Call{Handle: q.Handle, Completion: q.seen}, &wire.Close{Options: options}, nil)
	return err
}

// Inquire returns the integer attributes in order, and the text ones end to end.
func (q *Queue) Inquire(selectors ...int32) (ints []int32, text []byte, err error) {
	request := wire.Inquire{Selectors: selectors}
	for _, selector := range selectors {
		if selector < mq.FirstText {
			request.IntCount++
		} else {
			request.TextLength += int32(mq.TextLength(selector))
		}
	}
	var reply wire.Inquire
	_, err = q.conn.call(wire.TypeInquire, wire.Call{Handle: q.Handle, Length: 4*request.IntCount + request.TextLength + 1}, &request, &reply)
	if err == nil && (len(reply.Ints) < int(request.IntCount) || len(reply.Text) < int(request.TextLength)) {
		err = q.conn.fail(errors.New("the answer to MQINQ is too short"))
	}
	return reply.Ints, reply.Text, err
}

// NewPut returns a put of size bytes.
func NewPut(descriptor mq.Descriptor, options int32, size int) *wire.Put {
	return &wire.Put{Descriptor: descriptor, Options: wire.PutOptions{Version: 1, Options: options}, Length: int32(size)}
}

// Put puts a message, fills p from the reply, and returns any warning.
// With [mq.PutAsyncResponse] there is no reply, and the bytes may wait for the next call.
func (q *Queue) Put(p *wire.Put, body io.Reader) (warning mq.Reason, err error) {
	return q.conn.put(wire.TypePut, q.Handle, p, p, body)
}

// Put1 opens, puts and closes.
func (c *Conn) Put1(p *wire.Put1, body io.Reader) (warning mq.Reason, err error) {
	p.Object = c.asAgreed(p.Object)
	return c.put(wire.TypePut1, 0, p, &p.Put, body)
}

// WasPut reports whether IBM's documents say that a message is on its queue after a put with this warning.
func WasPut(warning mq.Reason) bool {
	return slices.Contains([]mq.Reason{
		mq.PriorityExceedsMaximum, mq.UnknownReportOption, mq.InconsistentPersistence, mq.IncompleteGroup, mq.IncompleteMsg, mq.InconsistentUOW,
	}, warning)
}

func (c *Conn) put(t wire.Type, handle int32, record field.Record, p *wire.Put, body io.Reader) (mq.Reason, error) {
	if p.Length > c.agreed.MaxMessage {
		return mq.OK, mq.DataLengthError.Because("%d bytes are more than the channel's MAXMSGL of %d", p.Length, c.agreed.MaxMessage)
	}
	p.Options.Version = max(p.Options.Version, c.version())
	async := p.Options.Options&mq.PutAsyncResponse != 0
	out := link.Out{
		Header: c.header.With(t, wire.FlagWhole), Call: &wire.Call{Handle: handle},
		Body: record, Data: body, Size: int(p.Length), Hold: async,
	}
	if err := c.send(out); err != nil || async {
		return mq.OK, err
	}
	reply, err := c.await(t, 0, record)
	if err == nil && reply.Reason != mq.OK && !WasPut(reply.Reason) {
		if p.Options.Options&mq.PutSyncpoint != 0 {
			return mq.OK, reply.Reason // a backout makes that true
		}
		return mq.OK, c.fail(fmt.Errorf("%s gave the warning %w, which does not say that the message was put", t, reply.Reason))
	}
	return reply.Reason, err
}
