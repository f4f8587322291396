package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// leftover returns the dead-letter queue or an orphan. No other queue's messages are an operator's to delete.
func (o *Operator) leftover(name string) (*xmitq.Queue, error) {
	q, err := o.storedQueue(name)
	if c := o.Channels.Get(name); err != nil || name == mq.DeadLetterQueue || c != nil && c.Definition() == nil && !isLocal(o.Gateway.Table().File, name) {
		return q, err
	}
	return nil, fmt.Errorf("%s is in the routing file; this works on %s and on orphaned queues, and swing moves a live backlog", name, mq.DeadLetterQueue)
}

// sift visits the messages that a request selects and that were there when it began.
func (o *Operator) sift(ctx context.Context, r Request, v *mover, visit func(*xmitq.Message) error) error {
	q, err := o.leftover(r.Name)
	if err != nil {
		return err
	}
	sel, err := selector(r)
	if err != nil {
		return err
	}
	began, found := time.Now().Truncate(time.Millisecond), false
	time.Sleep(time.Millisecond) // arrival times are in milliseconds, and a retried message may come straight back
	err = o.move(ctx, func() error {
		return v.each(q, sel, func(m *xmitq.Message) error {
			if m.Arrived.After(began) {
				return nil
			}
			found = true
			return visit(m)
		})
	})
	if v.stays("", "in doubt; use zmqdr resolve", q.Stats().InDoubt); err == nil && !found && r.MsgID != "" {
		return fmt.Errorf("%s holds no message %s; zmqdr browse lists the ids", r.Name, r.MsgID)
	}
	return err
}

func (o *Operator) purge(ctx context.Context, r Request, progress Progress) (Outcome, error) {
	v := o.newMover(progress)
	err := o.sift(ctx, r, v, func(m *xmitq.Message) error {
		if r.DryRun || v.unit.Claim(m) {
			v.count++
		}
		return nil
	})
	outcome := v.outcome("deleted")
	if r.DryRun {
		outcome = v.outcome("would be deleted")
		outcome.DryRun = true
	}
	return outcome, err
}

func (o *Operator) retry(ctx context.Context, r Request, progress Progress) (Outcome, error) {
	if _, err := o.leftover(r.Name); err != nil {
		return Outcome{}, err
	}
	if r.Name != mq.DeadLetterQueue {
		if r.MsgID != "" {
			return Outcome{}, errors.New("an orphan's messages move together, to keep their order; leave out --msg-id")
		}
		return o.swing(ctx, r, progress)
	}
	v := o.newMover(progress)
	err := o.sift(ctx, r, v, func(m *xmitq.Message) error { return o.revive(v, m) })
	return v.outcome("queued again"), err
}

// revive takes the header off a dead letter and queues it again.
func (o *Operator) revive(v *mover, m *xmitq.Message) error {
	body, head := m.Open(), make([]byte, mq.DeadLetterHeaderLength)
	defer body.Close()
	n, _ := io.ReadFull(body, head) // too short a body is no dead letter
	descriptor := m.Descriptor
	header, dead := descriptor.Unbury(head[:n])
	resolved := o.Gateway.Table().ResolveOrigin(m.Origin)
	if !dead || resolved.Remote == nil {
		v.stays(m.Origin, "it was not put to a queue that the routing file routes", 1)
		return nil
	}
	route := o.routeBack(resolved.Remote, &header)
	to := xmitq.Target{Queue: o.Store.Queue(route.Xmitq), Address: xmitq.Address{Queue: cmp.Or(route.RemoteQueue, resolved.Name), QMgr: route.RemoteQMgr}}
	if !v.unit.Claim(m) {
		return nil
	}
	v.went(m.Origin, to)
	return v.unit.Put(&xmitq.Put{To: to, Descriptor: descriptor, Origin: m.Origin, Body: body, Size: m.Size - len(head)})
}

// routeBack prefers the target that refused the message, since the rest of its group is there.
func (o *Operator) routeBack(q *routing.Queue, header *mq.DeadLetterHeader) *routing.Route {
	for _, r := range q.Routes {
		if r.RemoteQueue == header.Queue.String() && r.RemoteQMgr == header.QMgr.String() {
			return r
		}
	}
	return q.Choose(RouteState(o.Channels))
}
