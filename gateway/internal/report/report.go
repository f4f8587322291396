// Package report makes the expiry and exception reports that messages ask for, and takes those for home there.
package report

import (
	"bytes"
	"io"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/local"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/routed"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/content"
	"github.com/zmqdr/zmqdr/internal/mq/rfh2"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// Maker addresses reports. It is safe for concurrent use.
type Maker struct {
	Site   *mqi.Site
	Router *routed.Router
	Locals *local.Queues
}

// Add is an [xmitq.Reporter]. A report that has no way to go becomes a dead letter.
func (r *Maker) Add(u *xmitq.Unit, m *xmitq.Message, feedback int32) error {
	data, _ := m.Descriptor.WantsReport(feedback)
	body := m.Open()
	defer body.Close()
	p := &xmitq.Put{Descriptor: m.Descriptor.ReportOn(m.Size, feedback, r.Site.QMgr, time.Now()), Size: min(data, m.Size), Body: body}
	if p.Size == 0 {
		mq.Pad(p.Descriptor.Format[:], "")
	} else if p.Size < m.Size {
		// The part that is asked for comes after MQ's headers, which stay whole.
		start, err := io.ReadAll(io.LimitReader(body, maxHeaders))
		if err != nil {
			return err
		}
		if _, payload, err := rfh2.Strip(new(m.Descriptor), start); err == nil {
			p.Size = min(len(start)-len(payload)+data, len(start))
		}
		p.Body = bytes.NewReader(start)
	}
	to := xmitq.Address{Queue: m.Descriptor.ReplyToQ.String(), QMgr: m.Descriptor.ReplyToQMgr.String()}
	err := r.address(p, to)
	if err == nil {
		err = u.Put(p)
	}
	if reason := mq.ReasonOf(mqi.StoreRefusal(err)); reason != mq.OK && reason != mq.QSpaceNotAvailable {
		return u.Put(deadLetter(r.Site.Store, p, to, reason))
	}
	return err
}

const maxHeaders = 1 << 20

// address finds the way to a reply queue, as an open of it would.
func (r *Maker) address(p *xmitq.Put, to xmitq.Address) error {
	table, store := r.Site.Table(), r.Site.Store
	if to.QMgr == r.Site.QMgr {
		to.QMgr = ""
	}
	switch def := table.Resolve(to.Queue, to.QMgr); {
	case !def.Put:
		return mq.PutInhibited
	case def.Remote != nil:
		among := def.Remote.Candidates(content.WithProperties(&p.Descriptor, nil))
		var err error
		if p.To, _, err = r.Router.Choose(table.File, &def, among, p.Size); err != nil {
			return err
		}
		p.Origin = among.Narrow(routing.Origin(def.Name, to.QMgr))
		return routed.Check(table.File, &def, p)
	case def.Local != nil:
		p.To.Queue, p.MaxDepth = store.Queue(def.Name), def.Local.MaxDepth
		return mqi.CheckSize(p.Size, def.MaxMessageSize)
	case to.QMgr == "" && r.Locals.IsTemporary(to.Queue):
		p.To.Queue = store.Queue(local.TemporaryPrefix + to.Queue)
	case table.File.Home != nil:
		p.To = xmitq.Target{Queue: store.Queue(mq.HomeReportsQueue), Address: xmitq.Address{Queue: def.Name, QMgr: to.QMgr}}
	case to.QMgr != "":
		return mq.UnknownRemoteQMgr
	default:
		return mq.UnknownObjectName
	}
	return nil
}

// deadLetter returns the put of a report that could not go to its address.
func deadLetter(store *xmitq.Store, p *xmitq.Put, to xmitq.Address, reason mq.Reason) *xmitq.Put {
	letter := &xmitq.Put{To: xmitq.Target{Queue: store.Queue(mq.DeadLetterQueue)}, Descriptor: p.Descriptor, Origin: routing.Origin(to.Queue, to.QMgr)}
	header := letter.Descriptor.Bury(reason, to.Queue, to.QMgr, time.Now())
	letter.Body, letter.Size = io.MultiReader(bytes.NewReader(header), p.Body), len(header)+p.Size
	return letter
}
