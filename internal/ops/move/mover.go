// Package move moves and deletes stored messages: swings, takeovers, dead letters and verdicts on doubts.
package move

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/xmitq"
)

// Mover lets one command at a time move messages. It is safe for concurrent use.
type Mover struct {
	view       *display.View
	store      *xmitq.Store
	channels   *channel.Set
	log, audit *slog.Logger
	// life ends when the gateway stops. Work that must not be left half done outlasts its caller, but not this.
	life context.Context

	// moving is held by the one command that moves or deletes messages, and guards what follows.
	moving  chan struct{}
	held    map[string]func() // resumes the channel of each swing that is under way
	surveys map[string]survey
}

// New holds the channel of each swing that was interrupted, and adds those of the queues that were taken over.
func New(life context.Context, view *display.View, log, audit *slog.Logger) (*Mover, error) {
	o := &Mover{
		view: view, store: view.Store, channels: view.Channels, log: log, audit: audit, life: life,
		moving: make(chan struct{}, 1), held: map[string]func(){}, surveys: map[string]survey{},
	}
	if err := errors.Join(restoreAdoptedDoubts(o.store), o.channels.NoticeCopy()); err != nil {
		return nil, err
	}
	for _, name := range o.store.NoteKeys(swingNote) {
		o.hold(o.channels.Add(name))
		o.store.Queue(name).RecallKeySlots()
	}
	for _, q := range o.store.Queues() {
		if channel.IsAdopted(q.Name()) {
			o.channels.Add(q.Name())
		}
	}
	return o, nil
}

// DoChores moves what needs no operator.
func (o *Mover) DoChores() error { return o.move(o.life, o.chores) }

func (o *Mover) chores() error {
	if err := o.resumeSwings(); err != nil {
		return err
	}
	var err error
	escapes := sync.OnceValue(o.escapes)
	for _, c := range o.channels.All() {
		if channel.IsAdopted(c.Name()) && c.Queue.Depth() == 0 && c.Queue.Doubt() == nil {
			o.channels.Drop(c)
		} else {
			began := time.Now()
			if err = errors.Join(err, o.swingIfDue(c, escapes)); time.Since(began) > escapesKeepFor {
				escapes = sync.OnceValue(o.escapes)
			}
		}
	}
	return err
}

// move runs f once no other command is moving messages.
func (o *Mover) move(ctx context.Context, f func() error) error {
	select {
	case o.moving <- struct{}{}:
		defer func() { <-o.moving }()
		return f()
	case <-ctx.Done():
		return ctx.Err()
	}
}
