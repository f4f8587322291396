package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway"
	"github.com/zmqdr/zmqdr/internal/discover"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

const (
	// mostGuests bounds the stores that one gateway drains at once, each with its own memory and connections.
	mostGuests = 4
	// clearFor is how long a retired store is kept for a target that cannot be reached. Its marker is then left there.
	clearFor, clearEvery = 5 * time.Minute, 2 * time.Second
)

// adopter keeps a gateway in step with its pool, and takes in the stores that nobody serves.
type adopter struct {
	*claimer
	host    *ops.Operator
	guests  map[string]*guest
	pulling sync.Mutex // is held while a guest's messages move to the host's store
}

// guest is an adopted store. It is drained in place, by a gateway of its own that takes no applications.
type guest struct {
	*adopter
	store           *xmitq.Store
	log             *slog.Logger
	operator        atomic.Pointer[ops.Operator] // while it is being drained
	stop            context.CancelFunc
	since, loggedAt time.Time
	done            atomic.Bool
}

func (a *adopter) run() {
	var workers sync.WaitGroup
	defer workers.Wait()
	for ctx := a.host.Life; pause(ctx, poolPoll); a.show() {
		maps.DeleteFunc(a.guests, func(_ string, g *guest) bool { return g.done.Load() })
		stores, err := a.pool.Stores(ctx)
		if err != nil {
			continue // the pool logs that
		}
		a.host.Channels.FollowPool()
		maps.DeleteFunc(a.left, func(id string, _ leftStore) bool {
			return !slices.ContainsFunc(stores, func(l xmitq.Listing) bool { return l.ID == id && !l.Owned && l.IsOpen() })
		})
		if a.host.Gateway.Quiescing() {
			for _, g := range a.guests {
				g.stop() // another gateway will go on with it
			}
			continue
		}
		slices.SortFunc(stores, func(a, b xmitq.Listing) int { return cmp.Compare(b.IdleSeconds, a.IdleSeconds) })
		for _, l := range stores {
			if !a.isDue(l) || !a.makeRoom() {
				continue
			}
			if store, _ := a.claim(ctx, l, a.host.Gateway.Table().File, true); store != nil {
				life, stop := context.WithCancel(ctx)
				g := &guest{adopter: a, store: store, log: a.Log.With("store", l.ID), stop: stop, since: time.Now()}
				a.guests[l.ID] = g
				workers.Go(func() { g.run(life) })
			}
		}
	}
}

func (a *adopter) isDue(l xmitq.Listing) bool {
	ours := l.ID == a.host.Store.ID() || a.guests[l.ID] != nil // though its lease may have run out
	return !ours && !l.Owned && (l.IsOpen() || l.IsRetired()) && l.IdleSeconds >= a.Pool.AdoptAfter.Seconds()
}

// makeRoom reports whether there is room for another guest. If not, the stores take turns, since those here may wait for a dead target.
func (a *adopter) makeRoom() bool {
	if len(a.guests) < mostGuests {
		return true
	}
	oldest := slices.MinFunc(slices.Collect(maps.Values(a.guests)), func(a, b *guest) int { return a.since.Compare(b.since) })
	if time.Since(oldest.since) > max(a.Pool.AdoptAfter, a.Pool.Lease) {
		oldest.stop()
	}
	return false
}

func (a *adopter) show() {
	shown := ops.Adoptions{Draining: map[string]*ops.Operator{}, Left: map[string]string{}}
	for id, g := range a.guests {
		if operator := g.operator.Load(); operator != nil {
			shown.Draining[id] = operator
		}
	}
	for id, l := range a.left {
		shown.Left[id] = l.reason
	}
	a.host.SetAdoptions(shown)
}

// pause reports whether ctx has outlasted it.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (g *guest) run(ctx context.Context) {
	defer g.done.Store(true)
	defer g.stop()
	g.log.Warn("a store that has no owner is adopted")
	file, ready := g.host.Gateway.Table().File, make(chan struct{})
	close(ready)
	channels := g.host.Channels.Beside(g.store, g.log)
	channels.Define(discover.ForBacklog(file, g.store))
	parts := g.host.Parts
	parts.Store, parts.Channels, parts.Log, parts.Inbound, parts.Exit = g.store, channels, g.log, &link.Meter{}, g.stop
	parts.Adopted = true
	parts.Gateway = gateway.New(gateway.Options{QMgr: g.QMgr, Store: g.store, Table: routing.NewTable(file, nil), State: channels.RouteState, Ready: ready, Log: g.log})
	retired, err := g.store.Retire()
	if !retired && err == nil {
		if err = g.drain(ctx, parts); err == nil {
			retired, err = g.store.Retire()
		}
	}
	cleared := retired && g.clearMarkers(ctx, parts)
	if err = errors.Join(err, g.store.Close()); err == nil && cleared {
		err = g.pool.Delete(context.WithoutCancel(ctx), g.store.ID())
	}
	if err != nil {
		g.log.Error("an adopted store is given up, and will be adopted again", "error", err)
	} else if cleared {
		g.log.Info("an adopted store is empty, and was deleted")
	}
}

// drain returns once the store is empty or ctx has ended, with all that worked on it stopped.
func (g *guest) drain(ctx context.Context, parts ops.Parts) error {
	var workers sync.WaitGroup
	ctx, stop := context.WithCancel(ctx)
	defer parts.Channels.Close()
	defer workers.Wait()
	defer stop()
	parts.Life = ctx
	operator, err := ops.New(parts)
	if err != nil {
		return err
	}
	g.operator.Store(operator)
	defer g.operator.Store(nil)
	workers.Go(operator.Run)
	workers.Go(func() { _ = parts.Gateway.Serve(ctx, nil) }) // it fails only with the store
	for applied := (*conf.File)(nil); g.store.Err() == nil && pause(ctx, poolPoll); {
		if empty, err := g.store.IsEmpty(); empty || err != nil {
			return err
		}
		if file := g.host.Gateway.Table().File; file != applied {
			applied = file
			operator.Apply(file)
		}
		parts.Channels.FollowPool()
		g.pullLocal(ctx)
	}
	return g.store.Err()
}

// pullLocal moves the messages of local queues, dead letters included, to where applications and operators can reach them.
// What there is no room for waits for the next time.
func (g *guest) pullLocal(ctx context.Context) {
	g.pulling.Lock()
	defer g.pulling.Unlock()
	for _, q := range g.store.Queues() {
		for more := q.Name() == mq.DeadLetterQueue || g.host.Gateway.Table().File.LocalQueues[q.Name()] != nil; more && ctx.Err() == nil; {
			n, err := g.host.Store.Pull(q)
			if more = n > 0 && err == nil; err != nil && time.Since(g.loggedAt) > time.Minute {
				g.loggedAt = time.Now()
				g.log.Warn("an adopted store's local messages cannot move here yet", "queue", q.Name(), "error", err)
			}
		}
	}
}

// clearMarkers reports whether the store can be deleted.
func (g *guest) clearMarkers(ctx context.Context, parts ops.Parts) bool {
	for began := time.Now(); ; {
		err := cmp.Or(parts.Channels.ClearMarkers(ctx), parts.Gateway.ClearMarkers(ctx))
		if err != nil && time.Since(began) > clearFor {
			g.log.Warn("a retired store's marker is left on a sync queue, where it does no harm", "error", err)
		} else if err != nil && g.store.Err() == nil && pause(ctx, clearEvery) {
			continue
		} else if err != nil {
			return false
		}
		return true
	}
}
