package channel

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/remote"
	"github.com/zmqdr/zmqdr/xmitq"
)

// Set is all of a gateway's channels, by transmission queue. An orphan's stays in it, inactive.
type Set struct {
	// Adopted says that the store is another gateway's, and is only drained. Its routing files then come
	// with their discovered routes. It is set before any channel is added.
	Adopted bool

	store  *xmitq.Store
	log    *slog.Logger
	tap    link.Tap
	dialer *remote.Dialer

	all         atomic.Pointer[map[string]*Channel] // replaced whole, under mu
	following   sync.Mutex                          // keeps a stale reading of the notes from coming last
	mu          sync.Mutex
	definitions map[string]*definition // by transmission queue, of the file in use
}

// NewSet returns a set with no channel running. tap may be nil.
func NewSet(store *xmitq.Store, log *slog.Logger, dialer *remote.Dialer, tap link.Tap) *Set {
	s := &Set{store: store, log: log, tap: tap, dialer: dialer}
	s.all.Store(&map[string]*Channel{})
	return s
}

// SetSuspended records an operator's suspend or resume.
func (s *Set) SetSuspended(c *Channel, on bool) error {
	defer s.Follow()
	return suspendedNote.Set(s.store.Shared(), c.Name(), on)
}

// SetStopped records an operator's stop or start, and returns once it is in effect.
// A start also tries a refused password again.
func (s *Set) SetStopped(c *Channel, on bool) error {
	defer s.Reconcile()
	if on {
		return stoppedNote.Set(s.store.Shared(), c.Name(), byOperator)
	}
	if def := c.Definition(); def != nil {
		s.dialer.Unbar(&def.Channel.Connection)
	}
	if other := Namesake(c.Name()); other != c.Name() && stoppedNote.Has(s.store.Shared(), other) {
		return fmt.Errorf("%s is stopped, which holds %s too; start that first", other, c.Name())
	}
	return stoppedNote.Delete(s.store.Shared(), c.Name())
}

// Follow puts in effect the stops and suspensions that were given here, or to another gateway of the pool.
func (s *Set) Follow() {
	s.following.Lock()
	defer s.following.Unlock()
	for _, c := range s.All() {
		c.follow()
	}
}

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

// Drop stops the channel of a queue that is empty for good, and forgets it.
func (s *Set) Drop(c *Channel) error {
	c.reconcile(func() { c.closed = true })
	if err := c.forget(nil); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	all := maps.Clone(*s.all.Load())
	delete(all, c.Name())
	s.all.Store(&all)
	return nil
}

func (s *Set) add(all map[string]*Channel, name string) *Channel {
	if all[name] == nil {
		all[name] = s.newChannel(name)
	}
	return all[name]
}

func (s *Set) newChannel(name string) *Channel {
	c := &Channel{
		Queue: s.store.Queue(name), Meter: &link.Meter{Name: name, Tap: s.tap},
		store: s.store, adopted: s.Adopted, markers: markers{s.store, name}, log: s.log.With("xmitq", name), dialer: s.dialer,
		refusals: refusals{queues: map[xmitq.Address]*aside{}}, tried: make(chan struct{}), redefined: make(chan struct{}, 1),
	}
	c.stopped.Store(c.isToStop())
	c.suspended.Store(suspendedNote.Get(s.store.Shared(), name))
	c.swung.Store(swungNote.Get(s.store, name))
	c.inherited.Store(c.Queue.End())
	c.definition.Store(&definition{})
	c.status.Store(&Status{State: Starting, DownSince: time.Now()})
	return c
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
	return cmp.Or(s.definitions[Namesake(name)], &definition{})
}

// definitionsIn gives each transmission queue the remote queues that the file reaches through it.
func definitionsIn(file *conf.File) map[string]*definition {
	definitions := map[string]*definition{}
	for name, x := range file.Xmitqs {
		definitions[name] = &definition{xmitq: x, named: map[xmitq.Address]bool{}}
	}
	if file.Home != nil {
		definitions[mq.HomeReportsQueue] = &definition{xmitq: file.Home.Reports()}
	}
	reach := func(d conf.Destination) {
		if def := definitions[d.Xmitq]; def != nil {
			def.named[xmitq.Address{Queue: d.RemoteQueue, QMgr: d.RemoteQMgr}] = true
		}
	}
	for _, q := range file.RoutedQueues {
		for _, r := range q.Routes {
			reach(r.Destination)
		}
	}
	for _, q := range file.RemoteQueues {
		reach(q.Destination)
	}
	keys := keysIn(file)
	for _, def := range definitions {
		def.keys = keys
		def.addresses = slices.SortedFunc(maps.Keys(def.named), func(a, b xmitq.Address) int {
			return cmp.Or(strings.Compare(a.Queue, b.Queue), strings.Compare(a.QMgr, b.QMgr))
		})
	}
	return definitions
}

func keysIn(file *conf.File) map[string]conf.Key {
	keys := map[string]conf.Key{}
	for name, q := range file.RoutedQueues {
		keys[name] = q.Key
	}
	for name, alias := range file.Aliases {
		keys[name] = keys[alias.Target]
	}
	return keys
}

// Destinations lists the remote queues that a file reaches through a transmission queue.
func Destinations(file *conf.File, name string) []xmitq.Address {
	return cmp.Or(definitionsIn(file)[name], &definition{}).addresses
}

// Reconcile starts, stops and restarts channels to match their definitions. Unchanged ones keep
// their connections.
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
