package txn

import (
	"sync/atomic"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/xmitq"
)

// state is where a branch stands.
type state int

const (
	active    state = iota // its holder's calls join it
	suspended              // its holder may resume it
	ended                  // any connection may join, prepare or roll it back
	stored                 // it is prepared, or decided with something left to do
	gone
)

// part is the work of one unit or branch.
type part struct {
	unit     *xmitq.Unit
	kinds    Kind
	counters []Counter // of its routed puts and its copies
	bound    bool      // a put has a binding
	doomed   error     // why it can only be backed out
}

func (p *part) count() { countEach(p.counters) }

func countEach(counters []Counter) {
	for _, c := range counters {
		c.Count(1)
	}
}

// branch is an XA branch, or another unit of work that is prepared. It belongs to the gateway, not
// to a connection. Its turn is a lock that may be held across I/O, and guards the fields that are
// not atomic. While the branch is active, its holder, the connection whose calls join it, also uses
// part, home and atHome without taking the turn.
type branch struct {
	turn         chan struct{}
	xid          *wire.XID // or nil
	found        bool      // it was read from the store, not made by this process. Its record's Follows and Order then never change
	isBehindSpan bool      // it is counted in Coordinator.behindSpans, and guarded by that lock
	outcome      atomic.Pointer[decision]
	shown        atomic.Pointer[Waiting] // once it is stored

	state     state
	holder    *Work
	abandoned bool // a connection that worked on it has broken while another holds it
	part      part
	home      *homeBranch // or nil
	atHome    bool        // the holder's connection to home is in that branch
	ahead     *branch     // a span in doubt that its bound puts must not overtake, or nil
	watchers  map[*Work]struct{}

	record   record
	prepared *xmitq.Prepared
	untold   bool      // home has voted yes, and is known not to have been told the decision
	behind   []*branch // units that wait for this one, in order
}

// newBranch returns one whose turn the caller has.
func newBranch(xid *wire.XID) *branch {
	id := mq.RandomID()
	return &branch{turn: make(chan struct{}, 1), xid: xid, watchers: map[*Work]struct{}{}, record: record{ID: id.String()[:12]}}
}

func (b *branch) lock()   { <-b.turn }
func (b *branch) unlock() { b.turn <- struct{}{} }

func (b *branch) show(problem error) { b.shown.Store(b.record.shown(b.prepared.Len(), problem)) }

// announce tells the connections that worked on the branch how it has ended.
func (b *branch) announce(d decision) {
	b.outcome.Store(&d)
	for w := range b.watchers {
		w.wake()
	}
	clear(b.watchers)
}
