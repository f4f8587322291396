package channel

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/lockout"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/xmitq"
)

// Set is all of a gateway's channels, by transmission queue. An orphan's stays in it, inactive.
type Set struct {
	store    *xmitq.Store
	log      *slog.Logger
	tap      link.Tap
	accounts *lockout.Accounts
	// Network, if it is set before any channel is added, replaces TCP.
	Network client.Network

	all         atomic.Pointer[map[string]*Channel] // replaced whole, under mu
	mu          sync.Mutex
	definitions map[string]*definition // by transmission queue, of the file in use
}

// NewSet returns a set with no channel running. tap may be nil.
func NewSet(store *xmitq.Store, log *slog.Logger, tap link.Tap) *Set {
	s := &Set{store: store, log: log, tap: tap, accounts: &lockout.Accounts{}}
	s.all.Store(&map[string]*Channel{})
	return s
}

// Beside returns an empty set for another store of this process. The two count their refused logins together.
func (s *Set) Beside(store *xmitq.Store, log *slog.Logger) *Set {
	other := NewSet(store, log, s.tap)
	other.accounts, other.Network = s.accounts, s.Network
	return other
}

// FollowPool takes up the stops and suspensions that were given to other gateways.
func (s *Set) FollowPool() {
	for _, c := range s.All() {
		if c.held.Load() != (s.store.SharedNote(stoppedNote+c.Name()) != nil) || c.Suspended() != (s.store.SharedNote(suspendedNote+c.Name()) != nil) {
			c.follow()
		}
	}
}

// Adopted names the queue that holds what another store had on xmitq.
// It has its own markers and doubt, and uses the channel definition of xmitq.
func Adopted(xmitq, storeID string) string { return xmitq + "@" + storeID }

// IsAdopted reports whether a name is from [Adopted].
func IsAdopted(name string) bool { return strings.Contains(name, "@") }

// Get returns a channel, or nil.
func (s *Set) Get(name string) *Channel { return (*s.all.Load())[name] }

// All returns the channels by name.
func (s *Set) All() []*Channel {
	return slices.SortedFunc(maps.Values(*s.all.Load()), func(a, b *Channel) int { return strings.Compare(a.Name(), b.Name()) })
}

// Add returns the channel of a stored queue. A new one does not run until [Set.Reconcile] or a pause's end.
func (s *Set) Add(name string) *Channel {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := maps.Clone(*s.all.Load())
	c := s.add(all, name)
	c.define(s.definitionOf(name))
	s.all.Store(&all)
	return c
}

// Drop stops a channel for good and forgets it.
func (s *Set) Drop(c *Channel) {
	c.reconcile(func() { c.closed = true })
	s.mu.Lock()
	defer s.mu.Unlock()
	all := maps.Clone(*s.all.Load())
	delete(all, c.Name())
	s.all.Store(&all)
}

func (s *Set) add(all map[string]*Channel, name string) *Channel {
	if all[name] == nil {
		c := &Channel{
			Queue: s.store.Queue(name), Meter: &link.Meter{Name: name, Tap: s.tap},
			store: s.store, log: s.log.With("xmitq", name), network: s.Network, accounts: s.accounts, tried: make(chan struct{}),
			redefined: make(chan struct{}, 1), stopped: s.store.SharedNote(stoppedNote+name) != nil,
		}
		c.suspended.Store(s.store.SharedNote(suspendedNote+name) != nil)
		c.swung.Store(s.store.Note(swungNote+name) != nil)
		c.definition.Store(&definition{})
		c.status.Store(&Status{State: Starting, DownSince: time.Now()})
		all[name] = c
	}
	return all[name]
}

// Define gives every channel its definition in file, at once. [Set.Reconcile] then acts on that.
func (s *Set) Define(file *conf.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.definitions = definitionsIn(file)
	all := maps.Clone(*s.all.Load())
	for name := range file.Xmitqs {
		s.add(all, name)
	}
	for name, c := range all {
		c.define(s.definitionOf(name))
	}
	s.all.Store(&all)
}

// definitionOf needs Set.mu.
func (s *Set) definitionOf(name string) *definition {
	name, _, _ = strings.Cut(name, "@") // an adopted queue has its namesake's
	return cmp.Or(s.definitions[name], &definition{})
}

// definitionsIn gives each transmission queue the remote queues that the file reaches through it.
func definitionsIn(file *conf.File) map[string]*definition {
	definitions := map[string]*definition{}
	for name, x := range file.Xmitqs {
		definitions[name] = &definition{xmitq: x, named: map[xmitq.Address]bool{}}
	}
	note := func(d conf.Destination) {
		if def := definitions[d.Xmitq]; def != nil {
			def.named[xmitq.Address{Queue: d.RemoteQueue, QMgr: d.RemoteQMgr}] = true
		}
	}
	for _, q := range file.RoutedQueues {
		for _, r := range q.Routes {
			note(r.Destination)
		}
	}
	for _, q := range file.RemoteQueues {
		note(q.Destination)
	}
	for _, def := range definitions {
		def.addresses = slices.SortedFunc(maps.Keys(def.named), func(a, b xmitq.Address) int {
			return cmp.Or(strings.Compare(a.Queue, b.Queue), strings.Compare(a.QMgr, b.QMgr))
		})
	}
	return definitions
}

// Reconcile starts, stops and restarts channels to match their definitions. Unchanged ones keep their connections.
func (s *Set) Reconcile() { s.each(func(*Channel) {}) }

// Close lets each batch in flight finish, and stops every channel for good.
func (s *Set) Close() { s.each(func(c *Channel) { c.closed = true }) }

func (s *Set) each(change func(*Channel)) {
	var all sync.WaitGroup
	for _, c := range s.All() {
		all.Go(func() { c.reconcile(func() { change(c) }) })
	}
	all.Wait()
}

// AwaitFirstAttempts returns once every channel has tried to connect, or ctx has ended.
func (s *Set) AwaitFirstAttempts(ctx context.Context) {
	for _, c := range s.All() {
		select {
		case <-c.tried:
		case <-ctx.Done():
		}
	}
}
