package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/internal/marker"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/plant"
	"github.com/zmqdr/zmqdr/xmitq"
)

// A plain unit of work that spans home and the gateway is committed as package marker says.
// Our half is a prepared unit, which follows home's.

const (
	// askFor is how long a commit whose answer was lost keeps asking for the markers, before it
	// tells the application 2549.
	askFor, askEvery = 5 * time.Second, 100 * time.Millisecond
	// chainWait is how long a commit waits for a chain.
	chainWait = 5 * time.Second
)

// CommitTaken commits an intake's batch: its gets at the source, which is [Work.Home], and its puts here.
func (w *Work) CommitTaken(syncQueue string) error {
	w.Join(GetsAtHome)
	return w.commitSpanning(syncQueue)
}

func (w *Work) commitSpanning(syncQueue string) error {
	c := w.coordinator
	if w.behind != nil && !w.awaitSettled(w.behind) {
		return w.backOutBecause(errors.New("an earlier unit of work of this connection is still in doubt at the home queue manager"))
	}
	b := newBranch(nil)
	result := marker.Send(func(step marker.Step) error { return w.performSpan(step, b, syncQueue) })
	err := result.Err
	switch result.End {
	case marker.Abandoned:
		if result.At == marker.Record && mq.ReasonOf(err) == mq.OK {
			return err // the store has failed
		}
		if s := b.record.Span; s != nil {
			defer c.chains.give(s.Number, s.before()) // once the backout has let its marker go
		}
		return w.backOutBecause(err)
	case marker.InDoubt:
		w.Home.BackOut() // in case home has refused the commit and kept the unit
		b.show(err)
		b.prepared.KeepPlace() // home may have committed it, and its application may go on elsewhere
	default:
		if err := c.settleSpan(b, result.End == marker.Committed, byAnswer); err != nil {
			b.unlock()
			return err
		}
	}
	b.unlock()
	switch {
	case !w.awaitSettled(b):
		w.behind = b
		w.End(true) // so that its groups keep their routes
		return mq.CallInterrupted.Because("it is not yet known whether %s committed; the gateway's half will follow it: %s", b.record.Span.title(), err.Error())
	case *b.outcome.Load() == rolledBack:
		w.End(false)
		return mq.BackedOut.Because("%s did not commit: %s", b.record.Span.title(), err.Error())
	}
	w.End(true)
	return nil
}

// performSpan has nothing to do for [marker.Work], which the application has done.
func (w *Work) performSpan(step marker.Step, b *branch, syncQueue string) (err error) {
	switch step {
	case marker.Swap:
		b.record.Span, err = w.swapMarker(syncQueue)
	case marker.Record:
		b.part.counters = slices.Clone(w.part.counters)
		w.behind = nil
		err = w.coordinator.store(b, w.part.unit)
	case marker.Commit:
		if err = w.Home.Commit(); mq.ReasonOf(err) == mq.BackedOut {
			err = fmt.Errorf("%w: %w", marker.ErrBackedOut, err)
		}
	}
	return err
}

// before returns the chain as it stands if the unit is backed out.
func (s *span) before() chain { return chain{s.Place, s.SyncQueue, s.Previous} }

func (w *Work) awaitSettled(b *branch) bool {
	ctx, cancel := context.WithTimeout(w.life, askFor)
	defer cancel()
	for b.outcome.Load() == nil && ctx.Err() == nil {
		if err := w.coordinator.askAbout(ctx, b, w.coordinator.own); err != nil || b.outcome.Load() != nil {
			break
		}
		select {
		case <-ctx.Done():
		case <-time.After(askEvery):
		}
	}
	b.lock() // whoever settles it keeps the turn until the units behind it are committed too
	defer b.unlock()
	return b.outcome.Load() != nil
}

// swapMarker adds the swap to home's unit. The caller then holds the chain.
func (w *Work) swapMarker(syncQueue string) (*span, error) {
	c := w.coordinator
	at, err := w.Home.Place()
	for deadline := time.Now().Add(chainWait); err == nil && w.part.doomed == nil; {
		number, links, found := c.chains.take(at, syncQueue)
		if !found && time.Now().After(deadline) {
			return nil, fmt.Errorf("all %d chains of markers are in use or in doubt", maxChains)
		}
		if !found {
			time.Sleep(askEvery)
			continue
		}
		first := links.Marker == mq.ID{}
		if first {
			// On the application's connection, its commit would commit their work too.
			err = links.onSyncQueue(w.life, c.own, func(q marker.Queue) error { return c.chains.begin(q, number, &links) })
		}
		s := &span{chain: chain{at, syncQueue, mq.RandomID()}, Store: c.site.Store.ID(), Number: number, Previous: links.Marker}
		if err == nil {
			err = w.Home.SwapMarker(syncQueue, s.Previous, s.Marker, c.chains.text(number))
		}
		switch {
		case err == nil && w.part.doomed == nil:
			return s, nil
		case marker.IsAbsent(err) && !first:
			c.chains.giveMissing(number, links)
			err = nil
		default:
			c.chains.give(number, links)
		}
	}
	if err = cmp.Or(w.part.doomed, err); at.Intake == "" {
		err = fmt.Errorf("swap a marker on home.sync_queue %s, to which both the application's login and the gateway's need rights: %w", syncQueue, err)
	}
	return nil, err
}

// askAbout settles a span if either of its markers can be got. It does not have the branch's turn
// while it waits for home.
func (c *Coordinator) askAbout(ctx context.Context, b *branch, own OwnConnection) error {
	s := b.record.Span // which never changes, so it can be read without the turn
	var result marker.Result
	problem := s.onSyncQueue(ctx, own, func(q marker.Queue) error {
		result = marker.Settle(q, s.Previous, s.Marker)
		if plant.Is(plant.SkippedMarker) && s.Intake != "" {
			result = marker.Result{End: marker.BackedOut}
		}
		if marker.IsAbsent(result.Err) {
			return mq.NoMsgAvailable.Because("%s holds neither marker %s, which means committed, nor %s; %s may not have noticed the old connection's end, or this store may be a restored copy",
				s.SyncQueue, s.Marker, s.Previous, s.title())
		}
		return result.Err
	})
	b.lock()
	defer b.unlock()
	switch {
	case b.state != stored:
	case problem != nil:
		b.show(problem)
	default:
		return c.settleSpan(b, result.End == marker.Committed, byMarker)
	}
	return nil
}

// proof is how a span's outcome is known.
type proof int

const (
	byAnswer proof = iota // to its commit
	byMarker
	byOperator
)

// settleSpan decides a span, and then the units that wait behind it.
func (c *Coordinator) settleSpan(b *branch, commit bool, known proof) error {
	s := b.record.Span
	links := s.before()
	if known == byOperator {
		links = chain{}
	} else if commit {
		links = s.chain
	}
	ours := s.Store == c.site.Store.ID()
	notes := spentNote.Is(spentName(s.Store, s.Number), links)
	if ours {
		notes = chainNote.Is(strconv.Itoa(s.Number), links)
	}
	if ours && commit && known == byMarker && s.Intake != "" {
		// The intake may not run here again, and while this marker stays, a copy of the store that
		// has the doubt would commit the batch too.
		notes = spentNote.Is(links.Marker.String(), links)
		maps.Copy(notes, chainNote.Gone(strconv.Itoa(s.Number)))
		links = chain{}
	}
	if err := c.decide(b, commit, notes); err != nil {
		return err
	}
	if ours {
		c.chains.give(s.Number, links)
	}
	return c.release(b.behind)
}

// commitHere commits a unit that has no part at home. One with a bound put waits, durably, behind a
// span of the connection's that is in doubt, so that the two arrive in order.
func (w *Work) commitHere(u *xmitq.Unit, bound bool) error {
	if ahead := w.behind; ahead != nil && bound {
		ahead.lock()
		defer ahead.unlock()
		if ahead.state == stored {
			b := newBranch(nil)
			defer b.unlock()
			b.record.Follows, b.record.Order = ahead.record.ID, len(ahead.behind)
			err := w.coordinator.store(b, u)
			if err == nil {
				ahead.behind = append(ahead.behind, b)
				b.prepared.KeepPlace()
				err = w.site.Store.Sync()
			}
			u.Backout() // it is empty, unless it was refused
			return err
		}
		w.behind = nil
	}
	return mqi.StoreRefusal(u.Commit())
}
