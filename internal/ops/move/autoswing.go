package move

import (
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// maxWhole bounds the bindings that one automatic swing moves. The next one takes more.
const maxWhole = 20_000

// restAfterFailure leaves a channel time to connect, since each attempt to swing pauses it.
const restAfterFailure = 30 * time.Second

// survey is the last look at a backlog in which nothing could move.
type survey struct {
	depth, inDoubt int
	ways           []string // each logical queue that is due, with each of its healthy routes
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
	s := &swing{Mover: o, tally: o.newTally(func(string) {}), source: c}
	healthy := s.planAutomatic(time.Since(since))
	began := time.Now()
	now := survey{
		depth: c.Queue.Stats().Depth - c.Queue.Stats().Uncommitted, inDoubt: c.InDoubt(),
		ways: healthy, digest: o.view.Gateway.Table().File.Digest,
	}
	unchanged := now.depth == last.depth && now.inDoubt == last.inDoubt && now.digest == last.digest && slices.Equal(now.ways, last.ways)
	if len(healthy) == 0 || unchanged || began.Before(last.rest) {
		return nil
	}
	if err := s.holdWhatIsInDoubt(c.Queue); err != nil {
		return err
	}
	// A first look leaves the channel trying to connect.
	m, err := c.Queue.Browse(xmitq.Selector{Match: func(m *xmitq.Message) bool {
		return len(s.waysFor(m.Origin)) > 0 && (m.Opens || s.allows(m.Origin, m.Binding))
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

// planAutomatic covers the logical queues whose swing_after has passed and that have a healthy route. It lists those routes.
func (s *swing) planAutomatic(downFor time.Duration) (healthy []string) {
	s.plan = plan{From: s.source.Name(), Automatic: true, Ways: map[string]ways{}, Careful: map[string]bool{}, Whole: map[uint64]bool{}}
	for _, q := range s.view.Gateway.Table().Queues() {
		if q.SwingAfter == 0 || downFor < q.SwingAfter || q.Hidden {
			continue
		}
		for _, r := range q.Routes {
			if state := s.channels.RouteState(r); !state.Down && !state.Suspended && !state.Full && !state.PutDisabled {
				healthy, s.Careful[q.Name] = append(healthy, q.Name+" "+r.Xmitq), !q.SwingAll
			}
		}
	}
	return healthy
}

// findWhole notes the bindings of which nothing has been sent.
func (s *swing) findWhole() error {
	sel := xmitq.Selector{After: &xmitq.Cursor{}, Match: func(m *xmitq.Message) bool { return m.Opens && s.Careful[routing.Opened(m.Origin)] }}
	for len(s.Whole) < maxWhole && s.ctx.Err() == nil {
		m, err := s.source.Queue.Browse(sel)
		if m == nil {
			return err
		}
		s.Whole[m.Binding] = true
	}
	return s.ctx.Err()
}
