// Package resolve is the one place where a name becomes a queue. Opens, reports, retries of dead
// letters and the explain command all ask it, so they agree on who serves a name. It does no I/O.
package resolve

import (
	"cmp"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/routing"
)

// Kind says who serves a name. It is zero for a name that is refused.
type Kind int

// The kinds.
const (
	Routed    Kind = iota + 1 // a routed or remote queue
	Local                     // a local queue in the routing file
	Temporary                 // made from a model queue
	Model                     // an open of it makes a temporary queue
	Home                      // not the gateway's, so the home queue manager's
	Yielded                   // a routed queue that yields to home, which defines the name
	// Draining would be Yielded, but keyed messages of the queue still wait here. It stays routed
	// until they have gone, since a message that went home would overtake those of its key.
	Draining
)

// IsRouted reports whether a message takes one of the queue's routes.
func (k Kind) IsRouted() bool { return k == Routed || k == Draining }

// IsAtHome reports whether a message goes to the home queue manager.
func (k Kind) IsAtHome() bool { return k == Home || k == Yielded }

// Queue is what a name stands for.
type Queue struct {
	routing.Resolved
	Kind  Kind
	QMgr  string           // as named, but empty for the gateway itself
	Model *conf.ModelQueue // nil unless Kind is Model
}

// Names is what a name's meaning depends on, besides the routing file.
type Names struct {
	QMgr string // the gateway's own name
	// IsTemporary reports whether a temporary queue exists.
	IsTemporary func(queue string) bool
	// HomeLacks reports whether home is known not to define a queue.
	HomeLacks func(queue string) bool
	// HasKeyed reports whether messages that were put to a routed queue by their keys still wait.
	HasKeyed func(queue string) bool
}

// Find resolves a queue's name and a queue manager's, which may be blank.
// Its error has the reason code with which an open is refused.
func (n *Names) Find(table *routing.Table, name, qmgr string) (Queue, error) {
	if qmgr == n.QMgr {
		qmgr = ""
	}
	q := Queue{Resolved: table.Resolve(name, qmgr), QMgr: qmgr}
	file, here := table.File, qmgr == ""
	switch {
	case q.Remote != nil:
		q.Kind = n.ofRouted(q.Remote)
	case q.Local != nil:
		q.Kind = Local
	case here && n.IsTemporary(name):
		q.Kind = Temporary
	case here && model(file, name) != nil:
		q.Kind, q.Model = Model, model(file, name)
	case here && file.Xmitqs[name] != nil:
		return q, mq.XmitQUsageError.Because("it is a transmission queue; open a routed queue, or use zmqdr browse")
	case file.Home != nil:
		q.Kind = Home
	case here:
		return q, mq.UnknownObjectName.Because("the routing file does not define it; names are case-sensitive")
	default:
		return q, mq.UnknownRemoteQMgr.Because("no route or transmission queue leads to %q", qmgr)
	}
	return q, nil
}

// Yields reports whether a routed queue gives way to home's queue of the same name.
// Until home has been asked, it is taken to define the name.
func (n *Names) Yields(q *routing.Queue) bool { return q.YieldToHome && !n.HomeLacks(q.Name) }

func (n *Names) ofRouted(q *routing.Queue) Kind {
	switch {
	case !n.Yields(q):
		return Routed
	case n.HasKeyed(q.Name):
		return Draining
	}
	return Yielded
}

// defaultModel stands for MQ's own model queues, where there is no home to define them.
var defaultModel = &conf.ModelQueue{MaxDepth: 1_000_000, MaxMessageSize: mq.MaxMessage}

func model(file *conf.File, name string) *conf.ModelQueue {
	if file.Home == nil && (name == "SYSTEM.DEFAULT.MODEL.QUEUE" || name == "SYSTEM.JMS.TEMPQ.MODEL") {
		return cmp.Or(file.ModelQueues[name], defaultModel)
	}
	return file.ModelQueues[name]
}
