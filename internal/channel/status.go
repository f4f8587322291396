package channel

import (
	"maps"
	"time"

	"github.com/zmqdr/zmqdr/xmitq"
)

// State is what a channel is doing.
type State string

// The states. Only a running channel's routes are available.
const (
	Starting  State = "starting"
	Running   State = "running"
	Retrying  State = "retrying"
	Resolving State = "resolving" // connected, but held up by a doubt or a missing marker
	Paused    State = "paused"    // for a swing, a resolve or a takeover
	Stopped   State = "stopped"   // by an operator
	Inactive  State = "inactive"  // no longer in the routing file
)

// Status is a channel at one moment. It is never changed once published.
type Status struct {
	State     State
	Problem   error     // or nil
	DownSince time.Time // zero while it runs
	Returned  time.Time // when it last came back from a failure
	Address   string
	QMgr      string
	Remotes   map[xmitq.Address]Remote // of the queues that the routing file names
	Warnings  []string
	// Unnamed counts the other queues that are set aside, and UnnamedRefusal is the latest one's cause.
	Unnamed        int
	UnnamedRefusal string

	ranOrFailed bool
}

// Remote is what a channel knows of one remote queue.
type Remote struct {
	Refusal  string    // why it takes no messages
	Returned time.Time // when a refusal last ended

	Seen           bool // Depth and Readers are known
	Depth, Readers int
	WasEmpty       bool   // at the last look
	Unread         bool   // nothing has it open for input, and nothing would be started
	Unseen         string // why the inquiry failed
}

// Status returns the channel's latest status.
func (c *Channel) Status() *Status { return c.status.Load() }

// publish has one caller at a time: the delivering goroutine, or the holder of control when there is none.
func (c *Channel) publish(change func(*Status)) {
	next := *c.Status()
	change(&next)
	c.status.Store(&next)
}

// ShowProblem says why a channel that is paused stays so.
func (c *Channel) ShowProblem(problem error) {
	c.control.Lock()
	defer c.control.Unlock()
	if c.Status().State == Paused {
		c.setState(Paused, problem)
	}
}

func (c *Channel) setState(state State, problem error) {
	c.publish(func(s *Status) {
		now := time.Now()
		switch {
		case state == Running && !s.DownSince.IsZero():
			s.DownSince = time.Time{}
			if s.ranOrFailed {
				s.Returned = now
			}
		case state != Running && s.DownSince.IsZero():
			s.DownSince = now
			s.Remotes, s.Warnings, s.Unnamed = nil, nil, 0
		}
		s.State, s.Problem = state, problem
		s.ranOrFailed = s.ranOrFailed || state != Starting
	})
	if state != Starting {
		c.triedOnce.Do(func() { close(c.tried) })
	}
}

func (c *Channel) changeRemote(address xmitq.Address, change func(*Remote)) {
	c.publish(func(s *Status) {
		remotes := map[xmitq.Address]Remote{}
		maps.Copy(remotes, s.Remotes)
		remote := remotes[address]
		change(&remote)
		remotes[address], s.Remotes = remote, remotes
	})
}
