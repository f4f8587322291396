// Package routed owns the handles on routed and remote queues: it chooses a route for each put, and keeps the choice as long as it must hold.
package routed

import (
	"cmp"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// Router chooses routes. It is safe for concurrent use.
type Router struct {
	Site  *mqi.Site
	State func(*routing.Route) routing.State
	Ready <-chan struct{} // closed when routes may be chosen
}

// Choose returns where a message of size bytes should go. A route that cannot carry it is taken only if none can.
func (r *Router) Choose(file *conf.File, def *routing.Resolved, size int) (xmitq.Target, *routing.Route) {
	route := def.Remote.Choose(func(route *routing.Route) routing.State {
		state := r.State(route)
		state.PutDisabled = state.PutDisabled || size > sizeLimit(file.Xmitqs[route.Xmitq], def)
		return state
	})
	return xmitq.Target{
		Queue:   r.Site.Store.Queue(route.Xmitq),
		Address: xmitq.Address{Queue: cmp.Or(route.RemoteQueue, def.Name), QMgr: route.RemoteQMgr},
	}, route
}

// sizeLimit is the lower of the limits that the file gives. x is nil if it has left the file.
func sizeLimit(x *conf.Xmitq, def *routing.Resolved) int {
	if x == nil || x.MaxMessageSize == 0 {
		return cmp.Or(def.MaxMessageSize, mq.DefaultMaxMessage)
	}
	return min(cmp.Or(def.MaxMessageSize, x.MaxMessageSize), x.MaxMessageSize)
}

// Check applies the transmission queue's definition to a put that has its target.
func Check(file *conf.File, def *routing.Resolved, p *xmitq.Put) error {
	x := file.Xmitqs[p.To.Queue.Name()]
	if x != nil {
		if p.MaxDepth = x.MaxDepth; !x.Put {
			return mq.PutInhibited.Because("put is disabled on transmission queue %s", p.To.Queue.Name())
		}
	}
	return mqi.CheckSize(p.Size, sizeLimit(x, def))
}
