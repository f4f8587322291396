// Package routed owns the handles on routed and remote queues: it chooses a route for each put, and
// keeps the choice as long as it must hold.
package routed

import (
	"cmp"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/content"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// Router chooses routes. It is safe for concurrent use.
type Router struct {
	Site  *mqi.Site
	State func(*routing.Route) routing.State
	Ready <-chan struct{} // closed when routes may be chosen
}

// Choose returns where among some candidates a message of size bytes should go. A route that cannot
// carry it is taken only if none can.
func (r *Router) Choose(file *conf.File, def *routing.Resolved, among *routing.Queue, size int) (xmitq.Target, *routing.Route, error) {
	if len(among.Routes) == 0 {
		return xmitq.Target{}, nil, errNoRoutes
	}
	route := among.Choose(func(route *routing.Route) routing.State {
		state := r.State(route)
		state.PutDisabled = state.PutDisabled || size > sizeLimit(file.Xmitqs[route.Xmitq], def)
		return state
	})
	return r.targetOf(def, route), route, nil
}

var errNoRoutes = mq.ClusterResolutionError.Because("no route has been discovered yet; zmqdr disp says why")

func (r *Router) targetOf(def *routing.Resolved, route *routing.Route) xmitq.Target {
	return xmitq.Target{Queue: r.Site.Store.Queue(route.Xmitq), Address: xmitq.Address{Queue: cmp.Or(route.RemoteQueue, def.Name), QMgr: route.RemoteQMgr}}
}

func destinationOf(to xmitq.Target) conf.Destination {
	return conf.Destination{Xmitq: to.Queue.Name(), RemoteQueue: to.Address.Queue, RemoteQMgr: to.Address.QMgr}
}

// isOutsideCandidates is true of a binding whose route is still the queue's, but whose when has been edited.
func isOutsideCandidates(q *routing.Queue, b *xmitq.Binding) bool {
	to := destinationOf(b.Target())
	return q.CandidatesOf(b.Origin()).Route(to) == nil && q.Route(to) != nil
}

// classOf returns the class of a message in a slot. It has the queue's key even if that is none, as
// the messages in no slot do, so that neither kind bars the other. opened is the name that its handle has.
//
// judged is the message, if its own content chose its candidates. One that has those of its group's
// first gets no verdicts, since the whens may have been edited in between.
func (r *Router) classOf(among *routing.Queue, opened, origin string, judged *content.Message) xmitq.KeyClass {
	class := xmitq.KeyClass{Queue: opened, Key: among.KeyReader().Name(), Origin: origin}
	class.Whens, class.Verdicts = among.Verdicts()
	if judged == nil {
		class.Verdicts = ""
	} else if among.HasFormer() && r.Site.Store.Slots.HasOtherWhens(class) {
		class.Verdicts += among.FormerVerdicts(judged)
	}
	return class
}

// bindSlot returns a slot's binding, which the caller closes, or nil if there is no route.
func (r *Router) bindSlot(def *routing.Resolved, among *routing.Queue, class xmitq.KeyClass, slot int) *xmitq.Binding {
	var room [16]*routing.Route
	eligible := among.Eligible(r.State, room[:0])
	if len(eligible) == 0 {
		return nil
	}
	return r.Site.Store.Slots.Bind(class, slot, r.targetOf(def, routing.ForSlot(slot, eligible)))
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
		p.MaxDepth = x.MaxDepth
		if !x.Put {
			return mq.PutInhibited.Because("put is disabled on transmission queue %s", p.To.Queue.Name())
		}
	}
	return mqi.CheckSize(p.Size, sizeLimit(x, def))
}
