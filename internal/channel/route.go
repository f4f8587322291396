package channel

import (
	"time"

	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// AddressOf is where a route's messages are going.
func AddressOf(r *routing.Route) xmitq.Address {
	return xmitq.Address{Queue: r.RemoteQueue, QMgr: r.RemoteQMgr}
}

// RouteState is what routing asks at each choice. It takes no lock.
func (s *Set) RouteState(r *routing.Route) routing.State {
	c := s.Get(r.Xmitq)
	if c == nil {
		return routing.State{Down: true}
	}
	status := c.Status()
	remote, depth := status.Remotes[AddressOf(r)], c.Queue.Depth()
	state := routing.State{
		Suspended: c.Suspended(), Down: status.State != Running || remote.Refusal != "",
		NoReader: remote.Unread, Depth: depth,
	}
	if def := c.Definition(); def != nil {
		state.PutDisabled, state.Full = !def.Put, depth >= def.MaxDepth
	}
	if !status.DownSince.IsZero() {
		state.DownFor, state.Swung = time.Since(status.DownSince), c.swung.Load()
	}
	state.KeepsUp = !state.Down && (depth == 0 || c.lag() < keepsUpWithin) && (!remote.Seen || remote.WasEmpty)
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

// keepsUpWithin is how long a channel may take over its messages before their number counts against
// its routes.
const keepsUpWithin = 50 * time.Millisecond

// lag is the longest that any message in the channel's batches can have waited.
func (c *Channel) lag() time.Duration {
	if since := c.caughtUpTo.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}
