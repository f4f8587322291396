package channel

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/convert"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/xmitq"
)

const (
	maxHandles = 200 // MAXHANDS is 256 by default
)

// mqDriver forwards as an MQ client.
type mqDriver struct {
	*client.Conn
	address   conf.Address
	context   int32        // 0 or set-all, which has the same value as an open and a put option
	wish      convert.Wish // the form in which messages go
	handles   map[handleKey]*client.Queue
	unchecked int
}

var _ queueManager = (*mqDriver)(nil)

type handleKey struct {
	xmitq.Address
	options int32
}

func (by dialer) dialMQ(ctx context.Context, config *conf.Channel, address conf.Address) (*mqDriver, error) {
	options, err := client.OptionsFor(&config.Connection, address)
	if err != nil {
		return nil, err
	}
	options.Network, options.Account, options.Meter = by.network, by.account, by.meter
	conn, err := client.Dial(ctx, options)
	if err != nil {
		return nil, err
	}
	d := &mqDriver{Conn: conn, address: address, wish: wishOf(config), handles: map[handleKey]*client.Queue{}}
	if config.Context == "keep" {
		d.context = mq.PutSetAll
	}
	return d, nil
}

func (d *mqDriver) Identity() identity { return identity{d.address, d.QMgr, d.QMgrID} }

func (d *mqDriver) Close() { d.Leave() }

func (d *mqDriver) handle(key handleKey) (*client.Queue, error) {
	if q := d.handles[key]; q != nil {
		return q, nil
	}
	if len(d.handles) >= maxHandles {
		if err := d.closeHandles(); err != nil {
			return nil, err
		}
	}
	q, err := d.Conn.Open(key.Queue, key.QMgr, key.options|mq.OpenFailIfQuiescing)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", key.Queue, err)
	}
	d.handles[key] = q
	return q, nil
}

func (d *mqDriver) closeHandles() error {
	for key, q := range d.handles {
		delete(d.handles, key)
		if err := q.Close(0); err != nil && !isRefusal(err) {
			return err
		}
	}
	return nil
}

// forgetIfStale makes the next use open afresh, as MQ asks after a queue is changed or deleted.
func (d *mqDriver) forgetIfStale(err error) error {
	switch mq.ReasonOf(err) {
	case mq.ObjectChanged, mq.QDeleted, mq.HobjError:
		return cmp.Or(d.closeHandles(), err)
	default:
		return err
	}
}

func (d *mqDriver) output(to xmitq.Address) handleKey {
	return handleKey{to, mq.OpenOutput | d.context}
}

func syncHandle(queue string) handleKey {
	return handleKey{xmitq.Address{Queue: queue}, mq.OpenInputShared | mq.OpenOutput}
}

func (d *mqDriver) Open(to xmitq.Address) error {
	_, err := d.handle(d.output(to))
	return d.forgetIfStale(err)
}

func (d *mqDriver) IsOpen(to xmitq.Address) bool { return d.handles[d.output(to)] != nil }

func (d *mqDriver) IsProtected(to xmitq.Address) bool {
	return d.IsOpen(to) && d.handles[d.output(to)].Protected
}

func (d *mqDriver) put(key handleKey, descriptor mq.Descriptor, body io.Reader, size int, wait bool) error {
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

func (d *mqDriver) Put(m *xmitq.Message, wait bool) error {
	form, err := formOf(m, d.wish)
	if err != nil {
		return err
	}
	stored := m.Open()
	defer stored.Close()
	body, err := form.Body(stored)
	if err != nil {
		return err
	}
	form.Descriptor.BackoutCount = 0
	return d.put(d.output(m.Address), form.Descriptor, body, form.Size, wait)
}

func (d *mqDriver) Check() (accepted int, err error) {
	sent := d.unchecked
	if d.unchecked = 0; sent == 0 {
		return 0, nil
	}
	stat, err := d.Stat()
	accepted = min(max(int(stat.Succeeded)+int(stat.Warned), 0), sent)
	switch {
	case isRefusal(err):
		return 0, fmt.Errorf("%w: it failed with %w", errUnaccounted, err)
	case err != nil:
		return 0, err
	case stat.Failed > 0 || stat.Completion == mq.Failed:
		return accepted, d.forgetIfStale(cmp.Or(stat.Reason, mq.UnexpectedError))
	case stat.Failed < 0 || stat.Succeeded < 0 || stat.Warned < 0 || int(stat.Succeeded)+int(stat.Warned) != sent:
		return accepted, mq.UnexpectedError.Because("%w: %d were sent, and it counts %d", errUnaccounted, sent, stat.Succeeded+stat.Warned)
	case stat.Reason != mq.OK && !client.WasPut(stat.Reason):
		return accepted, fmt.Errorf("%w: it warns of %w", errUnaccounted, stat.Reason)
	}
	return accepted, nil
}

// Backout first collects the status of unchecked puts, which would otherwise count against the next batch.
func (d *mqDriver) Backout() error {
	if _, err := d.Check(); err != nil && !isRefusal(err) {
		return err
	}
	return d.Conn.Backout()
}

// Try relies on a failed backout ending the connection, so that no later commit can deliver the trial.
func (d *mqDriver) Try(to xmitq.Address, persistence int32) error {
	descriptor := mq.NewDescriptor()
	descriptor.Persistence = persistence
	descriptor.Origin.Stamp(time.Now())
	refusal := d.put(d.output(to), descriptor, nil, 0, true)
	return cmp.Or(d.Backout(), refusal)
}

func (d *mqDriver) GetMarker(syncQueue string, id mq.ID) error {
	_, err := d.getMarker(syncQueue, id, client.MarkerBuffer)
	return err
}

func (d *mqDriver) getMarker(syncQueue string, id mq.ID, buffer int) (*client.Message, error) {
	q, err := d.handle(syncHandle(syncQueue))
	if err != nil {
		return nil, err
	}
	m, err := q.GetMarker(id, buffer)
	return m, d.forgetIfStale(err)
}

func (d *mqDriver) PutMarker(syncQueue string, id mq.ID, text string, wait bool) error {
	return d.put(syncHandle(syncQueue), client.MarkerDescriptor(id), strings.NewReader(text), len(text), wait)
}

func (d *mqDriver) Inquire(to xmitq.Address) (farEnd, error) {
	q, err := d.handle(handleKey{to, mq.OpenInquire})
	if err != nil {
		return farEnd{}, err
	}
	values, _, err := q.Inquire(mq.AttrCurrentDepth, mq.AttrOpenInputCount, mq.AttrTriggerControl)
	if err != nil {
		return farEnd{}, d.forgetIfStale(err)
	}
	if values[0] < 0 || values[1] < 0 {
		return farEnd{}, mq.SelectorNotForType.Because("%s is not a local queue on the target", to.Queue)
	}
	return farEnd{depth: int(values[0]), readers: int(values[1]), triggered: values[2] == 1}, nil
}
