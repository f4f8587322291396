package txn

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// settleEvery is how often the coordinator tries to finish what waits for home.
const settleEvery = time.Second

// Run finishes what no transaction manager will, until ctx ends: it tells home of decisions, asks it about
// units in doubt, and rolls back a one-phase commit that a crash caught before its decision.
func (c *Coordinator) Run(ctx context.Context) {
	for {
		if err := c.settleAll(ctx); err != nil && ctx.Err() == nil {
			c.site.Log.Error("a prepared unit of work could not be finished", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(settleEvery):
		}
	}
}

func (c *Coordinator) settleAll(ctx context.Context) error {
	// A place that cannot be reached is tried once in a round, however many wait for it.
	unreached := map[Place]error{}
	own := func(ctx context.Context, at Place, use func(*client.Conn) error) error {
		if unreached[at] != nil {
			return unreached[at]
		}
		reached := false
		err := c.own(ctx, at, func(conn *client.Conn) error {
			reached = true
			return use(conn)
		})
		if !reached {
			unreached[at] = err
		}
		return err
	}
	if err := c.Share(); err != nil {
		return err
	}
	viaOwn := func(at Place, t wire.Type, flags int32, xid wire.XID) (code mq.XACode, err error) {
		err = own(ctx, at, func(conn *client.Conn) (err error) {
			code, err = conn.XA(t, flags, xid)
			if code == mq.XAUnavailable { // after which the connection must be opened anew
				return cmp.Or(err, errors.New("the home queue manager answered XAER_RMFAIL"))
			}
			return err
		})
		return code, err
	}
	for range len(c.toRollBack) {
		left := <-c.toRollBack
		_, _ = viaOwn(left.Place, wire.TypeXARollback, 0, left.XID) // a home that cannot be reached has lost the connection that held it
	}
	for _, b := range c.all() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := c.settle(ctx, b, own, viaOwn); err != nil {
			return err
		}
	}
	if time.Now().After(c.spentRestsUntil) && c.removeSpent(ctx, own) != nil { // a spent marker does no harm meanwhile
		c.spentRestsUntil = time.Now().Add(time.Minute)
	}
	return c.releaseOrphans()
}

// settle passes over a branch whose turn is taken, since whoever has it is seeing to it.
func (c *Coordinator) settle(ctx context.Context, b *branch, own OwnConnection, viaOwn xaCaller) error {
	select {
	case <-b.turn:
	default:
		return nil
	}
	r := &b.record
	if b.state == stored && r.Span != nil {
		b.unlock()
		return c.askAbout(ctx, b, own)
	}
	defer b.unlock()
	if b.state != stored {
		return nil
	}
	if r.Decision == "" && r.XID == nil && r.Home != nil {
		if err := c.decide(b, false, nil); err != nil {
			return err
		}
	}
	if r.Decision == "" {
		return nil
	}
	return c.tellHome(b, viaOwn)
}

// releaseOrphans commits, in order, the units that waited behind a span before a restart, once that
// span is settled.
func (c *Coordinator) releaseOrphans() error {
	if len(c.site.Store.Takeovers.Awaited()) > 0 {
		return nil // their span may be yet to come
	}
	all, waiting := c.all(), map[string]bool{}
	for _, b := range all {
		waiting[b.shown.Load().ID] = true
	}
	orphans := slices.DeleteFunc(all, func(b *branch) bool { return !b.found || b.record.Follows == "" || waiting[b.record.Follows] })
	slices.SortFunc(orphans, func(a, b *branch) int { return cmp.Compare(a.record.Order, b.record.Order) })
	return c.release(orphans)
}

func (c *Coordinator) release(units []*branch) (err error) {
	for _, b := range units {
		b.lock()
		if b.state == stored && err == nil {
			err = c.decide(b, true, nil)
		}
		b.unlock()
	}
	return err
}
