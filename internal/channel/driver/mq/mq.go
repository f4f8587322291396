// Package mq is the driver for a queue manager, to which it is an ordinary client.
package mq

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/channel/driver"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/xmitq"
)

// Conn is a [driver.Conn] with every optional ability.
type Conn struct {
	*client.Conn
	address   conf.Address
	context   int32 // 0 or set-all, which has the same value as an open and a put option
	form      driver.Form
	handles   map[handleKey]*client.Queue
	unchecked int
}

type handleKey struct {
	xmitq.Address
	options int32
}

// Dial is a [driver.Dial].
func Dial(ctx context.Context, config *conf.Channel, to client.Options, _ driver.Sender) (driver.Conn, error) {
	conn, err := client.Dial(ctx, to)
	if err != nil {
		return nil, err
	}
	d := &Conn{Conn: conn, address: conf.Address(to.Address), form: driver.FormIn(config), handles: map[handleKey]*client.Queue{}}
	if config.Context == "keep" {
		d.context = mq.PutSetAll
	}
	return d, nil
}

// Identity is part of [driver.Conn].
func (d *Conn) Identity() driver.Identity {
	return driver.Identity{Address: d.address, QMgr: d.QMgr, QMgrID: d.QMgrID}
}

// Close is part of [driver.Conn].
func (d *Conn) Close() { d.Leave() }

func (d *Conn) handle(key handleKey) (*client.Queue, error) {
	if q := d.handles[key]; q != nil {
		return q, nil
	}
	if len(d.handles) >= driver.MostOpen {
		if err := d.CloseHandles(); err != nil {
			return nil, err
		}
	}
	q, err := d.Conn.Open(key.Queue, key.QMgr, key.options|mq.OpenFailIfQuiescing)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", key.Queue, err)
	}
	if q.Protected && key.options&mq.OpenOutput != 0 {
		// MQ would take a plain message, and its consumer would then set it aside.
		if err := q.Close(0); err != nil && !driver.IsRefusal(err) {
			return nil, err
		}
		return nil, mq.SecurityError.Because("%s has a policy of Advanced Message Security, and the gateway can neither sign nor encrypt; route to a queue without one", key.Queue)
	}
	d.handles[key] = q
	return q, nil
}

// CloseHandles closes every queue. Each opens again when it is next used.
func (d *Conn) CloseHandles() error {
	for key, q := range d.handles {
		delete(d.handles, key)
		if err := q.Close(0); err != nil && !driver.IsRefusal(err) {
			return err
		}
	}
	return nil
}

// forgetIfStale makes the next use open afresh, as MQ asks after a queue is changed or deleted.
func (d *Conn) forgetIfStale(err error) error {
	switch mq.ReasonOf(err) {
	case mq.ObjectChanged, mq.QDeleted, mq.HobjError:
		return cmp.Or(d.CloseHandles(), err)
	default:
		return err
	}
}

func (d *Conn) output(to xmitq.Address) handleKey {
	return handleKey{to, mq.OpenOutput | d.context}
}

// Open is part of [driver.Conn].
func (d *Conn) Open(to xmitq.Address) error {
	_, err := d.handle(d.output(to))
	return d.forgetIfStale(err)
}

// IsOpen is part of [driver.Conn].
func (d *Conn) IsOpen(to xmitq.Address) bool { return d.handles[d.output(to)] != nil }

func (d *Conn) put(key handleKey, descriptor mq.Descriptor, body io.Reader, size int, wait bool) error {
	q, err := d.handle(key)
	if err != nil {
		return err
	}
	response := int32(mq.PutAsyncResponse)
	if wait {
		response = mq.PutSyncResponse
	}
	_, err = q.Put(client.NewPut(descriptor, mq.PutSyncpoint|mq.PutFailIfQuiescing|response|key.options&mq.OpenSetAll, size), body)
	if err == nil && !wait {
		d.unchecked++
	}
	return d.forgetIfStale(err)
}

// Put is part of [driver.Conn].
func (d *Conn) Put(m *xmitq.Message, wait bool) error {
	return driver.OpenAs(m, d.form, func(descriptor mq.Descriptor, body io.Reader, size int) error {
		return d.put(d.output(m.Address), descriptor, body, size, wait)
	})
}

// Check is part of [driver.Conn].
func (d *Conn) Check() (accepted int, err error) {
	sent := d.unchecked
	d.unchecked = 0
	if sent == 0 {
		return 0, nil
	}
	stat, err := d.Stat()
	accepted = min(max(int(stat.Succeeded)+int(stat.Warned), 0), sent)
	switch {
	case driver.IsRefusal(err):
		return 0, fmt.Errorf("%w: it failed with %w", driver.ErrUnaccounted, err)
	case err != nil:
		return 0, err
	case stat.Failed > 0 || stat.Completion == mq.Failed:
		return accepted, d.forgetIfStale(cmp.Or(stat.Reason, mq.UnexpectedError))
	case stat.Failed < 0 || stat.Succeeded < 0 || stat.Warned < 0 || int(stat.Succeeded)+int(stat.Warned) != sent:
		return accepted, mq.UnexpectedError.Because("%w: %d were sent, and it counts %d", driver.ErrUnaccounted, sent, stat.Succeeded+stat.Warned)
	case stat.Reason != mq.OK && !client.WasPut(stat.Reason):
		return accepted, fmt.Errorf("%w: it warns of %w", driver.ErrUnaccounted, stat.Reason)
	}
	return accepted, nil
}

// Backout first collects the status of unchecked puts, which would otherwise count against the next batch.
func (d *Conn) Backout() error {
	if _, err := d.Check(); err != nil && !driver.IsRefusal(err) {
		return err
	}
	return d.Conn.Backout()
}

// Try relies on a failed backout ending the connection, so that no later commit can deliver the trial.
func (d *Conn) Try(to xmitq.Address, persistence int32) error {
	descriptor := mq.NewDescriptor()
	descriptor.Persistence = persistence
	descriptor.Origin.Stamp(time.Now())
	refusal := d.put(d.output(to), descriptor, nil, 0, true)
	return cmp.Or(d.Backout(), refusal)
}

// Inquire is part of [driver.Inquirer].
func (d *Conn) Inquire(to xmitq.Address) (driver.FarEnd, error) {
	q, err := d.handle(handleKey{to, mq.OpenInquire})
	if err != nil {
		return driver.FarEnd{}, err
	}
	values, _, err := q.Inquire(mq.AttrCurrentDepth, mq.AttrOpenInputCount, mq.AttrTriggerControl, mq.AttrMaxDepth)
	if err != nil {
		return driver.FarEnd{}, d.forgetIfStale(err)
	}
	if values[0] < 0 || values[1] < 0 {
		return driver.FarEnd{}, mq.SelectorNotForType.Because("%s is not a local queue on the target", to.Queue)
	}
	return driver.FarEnd{Depth: int(values[0]), Readers: int(values[1]), Triggered: values[2] == 1, MaxDepth: int(values[3])}, nil
}
