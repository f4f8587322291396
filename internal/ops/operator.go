// Package ops is what an operator's commands do. It also tells routing how each route stands.
package ops

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway"
	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/trace"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

const (
	choreEvery = 250 * time.Millisecond
	waitPoll   = 50 * time.Millisecond
)

// Parts are what an [Operator] works on. All are required.
type Parts struct {
	QMgr, Version string
	Gateway       *gateway.Gateway
	Inbound       *link.Meter
	Store         *xmitq.Store
	Channels      *channel.Set
	Trace         *trace.Hub
	Log           *slog.Logger
	// Life ends when the gateway stops. Work that must not be left half done outlasts its caller, but not this.
	Life context.Context
	Exit func()
}

// Operator carries out commands. It is safe for concurrent use.
type Operator struct {
	Parts
	started time.Time
	config  atomic.Pointer[Config]
	share   atomic.Pointer[fleetShare]

	// moving is held by the one command that moves or deletes messages, and guards what follows.
	moving  chan struct{}
	held    map[string]func() // resumes the channel of each swing that is under way
	surveys map[string]survey
}

// New puts the gateway's table in use. Each channel starts, unless an interrupted swing holds it.
func New(p Parts) (*Operator, error) {
	o := &Operator{Parts: p, started: time.Now(), moving: make(chan struct{}, 1), held: map[string]func(){}, surveys: map[string]survey{}}
	if err := errors.Join(restoreAdoptedDoubts(p.Store), p.Channels.NoticeCopy()); err != nil {
		return nil, err
	}
	for _, name := range p.Store.NoteKeys(swingNote) {
		o.hold(p.Channels.Add(name))
	}
	for _, q := range p.Store.Queues() {
		if channel.IsAdopted(q.Name()) {
			p.Channels.Add(q.Name())
		}
	}
	o.Apply(p.Gateway.Table().File)
	return o, nil
}

// Apply puts a routing file in use.
func (o *Operator) Apply(file *conf.File) {
	o.Channels.Define(file) // first, so that each new route finds its channel
	o.Gateway.SetTable(routing.NewTable(file, o.Gateway.Table()))
	for _, q := range o.Store.Queues() {
		// A takeover adds its own channels, once it is safe for them to run.
		if !isLocal(file, q.Name()) && !channel.IsAdopted(q.Name()) && o.Channels.Get(q.Name()) == nil {
			o.Channels.Add(q.Name())
		}
	}
	o.config.Store(&Config{Digest: file.Digest, LoadedAt: time.Now(), Warnings: append([]string{}, file.Warnings...)})
	o.Channels.Reconcile()
}

// Reject records why a routing file was not put in use.
func (o *Operator) Reject(cause error) {
	config := *o.config.Load()
	config.Error = cause.Error()
	o.config.Store(&config)
}

func isLocal(file *conf.File, name string) bool {
	return file.LocalQueues[name] != nil || name == mq.DeadLetterQueue || strings.HasPrefix(name, gateway.TemporaryPrefix)
}

// Run does what needs no operator, until Life ends.
func (o *Operator) Run() {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { o.repeat(func() { o.reviewShare(o.Life) }) })
	var loggedAt time.Time
	o.repeat(func() {
		if err := o.move(o.Life, o.chores); err != nil && o.Life.Err() == nil && time.Since(loggedAt) > time.Minute {
			loggedAt = time.Now()
			o.Log.Error("a swing failed", "error", err)
		}
	})
}

func (o *Operator) repeat(chore func()) {
	tick := time.NewTicker(choreEvery)
	defer tick.Stop()
	for {
		chore()
		select {
		case <-o.Life.Done():
			return
		case <-tick.C:
		}
	}
}

func (o *Operator) chores() error {
	if err := o.resumeSwings(); err != nil {
		return err
	}
	var err error
	for _, c := range o.Channels.All() {
		if channel.IsAdopted(c.Name()) && c.Queue.Depth() == 0 && c.Queue.Doubt() == nil {
			o.Channels.Drop(c)
		} else {
			err = errors.Join(err, o.swingIfDue(c))
		}
	}
	return err
}

// move runs f once no other command is moving messages.
func (o *Operator) move(ctx context.Context, f func() error) error {
	select {
	case o.moving <- struct{}{}:
		defer func() { <-o.moving }()
		return f()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Ready says why a put cannot be stored now. A target that is down does not count.
func (o *Operator) Ready() error {
	if o.Gateway.Quiescing() {
		return errors.New("the gateway is quiescing")
	}
	return o.Store.Writable()
}

func (o *Operator) channel(name string) (*channel.Channel, error) {
	var names []string
	for _, c := range o.listed() {
		if names = append(names, c.Name()); c.Name() == name {
			return c, nil
		}
	}
	return nil, unknown("transmission queue", name, names)
}

// listed leaves out the channels that left the file and hold nothing.
func (o *Operator) listed() (channels []*channel.Channel) {
	file := o.Gateway.Table().File
	for _, c := range o.Channels.All() {
		if c.Definition() != nil || (c.Queue.Depth() > 0 || c.Queue.Doubt() != nil) && !isLocal(file, c.Name()) {
			channels = append(channels, c)
		}
	}
	return channels
}

func unknown(kind, name string, names []string) error {
	const shown = 8
	for _, other := range names {
		if strings.EqualFold(other, name) {
			return fmt.Errorf("there is no %s %q; names are case-sensitive, so write %s", kind, name, other)
		}
	}
	switch {
	case len(names) == 0:
		return fmt.Errorf("there is no %s %q, nor any other; add one to the routing file", kind, name)
	case len(names) > shown:
		names = append(names[:shown:shown], "or another that zmqdr disp lists")
	}
	return fmt.Errorf("there is no %s %q; name one of %s", kind, name, strings.Join(names, ", "))
}

// await polls until left returns "", and tells progress of each change, once a second at most.
func await(ctx context.Context, timeout time.Duration, progress Progress, left func() (string, error)) error {
	deadline := time.Now().Add(timeout)
	var told string
	var toldAt time.Time
	for {
		what, err := left()
		switch {
		case what == "" || err != nil:
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("still waiting after %s: %s", timeout, what)
		case what != told && time.Since(toldAt) > time.Second:
			told, toldAt = what, time.Now()
			progress("waiting: " + what)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(waitPoll):
		}
	}
}
