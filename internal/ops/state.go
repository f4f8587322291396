package ops

import (
	"fmt"
	"time"

	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

func addressOf(r *routing.Route) xmitq.Address {
	return xmitq.Address{Queue: r.RemoteQueue, QMgr: r.RemoteQMgr}
}

// RouteState returns what routing asks at each choice. It takes no lock.
func RouteState(channels *channel.Set) func(*routing.Route) routing.State {
	return func(r *routing.Route) routing.State {
		c := channels.Get(r.Xmitq)
		if c == nil {
			return routing.State{Down: true}
		}
		status := c.Status()
		remote, depth := status.Remotes[addressOf(r)], c.Queue.Depth()
		state := routing.State{
			Suspended: c.Suspended(), Down: status.State != channel.Running || remote.Refusal != "",
			NoReader: remote.Unread, Depth: depth,
		}
		if def := c.Definition(); def != nil {
			state.PutDisabled, state.Full = !def.Put, depth >= def.MaxDepth
		}
		if remote.Seen {
			state.Depth += remote.Depth
		}
		returned := status.Returned
		if remote.Returned.After(returned) {
			returned = remote.Returned
		}
		if !returned.IsZero() {
			state.UpFor = time.Since(returned)
		}
		return state
	}
}

// whyNot says why a route is not available, or is empty. fate is from [routing.Queue.Explain].
func (o *Operator) whyNot(q *routing.Queue, r *routing.Route, fate routing.Step) string {
	state, status := RouteState(o.Channels)(r), &channel.Status{State: channel.Starting}
	if c := o.Channels.Get(r.Xmitq); c != nil {
		status = c.Status()
	}
	switch {
	case !q.Put:
		return "put is disabled on " + q.Name
	case state.PutDisabled:
		return "put is disabled on " + r.Xmitq
	case state.Full:
		return r.Xmitq + " is at its max_depth"
	case state.Suspended:
		return "suspended by an operator"
	case status.State != channel.Running && status.Problem != "":
		return fmt.Sprintf("channel is %s: %s", status.State, status.Problem)
	case status.State != channel.Running:
		return fmt.Sprintf("channel is %s", status.State)
	case state.Down:
		return "the target refuses: " + status.Remotes[addressOf(r)].Refusal
	case fate == routing.StepReader:
		return "nothing reads the remote queue"
	case fate == routing.StepFailback:
		return fmt.Sprintf("back for less than failback_after, %s", q.FailbackAfter)
	}
	return ""
}

// whyInactive says why applications do not get a queue's routes, or is empty.
func (o *Operator) whyInactive(q *routing.Queue) string {
	switch {
	case q.Hidden:
		return "hidden by the remote queue of the same name"
	case !o.Gateway.Active(q):
		return "the home queue manager still defines the name"
	}
	return ""
}
