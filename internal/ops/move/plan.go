package move

import (
	"cmp"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// plan decides where a swing sends each message. It is stored with the first that
// moves, so that after a crash the rest of a handle's messages go the same way.
// Its JSON is part of the store's format.
type plan struct {
	From  string    `json:"from"`
	To    string    `json:"to,omitempty"`
	Began time.Time `json:"began"`
	// Ways are by logical queue, and once set do not change.
	Ways  map[string]ways `json:"ways"`
	Edits edits           `json:"edits"`

	// An automatic swing moves only the logical queues that are keys of Careful. A queue's value
	// there is true unless it has swing_all. Of such a queue it moves only unbound messages, those
	// with keys, and the bindings in Whole, of which nothing has been sent.
	Automatic bool            `json:"automatic,omitempty"`
	Careful   map[string]bool `json:"careful,omitempty"`
	Whole     map[uint64]bool `json:"whole,omitempty"`

	// After, if set, is the end of a backlog that stays, since it may be a restored copy's.
	After *xmitq.Cursor `json:"after,omitempty"`
	// Held is the slots of the keys that are in that backlog, or in the batch in doubt. Their later
	// messages stay behind.
	Held map[uint64]bool `json:"held,omitempty"`
}

type way struct {
	Xmitq  string `json:"xmitq"`
	Queue  string `json:"queue"`
	QMgr   string `json:"qmgr"`
	Weight int    `json:"weight"`
}

func (w way) in(store *xmitq.Store) xmitq.Target {
	return xmitq.Target{Queue: store.Queue(w.Xmitq), Address: xmitq.Address{Queue: w.Queue, QMgr: w.QMgr}}
}

type ways []way

// allows reports whether the plan moves a binding's messages. 0 is no binding.
func (p *plan) allows(origin string, binding uint64) bool {
	if _, keyed := xmitq.KeySlotOf(binding); keyed {
		return !p.Held[binding]
	}
	return binding == 0 || !p.Careful[routing.Opened(origin)] || p.Whole[binding]
}

// start is where the messages begin that the plan may move.
func (p *plan) start() *xmitq.Cursor { return cmp.Or(p.After, &xmitq.Cursor{}).Clone() }

// holdWhatStays keeps a slot's later messages behind those of it that cannot leave q.
func (p *plan) holdWhatStays(q *xmitq.Queue) (err error) {
	var slots []uint64
	if doubt := q.Doubt(); doubt != nil {
		slots, err = doubt.KeySlots()
	}
	p.Held = q.KeySlotsBefore(p.start())
	for _, slot := range slots {
		p.Held[slot] = true
	}
	return err
}

// bindingsOn returns those of handles and of keys' slots that put to a queue.
func bindingsOn(store *xmitq.Store, q *xmitq.Queue) map[uint64]*xmitq.Binding {
	open, _ := q.Bindings()
	for _, b := range store.Slots.Bindings() {
		if b.Target().Queue == q {
			open[b.ID()] = b
		}
	}
	return open
}

// pick spreads keys by weight, and always gives the same way for the same key.
func (w ways) pick(key uint64) way {
	if slot, keyed := xmitq.KeySlotOf(key); keyed { // as the hash would have it, without the route that is swung
		claim := func(w way) float64 {
			return routing.Claim(slot, conf.Destination{Xmitq: w.Xmitq, RemoteQueue: w.Queue, RemoteQMgr: w.QMgr}, w.Weight)
		}
		return slices.MaxFunc(w, func(a, b way) int { return cmp.Compare(claim(a), claim(b)) })
	}
	total := 0
	for _, each := range w {
		total += each.Weight
	}
	const goldenRatio = 0x9E3779B97F4A7C15 // spreads consecutive keys evenly
	point := int((key * goldenRatio >> 32) * uint64(total) >> 32)
	for _, each := range w[:len(w)-1] {
		point -= each.Weight
		if point < 0 {
			return each
		}
	}
	return w[len(w)-1]
}

// bestWays returns the routes that the plan may use and between which only depth or rotation would decide.
func (p *plan) bestWays(resolved routing.Resolved, state func(*routing.Route) routing.State) (best ways) {
	q := resolved.Remote
	if q == nil {
		return nil
	}
	states := map[*routing.Route]routing.State{}
	for _, r := range q.Routes {
		s := state(r)
		barred := r.Xmitq == p.From || p.To != "" && r.Xmitq != p.To || p.Automatic && (s.Down || s.Suspended)
		s.PutDisabled = s.PutDisabled || s.Full || barred
		states[r] = s
	}
	equals := []routing.Step{routing.StepDepth, routing.StepRotation, routing.Chosen}
	for i, fate := range q.Explain(func(r *routing.Route) routing.State { return states[r] }) {
		if r := q.Routes[i]; !states[r].PutDisabled && slices.Contains(equals, fate) {
			best = append(best, way{r.Xmitq, cmp.Or(r.RemoteQueue, resolved.Name), r.RemoteQMgr, r.Weight})
		}
	}
	return best
}
