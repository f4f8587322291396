package move

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/content"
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
	Ways map[string]ways `json:"ways"`
	// Whens are by logical queue too, and do not change either. They may have been edited since a
	// message was put, so they are tried on it again. Groups has the outcome for each group's first
	// message whose origin that changed, since the rest may have no properties.
	Whens  map[string][]string `json:"whens"`
	Groups map[string]string   `json:"groups"`

	narrowers map[string]func(string, routing.Message) string // compiled from Whens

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

func newPlan(from string) plan {
	return plan{From: from, Ways: map[string]ways{}, Whens: map[string][]string{}, Groups: map[string]string{}}
}

// size grows whenever the plan changes.
func (p *plan) size() int { return len(p.Ways) + len(p.Whens) + len(p.Groups) }

// mostGroups bounds a plan's. The messages of further groups keep their origins.
const mostGroups = 10_000

// originOf returns the origin that a message would get by the plan's whens.
func (p *plan) originOf(m *xmitq.Message) string {
	d, name := &m.Descriptor, routing.Opened(m.Origin)
	whens, planned := p.Whens[name]
	_, keyed := xmitq.KeySlotOf(m.Binding)
	grouped := d.MsgFlags&mq.FlagSegment != 0 || d.MsgFlags&mq.FlagInGroup != 0 && m.Binding != 0 && !keyed
	switch {
	case !planned:
		return m.Origin
	case len(whens) == 0:
		return name
	case grouped && (d.Offset > 0 || d.MsgSeqNumber > 1 && !keyed || len(p.Groups) >= mostGroups):
		return cmp.Or(p.Groups[groupOf(d, keyed)], m.Origin)
	}
	if p.narrowers[name] == nil {
		if p.narrowers == nil {
			p.narrowers = map[string]func(string, routing.Message) string{}
		}
		p.narrowers[name] = routing.Narrower(whens)
	}
	body := m.Open()
	defer body.Close()
	origin := p.narrowers[name](name, content.Of(d, body, m.Size))
	if grouped && origin != m.Origin {
		p.Groups[groupOf(d, keyed)] = origin
	}
	return origin
}

// groupOf names the messages that must stay together. With a key, those are only the segments of one.
func groupOf(d *mq.Descriptor, keyed bool) string {
	if keyed {
		return fmt.Sprint(d.GroupID, " ", d.MsgSeqNumber)
	}
	return d.GroupID.String()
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
