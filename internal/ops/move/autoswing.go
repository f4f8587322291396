package move

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"time"

	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// maxWhole bounds the bindings that one automatic swing moves. The next one takes more.
const maxWhole = 20_000

// restAfterFailure leaves a channel time to connect, since each attempt to swing pauses it.
const restAfterFailure = 30 * time.Second

// escapesKeepFor is the longest swing after which the list of escapes still serves the next
// channel. The file may be reloaded meanwhile.
const escapesKeepFor = 100 * time.Millisecond

// survey is the last look at a backlog in which nothing could move.
type survey struct {
	depth, inDoubt int
	inherited      *xmitq.Cursor
	escapes        []escape  // those that were due
	rest           time.Time // looking takes a tenth of the time at most
}

// escape is a healthy route of a queue that has swing_after.
type escape struct {
	queue *routing.Queue
	route *routing.Route
}

// escapes lists them all, soonest due first. One list serves every channel that is down, since
// there may be thousands of each.
func (o *Mover) escapes() (all []escape) {
	for _, q := range o.view.Gateway.Table().Queues() {
		for i := 0; i < len(q.Routes) && q.SwingAfter != 0 && !q.Hidden; i++ {
			if state := o.channels.RouteState(q.Routes[i]); !state.Down && !state.Suspended && !state.Full && !state.PutDisabled {
				all = append(all, escape{q, q.Routes[i]})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b escape) int { return cmp.Compare(a.queue.SwingAfter, b.queue.SwingAfter) })
	return all
}

// swingIfDue moves what swing_after allows off a channel that is down.
func (o *Mover) swingIfDue(c *channel.Channel, escapes func() []escape) error {
	since, last := c.Status().DownSince, o.surveys[c.Name()]
	if since.IsZero() || c.Definition() == nil || c.Queue.Depth() == 0 {
		delete(o.surveys, c.Name())
		return nil
	}
	all, stats, began := escapes(), c.Queue.Stats(), time.Now()
	due := all[:sort.Search(len(all), func(i int) bool { return all[i].queue.SwingAfter > began.Sub(since) })]
	now := survey{depth: stats.Depth - stats.Uncommitted, inDoubt: c.InDoubt(), inherited: c.Inherited(), escapes: due}
	// A reload makes new queues and routes, so it counts as a change.
	unchanged := now.depth == last.depth && now.inDoubt == last.inDoubt && now.inherited == last.inherited && slices.Equal(due, last.escapes)
	if len(due) == 0 || unchanged || began.Before(last.rest) {
		return nil
	}
	s := &swing{mover: o, tally: newTally(func(string) {}), source: c}
	s.plan = plan{From: c.Name(), Automatic: true, After: now.inherited, Ways: map[string]ways{}, Careful: map[string]bool{}, Whole: map[uint64]bool{}}
	for _, e := range due {
		s.Careful[e.queue.Name] = !e.queue.SwingAll
	}
	if err := s.holdWhatStays(c.Queue); err != nil {
		return err
	}
	// A first look leaves the channel trying to connect.
	m, err := c.Queue.Browse(xmitq.Selector{After: s.start(), Match: func(m *xmitq.Message) bool {
		return len(s.waysFor(s.originNow(m))) > 0 && (m.Opens || s.allows(m.Origin, m.Binding))
	}})
	if m == nil {
		now.rest = time.Now().Add(9 * time.Since(began))
		o.surveys[c.Name()] = now
		return err
	}
	delete(o.surveys, c.Name())
	defer c.Pause()()                    // so that a binding found whole stays whole
	s.Edits, s.surveyed = edits{}, false // the first look did not see a batch that was in flight
	if err = s.findWhole(o.life); err == nil {
		err = s.run(o.life)
	}
	if err != nil {
		o.surveys[c.Name()] = survey{rest: time.Now().Add(restAfterFailure)}
		return err
	}
	o.log.Warn("messages were swung off a channel that stayed down", "xmitq", c.Name(), "messages", s.tally.count, "handles", s.followed)
	return nil
}

// findWhole notes the bindings of which nothing has been sent.
func (s *swing) findWhole(ctx context.Context) error {
	sel := xmitq.Selector{After: s.start(), Match: func(m *xmitq.Message) bool { return m.Opens && s.Careful[routing.Opened(m.Origin)] }}
	for len(s.Whole) < maxWhole && ctx.Err() == nil {
		m, err := s.source.Queue.Browse(sel)
		if m == nil {
			return err
		}
		s.Whole[m.Binding] = true
	}
	return ctx.Err()
}
