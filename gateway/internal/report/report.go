// Package report makes the reports that messages ask for.
package report

import (
	"bytes"
	"io"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/auth"
	"github.com/zmqdr/zmqdr/gateway/internal/local"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/resolve"
	"github.com/zmqdr/zmqdr/gateway/internal/routed"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/content"
	"github.com/zmqdr/zmqdr/internal/mq/rfh2"
	"github.com/zmqdr/zmqdr/internal/transfer"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// Maker addresses reports. It is safe for concurrent use.
type Maker struct {
	Site   *mqi.Site
	Router *routed.Router
	Names  *resolve.Names
}

// Add is an [xmitq.Reporter].
func (r *Maker) Add(u *xmitq.Unit, m *xmitq.Message, feedback int32) error {
	body := m.Open()
	defer body.Close()
	return r.About(&m.Descriptor, body, m.Size, feedback, u.Put)
}

// About gives put the report on a message of size bytes. One that has no way to go becomes a dead letter.
func (r *Maker) About(d *mq.Descriptor, body io.Reader, size int, feedback int32, put func(*xmitq.Put) error) error {
	data, _ := d.WantsReport(feedback)
	p := &xmitq.Put{Descriptor: d.ReportOn(size, feedback, r.Site.QMgr, time.Now()), Size: min(data, size), Body: body}
	if p.Size == 0 {
		mq.Pad(p.Descriptor.Format[:], "")
	} else if p.Size < size {
		// The part that is asked for comes after MQ's headers, which stay whole.
		start, err := io.ReadAll(io.LimitReader(body, maxHeaders))
		if err != nil {
			return err
		}
		if payload, readable := rfh2.Skip(new(*d), start); readable {
			p.Size = min(len(start)-len(payload)+data, len(start))
		}
		p.Body = bytes.NewReader(start)
	}
	to := xmitq.Address{Queue: d.ReplyToQ.String(), QMgr: d.ReplyToQMgr.String()}
	err := r.address(p, to)
	if err == nil {
		err = put(p)
	}
	if reason := mq.ReasonOf(mqi.StoreRefusal(err)); reason != mq.OK && reason != mq.QSpaceNotAvailable {
		p.Origin = routing.Origin(to.Queue, to.QMgr)
		return put(transfer.DeadLetter(r.Site.Store, *p, to, reason))
	}
	return err
}

const maxHeaders = 1 << 20

// address finds the way to a reply queue, as an open of it would.
func (r *Maker) address(p *xmitq.Put, to xmitq.Address) error {
	table, store := r.Site.Table(), r.Site.Store
	q, err := r.Names.Find(table, to.Queue, to.QMgr)
	switch {
	case err != nil:
		return err
	case !q.Put:
		return mq.PutInhibited
	case q.Kind.IsRouted():
		among := q.Remote.Candidates(content.WithProperties(&p.Descriptor, nil))
		if p.To, _, err = r.Router.Choose(table.File, &q.Resolved, among, p.Size); err != nil {
			return err
		}
		p.Origin = among.Narrow(routing.Origin(q.Name, q.QMgr))
		return routed.Check(table.File, &q.Resolved, p)
	case q.Kind == resolve.Local:
		p.To.Queue, p.MaxDepth = store.Queue(q.Name), q.Local.MaxDepth
		return mqi.CheckSize(p.Size, q.MaxMessageSize)
	case q.Kind == resolve.Temporary:
		p.To.Queue = store.Queue(local.TemporaryPrefix + q.Name)
	case q.Kind == resolve.Model:
		return mq.UnknownObjectName
	case auth.IsCommandQueue(q.Name) && !table.File.Home.LendLogin:
		return mq.NotAuthorized // its data would run as a command, under the gateway's login
	default:
		p.To = xmitq.Target{Queue: store.Queue(mq.HomeReportsQueue), Address: xmitq.Address{Queue: q.Name, QMgr: q.QMgr}}
	}
	return nil
}
