// Package channel drains transmission queues to their targets: batches, retries and doubts.
package channel

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/lockout"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/xmitq"
)

// stopGrace is how long a batch in flight may take to finish before its connection is cut.
const stopGrace = 3 * time.Second

// Notes, by transmission queue.
const (
	stoppedNote   = "stopped/"
	suspendedNote = "suspended/"
	swungNote     = "swung/"
)

// Channel is a transmission queue and the goroutine that drains it.
type Channel struct {
	Queue *xmitq.Queue
	Meter *link.Meter
	// Counted since the start.
	Messages, Batches, DeadLetters atomic.Int64

	store      *xmitq.Store
	log        *slog.Logger
	network    client.Network
	accounts   *lockout.Accounts
	refusals   refusals    // the delivering goroutine's
	sawMarker  atomic.Bool // this process has seen the marker on the target
	attempted  atomic.Bool // an attempt to connect has run its course
	definition atomic.Pointer[definition]
	redefined  chan struct{} // wakes an idle session
	suspended  atomic.Bool
	swung      atomic.Bool
	held       atomic.Bool            // a copy of stopped
	committing atomic.Bool            // the queue's doubt is a commit whose answer is still awaited
	missing    atomic.Pointer[string] // the note of a marker that is not on its sync queue
	status     atomic.Pointer[Status]
	tried      chan struct{} // closed after the first attempt to connect
	triedOnce  sync.Once

	// control guards what follows. It is held while the goroutine stops.
	control         sync.Mutex
	stopped, closed bool
	pauses          int
	running         *run
}

// definition is what the routing file says of a channel.
type definition struct {
	xmitq     *conf.Xmitq            // nil when the file no longer has it
	addresses []xmitq.Address        // of the remote queues that the file reaches through it
	named     map[xmitq.Address]bool // the same
}

// run is one goroutine's time with one configuration.
type run struct {
	config    *conf.Channel
	stop, cut context.CancelFunc
	done      chan struct{}
}

// Name is that of the transmission queue.
func (c *Channel) Name() string { return c.Queue.Name() }

// Definition returns the routing file's entry, or nil for an orphan.
func (c *Channel) Definition() *conf.Xmitq { return c.definition.Load().xmitq }

func (c *Channel) define(def *definition) {
	c.definition.Store(def)
	select {
	case c.redefined <- struct{}{}:
	default:
	}
}

// Suspended reports whether new handles should go elsewhere.
func (c *Channel) Suspended() bool { return c.suspended.Load() }

// SetSuspended records an operator's suspend or resume.
func (c *Channel) SetSuspended(on bool) error {
	return c.record(suspendedNote, on, func() { c.suspended.Store(on) })
}

// SetStopped records an operator's stop or start, and returns once it is in effect.
// A start also tries a refused password again.
func (c *Channel) SetStopped(on bool) error {
	if def := c.Definition(); def != nil && !on {
		c.accounts.For(&def.Channel.Connection).Unbar()
	}
	return c.record(stoppedNote, on, func() { c.stopped = on })
}

func (c *Channel) record(note string, on bool, apply func()) (err error) {
	var value []byte
	if on {
		value = []byte{1}
	}
	c.reconcile(func() {
		if err = c.store.SetSharedNote(note+c.Name(), value); err == nil {
			apply()
		}
	})
	return err
}

// follow takes up a stop or a suspension that was given to another gateway of the pool.
func (c *Channel) follow() {
	c.reconcile(func() {
		c.stopped = c.store.SharedNote(stoppedNote+c.Name()) != nil
		c.suspended.Store(c.store.SharedNote(suspendedNote+c.Name()) != nil)
	})
}

// SetSwung records whether an operator has swung the backlog away since the channel last ran. Keys go elsewhere meanwhile.
func (c *Channel) SetSwung(on bool) error {
	if c.swung.Swap(on) == on {
		return nil
	}
	return c.store.SetNote(swungNote+c.Name(), map[bool][]byte{true: {1}}[on])
}

// Pause stops the channel until resume is called. No batch is in flight in between.
func (c *Channel) Pause() (resume func()) {
	c.reconcile(func() { c.pauses++ })
	return sync.OnceFunc(func() { c.reconcile(func() { c.pauses-- }) })
}

// reconcile makes a change and then starts, stops or restarts the goroutine to match.
func (c *Channel) reconcile(change func()) {
	c.control.Lock()
	defer c.control.Unlock()
	change()
	def, idle := c.Definition(), State("")
	switch {
	case def == nil:
		idle = Inactive
	case c.stopped || c.closed:
		idle = Stopped
	case c.pauses > 0:
		idle = Paused
	}
	if c.running != nil && (idle != "" || !reflect.DeepEqual(c.running.config, &def.Channel)) {
		c.halt()
	}
	if c.held.Store(c.stopped); idle != "" {
		c.setState(idle, "")
	} else if c.running == nil {
		c.start(&def.Channel)
	}
}

func (c *Channel) start(config *conf.Channel) {
	alive, cut := context.WithCancel(context.Background())
	wanted, stop := context.WithCancel(alive)
	r := &run{config: config, stop: stop, cut: cut, done: make(chan struct{})}
	c.running = r
	c.setState(Starting, "")
	go func() {
		defer close(r.done)
		c.keepConnected(wanted, alive, config)
	}()
}

func (c *Channel) halt() {
	c.running.stop()
	grace := time.AfterFunc(stopGrace, c.running.cut)
	<-c.running.done
	grace.Stop()
	c.running.cut()
	c.running = nil
}

// InDoubt counts the messages whose commit went unanswered.
func (c *Channel) InDoubt() int {
	// Asked before and after, since a whole commit fits between two questions.
	before, batches := c.committing.Load(), c.Batches.Load()
	n := c.Queue.Stats().InDoubt
	if before || c.committing.Load() || c.Batches.Load() != batches {
		return 0
	}
	return n
}
