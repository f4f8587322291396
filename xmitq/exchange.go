package xmitq

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/xmitq/internal/barrier"
	"github.com/zmqdr/zmqdr/xmitq/internal/format"
	"github.com/zmqdr/zmqdr/xmitq/internal/postgres"
)

const (
	// exchangeEvery is how often a store that is in use looks for a new round, and one that waits
	// reads the reports. It polls, since LISTEN does not work through a pooler. An idle one asks nothing.
	exchangeEvery = 15 * time.Millisecond
	// reportEvery is how soon after its last write a store's report is complete.
	reportEvery = time.Second
)

// exchange is how the stores of a pool tell each other what waits in them.
type exchange struct {
	store  *Store
	member *postgres.Store
	// settle is from [Order.Join]. Until then the store enters no round.
	settle atomic.Pointer[func() error]

	// Guarded by the index's lock.
	hasNews       bool   // a message of an earlier round has left since the last report
	reportedGroup uint64 // the last of the log that a report covers

	// For its worker alone.
	reported   postgres.Report
	reportedAt time.Time
	tallies    map[string]*barrier.Tally // by the version of each other store's report
}

// Join lets the store enter the pool's rounds. Before it enters one, it calls settle if any of its
// XA branches has a decision in the pool's table. That must apply them, since a commit which another
// gateway has confirmed comes before the round.
func (o *Order) Join(settle func() error) {
	if o.pool != nil {
		o.pool.settle.Store(&settle)
	}
}

// Raise raises a barrier for a connection, and returns what [Put.Behind] takes. With a local store
// that is 0. It comes after [Order.Join].
func (o *Order) Raise() (uint64, error) {
	if o.pool == nil {
		return 0, nil
	}
	ctx, cancel := context.WithTimeoutCause(o.pool.store.failed, awayFor, ErrAway)
	defer cancel()
	round, decided, err := o.pool.member.BeginRound(ctx)
	if err == nil {
		err = o.pool.enter(round, decided)
	}
	if err != nil {
		return 0, err
	}
	o.index.Lock()
	defer o.index.Unlock()
	o.keeper.Raise(round)
	return round, nil
}

func (e *exchange) enter(round uint64, decided bool) error {
	if decided {
		if err := (*e.settle.Load())(); err != nil {
			return err
		}
	}
	e.store.index.Lock()
	defer e.store.index.Unlock()
	e.store.Order.keeper.Enter(round)
	return nil
}

// state returns the round that the store is in, and whether it should report, and read reports.
func (e *exchange) state() (round uint64, hasNews, wantsView bool) {
	e.store.index.Lock()
	defer e.store.index.Unlock()
	k := &e.store.Order.keeper
	return k.Round(), e.hasNews || k.Round() > e.reported.Round, k.WantsView()
}

// run tries again after any error. The pool logs a database that is away.
func (e *exchange) run(ctx context.Context) {
	tick := time.NewTicker(exchangeEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		if e.settle.Load() != nil && (e.answer(ctx) != nil || e.look(ctx) != nil) {
			tick.Reset(10 * exchangeEvery)
		} else {
			tick.Reset(exchangeEvery)
		}
	}
}

// answer enters the latest round and reports, unless the last report is still complete.
func (e *exchange) answer(ctx context.Context) error {
	if !e.reportedAt.IsZero() && e.member.Appended() == e.reported.Appended {
		return nil
	}
	latest, decided, err := e.member.LatestRound(ctx)
	if round, _, _ := e.state(); err == nil && latest > round {
		err = e.enter(latest, decided)
	}
	if _, hasNews, _ := e.state(); err == nil && (hasNews || time.Since(e.reportedAt) > reportEvery) {
		err = e.report(ctx)
	}
	return err
}

func (e *exchange) report(ctx context.Context) error {
	s := e.store
	r := postgres.Report{Appended: e.member.Appended()} // first, so that the report covers at least that
	s.index.Lock()
	r.Round = s.Order.keeper.Round()
	waiting, last := s.Order.keeper.Report(), s.log.Last()
	e.hasNews, e.reportedGroup = false, last.Number
	s.index.Unlock()
	r.Waiting = format.Encode(waiting)
	e.reportedAt = time.Time{}          // so that it is tried again after an error
	if err := last.Wait(); err != nil { // or a crash could bring back a message that the report lacks
		return err
	}
	if err := e.member.Publish(ctx, r); err != nil {
		return err
	}
	e.reported, e.reportedAt = r, time.Now()
	return nil
}

// look reads the other stores' reports, if any message may wait for them.
func (e *exchange) look(ctx context.Context) error {
	round, _, wantsView := e.state()
	if !wantsView {
		return nil
	}
	others, err := e.member.Others(ctx, slices.Collect(maps.Keys(e.tallies)))
	if err != nil {
		return err
	}
	view, tallies := barrier.View{Round: round}, map[string]*barrier.Tally{}
	for _, other := range others {
		tally := e.tallies[other.Version]
		if tally == nil {
			var r format.Report
			if err := format.Decode(other.Waiting, &r); err != nil && other.Waiting != nil {
				return fmt.Errorf("the report of store %s: %w", other.ID, err)
			}
			tally = barrier.TallyOf(&r)
		}
		tallies[other.Version] = tally
		view.Stores = append(view.Stores, barrier.Other{ID: other.ID, Round: other.Round, Quiet: other.Quiet, Waiting: tally})
	}
	e.tallies = tallies
	e.store.index.Lock()
	defer e.store.index.Unlock()
	if e.store.Order.keeper.See(view) {
		e.store.Order.changed()
	}
	return nil
}

// seemsQuiet reports whether other stores may take the last report for complete. Then even a
// non-persistent put must be in the journal before it is answered. It needs the index's lock.
func (e *exchange) seemsQuiet() bool { return e != nil && e.store.log.Durable() <= e.reportedGroup }
