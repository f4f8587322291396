package display

import (
	"fmt"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// addChoices describes a queue's keys, its discovery, its copies, and any handle that defeats its routing.
func (v *View) addChoices(shown *Queue, q *routing.Queue, leaving map[*routing.Route]int) {
	if q.Discover != nil {
		shown.Discovery = v.Finder.Status(q.Name)
	}
	shown.Advice = adviceOnHandles(shown)
	shown.Copies = describeCopies(q)
	if q.Bind != conf.BindKey {
		return
	}
	lacking, most := q.LackingKey()
	shown.Key, shown.WithoutKey = string(q.Key), &WithoutKey{lacking, most, q.SpreadsWithoutKey()}
	counts := map[*routing.Route]int{}
	for _, among := range q.Alternatives() {
		for slot, eligible := 0, among.Eligible(v.Channels.RouteState, nil); slot < routing.Slots; slot++ {
			counts[routing.ForSlot(slot, eligible)]++
		}
	}
	for i, r := range q.Routes {
		shown.Routes[i].Slots = &Slots{Share: float64(counts[r]) / routing.Slots, Leaving: leaving[r]}
	}
}

// slotsLeaving counts, for each route, the slots that wait on it though the hash now gives them to another.
func (v *View) slotsLeaving(table *routing.Table) map[*routing.Route]int {
	leaving, eligible := map[*routing.Route]int{}, map[string][]*routing.Route{}
	for _, b := range v.Store.Slots.Bindings() {
		q := table.ResolveOrigin(b.Origin()).Remote
		if q == nil {
			continue
		} else if eligible[b.Origin()] == nil {
			eligible[b.Origin()] = q.Eligible(v.Channels.RouteState, nil)
		}
		slot, _ := xmitq.KeySlotOf(b.ID())
		if at := q.Route(destinationOf(b.Target())); at != routing.ForSlot(slot, eligible[b.Origin()]) {
			leaving[at]++
		}
	}
	return leaving
}

func destinationOf(to xmitq.Target) conf.Destination {
	return conf.Destination{Xmitq: to.Queue.Name(), RemoteQueue: to.Address.Queue, RemoteQMgr: to.Address.QMgr}
}

// adviceOnHandles needs another route that is available, for the same messages.
func adviceOnHandles(q *Queue) (advice []string) {
	const leastUses = 20
	for _, r := range q.Routes {
		uses, handles, alternatives := r.UseCount, 0, 0
		for _, other := range q.Routes {
			if other != r && other.When == r.When && other.Available && other.Rank >= r.Rank && (other.Priority >= r.Priority || !r.Available) {
				uses, handles, alternatives = uses+other.UseCount, handles+other.Handles, alternatives+1
			}
		}
		held := command.Counted(r.Handles, "open handle")
		switch {
		case r.Handles == 0 || alternatives == 0:
		case !r.Available && r.Depth > 0:
			advice = append(advice, fmt.Sprintf("%s is not available and has %s, whose messages wait for it; swing_after with swing_all moves them, and so does zmqdr swing %[1]s", r.Xmitq, held))
		case handles == 0 && r.UseCount >= leastUses && r.UseCount*10 >= uses*9:
			advice = append(advice, fmt.Sprintf("nearly all the traffic goes to %s through %s; bind: key spreads it in order, and bind: put or commit without", r.Xmitq, held))
		}
	}
	return advice
}
