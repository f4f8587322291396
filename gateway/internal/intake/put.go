package intake

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/local"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/resolve"
	"github.com/zmqdr/zmqdr/gateway/internal/routed"
	"github.com/zmqdr/zmqdr/gateway/internal/txn"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/convert"
	"github.com/zmqdr/zmqdr/internal/mq/xqh"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/transfer"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

const (
	// reportsMade are the COA and the COD, which a plain queue's own manager has made.
	reportsMade = 0x3F00
	// keptHandles bounds those that outlast a batch, since reply queues have countless names.
	keptHandles = 256
)

// handle is an open routed or local queue.
type handle interface {
	txn.Follower
	Object() *mqi.Object
	Put(p *xmitq.Put, syncpoint bool) (xmitq.Address, error)
	Close()
}

// putter puts the messages that an intake has got, in its unit of work.
type putter struct {
	*Parts
	life    context.Context
	name    string
	work    *txn.Work
	locals  *local.Reader
	handles map[xmitq.Address]handle
	room    room
}

type deadLetter struct {
	msgID  mq.ID
	origin string
	cause  error
}

func newPutter(life context.Context, parts *Parts, work *txn.Work, name string) *putter {
	return &putter{
		Parts: parts, life: life, name: name, work: work, locals: local.NewReader(parts.Locals, nil, work),
		handles: map[xmitq.Address]handle{}, room: room{parts: parts},
	}
}

// take puts a message to each of its destinations, or makes it a dead letter. After an error the
// unit of work must be backed out.
func (ps *putter) take(def *conf.Intake, got *client.Message, b *batch) error {
	m, invalid := rebuild(def, got)
	switch {
	case m == nil:
		return invalid
	case invalid != nil:
		return ps.bury(&xmitq.Put{Descriptor: m.Descriptor, Body: m.Body, Size: m.Size}, xmitq.Address{Queue: def.Source()}, invalid, b)
	}
	// A body streams from the source to the store, unless it must be read more than once.
	open := func() io.ReadCloser { return io.NopCloser(m.Body) }
	if len(m.Destinations) > 1 || def.Convert != 0 && mq.Trim(m.Descriptor.Format[:]) != "" {
		whole := make([]byte, m.Size)
		if _, err := io.ReadFull(m.Body, whole); err != nil {
			return err
		}
		open = func() io.ReadCloser { return io.NopCloser(bytes.NewReader(whole)) }
	}
	for _, each := range m.Destinations {
		var to xmitq.Address
		to.Queue, to.QMgr = def.Destination(each.Queue, each.QMgr)
		p := &xmitq.Put{Descriptor: each.Descriptor, Body: open(), Size: m.Size}
		p.Descriptor.Expiry = cmp.Or(p.Descriptor.Expiry, 1) // so that it expires here, with any report
		err := convertTo(int32(def.Convert), p, open)
		if err == nil {
			err = ps.put(p, to)
			ps.room.note(p, err)
		}
		if reason := mq.ReasonOf(err); reason != mq.OK && reason != mq.DataLengthError && !ps.room.isRefusal(err) {
			err = ps.bury(p, to, err, b) // every such refusal comes before the store has read the body
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// rebuild is [xqh.Unwrap] for either kind of source. On a plain queue, a header is only data.
func rebuild(def *conf.Intake, got *client.Message) (*xqh.Message, error) {
	d := got.Descriptor
	d.BackoutCount = 0
	if def.Queue == "" {
		return xqh.Unwrap(&d, got.Body, got.Size)
	}
	d.Report &^= reportsMade
	return &xqh.Message{Descriptor: d, Body: got.Body, Size: got.Size, Destinations: []xqh.Destination{{Descriptor: d}}}, nil
}

// convertTo does what a sender's CONVERT(YES) did, but leaves alone what is not text.
func convertTo(ccsid int32, p *xmitq.Put, open func() io.ReadCloser) error {
	if ccsid == 0 || mq.Trim(p.Descriptor.Format[:]) == "" {
		return nil
	}
	form, err := convert.For(&p.Descriptor, p.Size, open, convert.ForChannel(ccsid, p.Descriptor.Encoding))
	switch {
	case err != nil:
		return err
	case form.Warning != mq.OK && form.Warning != mq.FormatError:
		return form.Warning.Because("its text cannot be converted from CCSID %d to %d", p.Descriptor.CCSID, ccsid)
	}
	p.Descriptor, p.Size = form.Descriptor, form.Size
	p.Body, err = form.Body(p.Body)
	return err
}

func (ps *putter) put(p *xmitq.Put, to xmitq.Address) error {
	h, err := ps.open(to)
	if err != nil {
		return err
	}
	o := h.Object()
	if !o.Resolved.Put {
		return errPutDisabled(to.Queue)
	}
	asPut := mqi.Putter{CCSID: mq.CCSIDUTF8}
	if _, err := asPut.Complete(o, &p.Descriptor, p.Size, mq.PutSetAll|mq.PutSyncpoint, nil, ps.Site.IDs); err != nil {
		return err
	}
	ps.work.Follow(h)
	_, err = h.Put(p, true)
	return err
}

func (ps *putter) open(to xmitq.Address) (h handle, err error) {
	if h := ps.handles[to]; h != nil {
		return h, nil
	}
	table := ps.Site.Table()
	q, err := ps.Names.Find(table, to.Queue, to.QMgr)
	o := &mqi.Object{Name: to.Queue, QMgr: q.QMgr, Options: mq.OpenOutput | mq.OpenSetAll, Table: table, Resolved: q.Resolved}
	switch {
	case err != nil:
	case q.Remote != nil: // even if it yields to home, which the message has left or never was at
		h, err = ps.Router.OpenForIntake(ps.life, o, ps.work, "intake "+ps.name)
	case q.Kind == resolve.Local || q.Kind == resolve.Temporary:
		h, err = ps.locals.Open(o, nil)
	case q.QMgr != "": // home is no way there, since it may be the source, and would send it here again
		err = mq.UnknownRemoteQMgr.Because("no route or transmission queue leads to %q", q.QMgr)
	default:
		err = mq.UnknownObjectName.Because("the routing file does not define it as a queue")
	}
	if err != nil {
		return nil, err
	}
	ps.handles[to] = h
	return h, nil
}

// bury makes a message a dead letter, with any report that it asks for.
func (ps *putter) bury(p *xmitq.Put, meant xmitq.Address, cause error, b *batch) error {
	reason, origin := mq.ReasonOf(cause), routing.Origin(meant.Queue, meant.QMgr)
	if meant.QMgr == ps.Site.QMgr {
		origin = meant.Queue
	}
	put := func(p *xmitq.Put) error { return ps.work.Put(p, nil, true) }
	letter := xmitq.Put{Descriptor: p.Descriptor, Origin: origin, Body: p.Body, Size: p.Size}
	var err error
	if _, wanted := p.Descriptor.WantsReport(int32(reason)); wanted {
		var read bytes.Buffer // as much as the report holds
		err = ps.Reports.About(&p.Descriptor, io.TeeReader(p.Body, &read), p.Size, int32(reason), put)
		letter.Body = io.MultiReader(&read, p.Body)
	}
	if err == nil {
		err = put(transfer.DeadLetter(ps.Site.Store, letter, meant, reason))
	}
	if err != nil {
		ps.room.note(&letter, err)
		return err
	}
	b.dead = append(b.dead, deadLetter{p.Descriptor.MsgID, origin, cause})
	return nil
}

// endBatch closes the handles that have nothing to remember: all but the routed ones, which may be
// in the middle of a segmented message.
func (ps *putter) endBatch() {
	crowded := len(ps.handles) > keptHandles
	maps.DeleteFunc(ps.handles, func(_ xmitq.Address, h handle) bool {
		if queue, is := h.(*routed.Handle); is && !h.Object().Dropped && (!crowded || queue.IsInGroup()) {
			return false
		}
		h.Close()
		return true
	})
}

func (ps *putter) closeAll() {
	for _, h := range ps.handles {
		h.Close()
	}
}
