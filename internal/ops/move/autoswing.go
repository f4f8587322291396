package move

import (
	"maps"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/xmitq"
)

// maxWhole bounds the bindings that one automatic swing moves. The next one takes more.
const maxWhole = 20_000

// restAfterFailure leaves a channel time to connect, since each attempt to swing pauses it.
const restAfterFailure = 30 * time.Second

// survey is the last look at a backlog in which nothing could move.
type survey struct {
	depth, inDoubt int
	origins        []string
	digest         string
	rest           time.Time // looking takes a tenth of the time at most
}

// swingIfDue moves what swing_after allows off a channel that is down.
func (o *Mover) swingIfDue(c *channel.Channel) error {
	since, last := c.Status().DownSince, o.surveys[c.Name()]
	if since.IsZero() || c.Definition() == nil || c.Queue.Depth() == 0 || !c.MaySwing() {
		delete(o.surveys, c.Name())
		return nil
	}
	s := &swing{Mover: o, tally: o.newTally(func(string) {}), source: c, plan: o.automaticPlan(c.Name(), time.Since(since))}
	began := time.Now()
	now := survey{
		depth: c.Queue.Stats().Depth - c.Queue.Stats().Uncommitted, inDoubt: c.InDoubt(),
		origins: slices.Sorted(maps.Keys(s.Ways)), digest: o.view.Gateway.Table().File.Digest,
	}
	unchanged := now.depth == last.depth && now.inDoubt == last.inDoubt && now.digest == last.digest && slices.Equal(now.origins, last.origins)
	if len(s.Ways) == 0 || unchanged || began.Before(last.rest) {
		return nil
	}
	// A first look leaves the channel trying to connect.
	m, err := c.Queue.Browse(xmitq.Selector{Match: func(m *xmitq.Message) bool {
		return len(s.Ways[m.Origin]) > 0 && (m.Opens || s.allows(m.Origin, m.Binding))
	}})
	if m == nil {
		now.rest = time.Now().Add(9 * time.Since(began))
		o.surveys[c.Name()] = now
		return err
	}
	delete(o.surveys, c.Name())
	defer c.Pause()() // so that a binding found whole stays whole
	if c.MayBeCopy() {
		return nil // the attempt that the pause ended has just found that
	}
	if err = s.findWhole(); err == nil {
		err = s.run()
	}
	if err != nil {
		o.surveys[c.Name()] = survey{rest: time.Now().Add(restAfterFailure)}
		return err
	}
	o.log.Warn("messages were swung off a channel that stayed down", "xmitq", c.Name(), "messages", s.count, "handles", s.followed)
	return nil
}

// automaticPlan covers the logical queues whose swing_after has passed and that have a healthy route.
func (o *Mover) automaticPlan(from string, downFor time.Duration) plan {
	p := plan{From: from, Automatic: true, Ways: map[string]ways{}, Careful: map[string]bool{}, Whole: map[uint64]bool{}}
	table := o.view.Gateway.Table()
	for _, q := range table.Queues() {
		if q.SwingAfter == 0 || downFor < q.SwingAfter || q.Hidden {
			continue
		}
		if best := p.bestWays(table.Resolve(q.Name, ""), o.channels.RouteState); len(best) > 0 {
			p.Ways[q.Name], p.Careful[q.Name] = best, !q.SwingAll
		}
	}
	return p
}

// findWhole notes the bindings of which nothing has been sent.
func (s *swing) findWhole() error {
	sel := xmitq.Selector{After: &xmitq.Cursor{}, Match: func(m *xmitq.Message) bool { return m.Opens && s.Careful[m.Origin] }}
	for len(s.Whole) < maxWhole && s.ctx.Err() == nil {
		m, err := s.source.Queue.Browse(sel)
		if m == nil {
			return err
		}
		s.Whole[m.Binding] = true
	}
	return s.ctx.Err()
}
