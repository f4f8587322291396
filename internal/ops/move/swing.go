package move

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// swingNote, with a transmission queue's name, holds the plan of a swing that is under way.
const swingNote = "swing/"

// Swing moves a transmission queue's backlog and handles to other routes.
func (o *Mover) Swing(ctx context.Context, r command.Request, progress command.Progress) (outcome command.Outcome, err error) {
	c, err := o.view.Channel(r.Name)
	if err == nil && r.To != "" {
		_, err = o.view.Channel(r.To)
	}
	if err != nil {
		return outcome, err
	}
	if r.To == r.Name {
		return outcome, fmt.Errorf("%s is both ends of the swing; give --to another transmission queue, or leave it out", r.To)
	}
	s := &swing{Mover: o, tally: o.tallyFor(r, progress), source: c, dry: r.DryRun}
	s.plan = plan{From: r.Name, To: r.To, Ways: map[string]ways{}}
	if s.dry {
		s.ctx, s.Began = ctx, time.Now()
		if err = s.holdWhatIsInDoubt(c.Queue); err == nil {
			err = s.pass(&xmitq.Cursor{})
		}
	} else {
		err = o.move(ctx, func() error {
			if err := o.resumeSwings(); err != nil {
				return err
			}
			return s.run()
		})
	}
	s.stays("", "in doubt", c.InDoubt())
	if outcome = s.outcome("moved"); s.dry {
		outcome = s.outcome("would move")
	}
	if outcome.DryRun = s.dry; s.followed > 0 {
		outcome.Summary += ", and " + command.Counted(s.followed, "open handle") + " followed"
	}
	return outcome, err
}

// swing carries out one plan.
type swing struct {
	*Mover
	*tally
	plan
	source     *channel.Channel
	dry        bool
	saved      int // how many of the plan's ways are stored
	savedKeyed bool
	unbound    uint64
	followed   int
}

func (o *Mover) hold(c *channel.Channel) {
	if o.held[c.Name()] == nil {
		o.held[c.Name()] = c.Pause()
	}
}

// letGo resumes a held channel, unless part of a swing remains.
func (o *Mover) letGo(name string) {
	if o.store.Note(swingNote+name) == nil {
		o.held[name]()
		delete(o.held, name)
	}
}

func (o *Mover) resumeSwings() error {
	for name := range o.held {
		s := &swing{Mover: o, tally: o.tallyFor(command.Request{Command: "swing", Name: name, By: "the gateway, after a restart"}, func(string) {}), source: o.channels.Get(name)}
		if err := json.Unmarshal(o.store.Note(swingNote+name), &s.plan); err != nil {
			return fmt.Errorf("read the plan of the swing from %s: %w", name, err)
		}
		if err := s.run(); err != nil {
			return err
		}
		o.log.Info("an interrupted swing is finished", "xmitq", name, "messages", s.count)
	}
	return nil
}

// run holds the channel until the swing is finished, across restarts if need be.
// A swing that fails is given up instead, since its channel may be the only way left for the backlog.
func (s *swing) run() error {
	s.hold(s.source)
	defer s.letGo(s.From)
	if s.Began.IsZero() {
		if err := s.holdWhatIsInDoubt(s.source.Queue); err != nil {
			return err
		}
	}
	err := s.moveAll()
	if err == nil || s.life.Err() != nil || s.Keyed && s.store.Note(swingNote+s.From) != nil {
		return err
	}
	return errors.Join(
		fmt.Errorf("the swing from %s was given up, and what it has not moved stays there: %w", s.From, err),
		s.store.SetNote(swingNote+s.From, nil))
}

// moveAll moves the bulk while puts go on. It then holds bound puts back for
// a moment, moves the rest, and redirects the handles, which keeps their order.
func (s *swing) moveAll() error {
	s.Began, s.beforeCommit = cmp.Or(s.Began, time.Now()), s.savePlan
	cursor := &xmitq.Cursor{}
	if !s.Automatic {
		if err := s.source.SetSwung(true); err != nil {
			return err
		}
	}
	if err := s.pass(cursor); err != nil {
		return err
	}
	return s.source.Queue.Freeze(func() error {
		if err := s.pass(cursor); err != nil {
			return err
		}
		for id, b := range bindingsOn(s.store, s.source.Queue) {
			to, found := s.target(b.Origin(), id)
			if found {
				b.Redirect(to)
			}
			if _, keyed := xmitq.KeySlotOf(id); found && !keyed {
				s.followed++
			}
		}
		return s.store.SetNote(swingNote+s.From, nil)
	})
}

func (s *swing) savePlan() {
	if s.saved != len(s.Ways) || s.Keyed != s.savedKeyed {
		note, _ := json.Marshal(s.plan) // plain data
		s.unit.SetNote(swingNote+s.From, note)
		s.saved, s.savedKeyed = len(s.Ways), s.Keyed
	}
}

func (s *swing) pass(cursor *xmitq.Cursor) error {
	// With every channel down, unbound messages keep coming here. Chasing them would never end.
	due := func(m *xmitq.Message) bool { return m.Binding != 0 || !m.Arrived.After(s.Began) }
	return s.each(s.source.Queue, xmitq.Selector{After: cursor, Match: due}, func(m *xmitq.Message) error {
		origin := cmp.Or(m.Origin, s.From) // a local queue's messages have none
		to, found := s.target(origin, m.Binding)
		switch _, keyed := xmitq.KeySlotOf(m.Binding); {
		case s.Held[m.Binding]:
			s.stays(origin, "an earlier message of its key's slot is in doubt", 1)
		case !found && s.To != "":
			s.stays(origin, s.To+" is not one of its routes, or is full or put-disabled", 1)
		case !found:
			s.stays(origin, "it has no other route that takes puts", 1)
		case s.dry:
			s.went(origin, to)
		case s.unit.Claim(m):
			s.went(origin, to)
			s.handle(m, to.Queue.Name())
			s.Keyed = s.Keyed || keyed
			return s.unit.Copy(m, to)
		}
		return nil
	})
}

func (s *swing) waysFor(origin string) ways {
	options, planned := s.Ways[origin]
	if _, due := s.Careful[routing.Opened(origin)]; !planned && (due || !s.Automatic) {
		options = s.bestWays(s.view.Gateway.Table().ResolveOrigin(origin), s.channels.RouteState)
		s.Ways[origin] = options
	}
	return options
}

func (s *swing) target(origin string, binding uint64) (to xmitq.Target, found bool) {
	options := s.waysFor(origin)
	if len(options) == 0 || !s.allows(origin, binding) {
		return to, false
	}
	if binding == 0 {
		s.unbound++
	}
	return options.pick(cmp.Or(binding, s.unbound)).in(s.store), true
}
