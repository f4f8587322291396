package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/xmitq"
)

// A plain unit of work that spans home and the gateway is committed in four steps: swap a marker in home's unit, prepare here,
// commit at home, commit here. If home's answer is lost, the marker that is on its sync queue says what it did.

const (
	// askFor is how long a commit whose answer was lost keeps asking for the markers, before it tells the application 2549.
	askFor, askEvery = 5 * time.Second, 100 * time.Millisecond
	// chainWait is how long a commit waits for a chain.
	chainWait = 5 * time.Second
)

func (w *Work) commitSpanning(syncQueue string) error {
	c := w.coordinator
	if w.behind != nil && !w.awaitSettled(w.behind) {
		return w.backOutBecause(errors.New("an earlier unit of work of this connection is still in doubt at the home queue manager"))
	}
	if err := w.awaitSlots(w.part.unit); err != nil {
		return w.backOutBecause(err)
	}
	s, err := w.swapMarker(syncQueue)
	if err != nil {
		return w.backOutBecause(err)
	}
	b := newBranch(nil)
	b.record.Span, b.part.routes, w.behind = s, slices.Clone(w.part.routes), nil
	if err := c.store(b, w.part.unit); mq.ReasonOf(err) != mq.OK {
		defer c.chains.give(s.Number, s.before())
		return w.backOutBecause(err)
	} else if err != nil {
		return err
	}
	err = w.Home.Commit()
	known := err == nil || mq.ReasonOf(err) == mq.BackedOut
	if known {
		if err := c.settleSpan(b, err == nil, true); err != nil {
			b.unlock()
			return err
		}
	} else {
		w.Home.BackOut() // in case home has refused the commit and kept the unit
		b.show(err)
		c.putInDoubt(b)
	}
	b.unlock()
	switch {
	case !w.awaitSettled(b):
		w.behind = b
		w.End(true) // so that its groups keep their routes
		return mq.CallInterrupted.Because("it is not yet known whether the home queue manager committed; the gateway's half will follow it: %s", err.Error())
	case *b.outcome.Load() == rolledBack:
		w.End(false)
		return mq.BackedOut.Because("the home queue manager did not commit: %s", err.Error())
	}
	w.End(true)
	return nil
}

// before returns the chain as it stands if the unit is backed out.
func (s *span) before() chain { return chain{s.Place, s.SyncQueue, s.Previous} }

func (w *Work) awaitSettled(b *branch) bool {
	ctx, cancel := context.WithTimeout(w.life, askFor)
	defer cancel()
	for b.outcome.Load() == nil && ctx.Err() == nil && w.coordinator.askAbout(ctx, b, w.coordinator.own) == nil && b.outcome.Load() == nil {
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
		} else if !found {
			time.Sleep(askEvery)
			continue
		}
		first := links.Marker == mq.ID{}
		if first {
			err = c.beginChain(w.life, number, &links)
		}
		s := &span{chain: chain{at, syncQueue, mq.RandomID()}, Store: c.site.Store.ID(), Number: number, Previous: links.Marker}
		if err == nil {
			err = w.Home.SwapMarker(syncQueue, s.Previous, s.Marker, c.markerText(number))
		}
		switch {
		case err == nil && w.part.doomed == nil:
			return s, nil
		case mq.ReasonOf(err) == mq.NoMsgAvailable && !first:
			c.chains.giveMissing(number, links)
			err = nil
		default:
			c.chains.give(number, links)
		}
	}
	if err = cmp.Or(w.part.doomed, err); err != nil {
		err = fmt.Errorf("swap a marker on home.sync_queue %s, to which both the application's login and the gateway's need rights: %w", syncQueue, err)
	}
	return nil, err
}

func (c *Coordinator) markerText(chain int) string {
	return fmt.Sprintf("zmqdr marker %d of store %s on %s. Do not remove it.", chain, c.site.Store.ID(), c.site.QMgr)
}

// beginChain commits a first marker, alone. On the application's connection, that would commit its work too.
func (c *Coordinator) beginChain(ctx context.Context, number int, links *chain) error {
	first, text := chain{links.Place, links.SyncQueue, mq.RandomID()}, c.markerText(number)
	err := c.own(ctx, first.Place, func(conn *client.Conn) error {
		put := client.NewPut(client.MarkerDescriptor(first.Marker), mq.PutSyncpoint|mq.PutSyncResponse|mq.PutFailIfQuiescing, len(text))
		if _, err := conn.Put1(&wire.Put1{Object: wire.NewObject(mq.ObjectQueue, first.SyncQueue, ""), Put: *put}, strings.NewReader(text)); err != nil {
			return err
		}
		return conn.Commit()
	})
	if err == nil {
		err = c.site.Store.SetNote(chainKey(number), first.note())
	}
	if err == nil {
		*links = first
	}
	return err
}

// askAbout settles a span if either of its markers can be got. It does not have the branch's turn while it waits for home.
func (c *Coordinator) askAbout(ctx context.Context, b *branch, own OwnConnection) error {
	s, commit := b.record.Span, false // the span never changes, so it can be read without the turn
	problem := own(ctx, s.Place, func(conn *client.Conn) error {
		queue, err := conn.Open(s.SyncQueue, "", mq.OpenInputShared|mq.OpenFailIfQuiescing)
		if err != nil {
			return err
		}
		if _, err = queue.GetMarker(s.Marker, client.MarkerBuffer); mq.ReasonOf(err) == mq.NoMsgAvailable {
			_, err = queue.GetMarker(s.Previous, client.MarkerBuffer)
		} else {
			commit = true
		}
		if mq.ReasonOf(err) == mq.NoMsgAvailable {
			err = mq.NoMsgAvailable.Because("%s holds neither marker %s, which means committed, nor %s; home may not have noticed the old connection's end", s.SyncQueue, s.Marker, s.Previous)
		}
		return cmp.Or(conn.Backout(), queue.Close(0), err)
	})
	b.lock()
	defer b.unlock()
	switch {
	case b.state != stored:
	case problem != nil:
		b.show(problem)
	default:
		return c.settleSpan(b, commit, true)
	}
	return nil
}

// settleSpan decides a span, and then the units that wait behind it. proven says that home has said so, and not an operator.
func (c *Coordinator) settleSpan(b *branch, commit, proven bool) error {
	s := b.record.Span
	links, notes := s.before(), map[string][]byte{}
	if !proven {
		links = chain{}
	} else if commit {
		links = s.chain
	}
	ours := s.Store == c.site.Store.ID()
	if ours {
		notes[chainKey(s.Number)] = links.note()
	}
	if err := c.decide(b, commit, notes); err != nil {
		return err
	} else if ours {
		c.chains.give(s.Number, links)
	}
	return c.release(b.behind)
}

// commitHere commits a unit that has no part at home. One with a bound put waits, durably, behind a
// span of the connection's that is in doubt, so that the two arrive in order.
func (w *Work) commitHere(u *xmitq.Unit, bound bool) error {
	if err := w.awaitSlots(u); err != nil {
		u.Backout()
		return err
	}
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
				w.coordinator.putInDoubt(b)
			}
			u.Backout() // it is empty, unless it was refused
			return err
		}
		w.behind = nil
	}
	return mqi.StoreRefusal(u.Commit())
}
