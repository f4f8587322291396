package move

import (
	"cmp"
	"slices"
	"time"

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

	// An automatic swing starts with all of its ways. For a logical queue
	// under Careful, it moves only unbound messages and those of Whole.
	Automatic bool            `json:"automatic,omitempty"`
	Careful   map[string]bool `json:"careful,omitempty"`
	Whole     map[uint64]bool `json:"whole,omitempty"`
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
	return binding == 0 || !p.Careful[origin] || p.Whole[binding]
}

// pick spreads keys by weight, and always gives the same way for the same key.
func (w ways) pick(key uint64) way {
	total := 0
	for _, each := range w {
		total += each.Weight
	}
	const goldenRatio = 0x9E3779B97F4A7C15 // spreads consecutive keys evenly
	point := int((key * goldenRatio >> 32) * uint64(total) >> 32)
	for _, each := range w[:len(w)-1] {
		if point -= each.Weight; point < 0 {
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
