package routing

import (
	"fmt"
	"testing"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/xmitq"
)

func keyed(t *testing.T, weights ...int) *Queue {
	file := "routed_queues: {RQ: {bind: key, key: pnr, routes: ["
	for i, weight := range weights {
		file += fmt.Sprintf("{xmitq: X, remote_queue: IN, remote_qmgr: QM%d, weight: %d}, ", i+1, weight)
	}
	parsed, err := conf.Parse("routes.yaml", []byte(file+"]}}\nxmitqs: {X: {channel: {svrconn: S, conname: host}}}"))
	if err != nil {
		t.Fatal(err)
	}
	return NewTable(parsed, nil).Resolve("RQ", "").Remote
}

// Gateways of different releases must agree, so these values can never change.
func TestTheHashIsAPromise(t *testing.T) {
	type place struct {
		Slot int
		QMgr string
	}
	for key, want := range map[string]place{
		"": {2203, "QM2"}, "ABC123": {163, "QM3"}, "42": {2818, "QM2"}, "Zürich": {2653, "QM3"}, "a longer key, of several words": {3945, "QM3"},
	} {
		if got := (place{SlotOf(key), ForSlot(SlotOf(key), keyed(t, 10, 20, 30, 40).Routes).RemoteQMgr}); got != want {
			t.Errorf("%q goes to %v, want %v", key, got, want)
		}
	}
	if Slots != xmitq.KeySlots {
		t.Error("the store has another number of slots")
	}
}

func TestSlotsFollowWeightsAndANewRouteMovesOnlyItsOwn(t *testing.T) {
	three, four, counts, moved := keyed(t, 20, 30, 40), keyed(t, 20, 30, 40, 30), map[int]float64{}, 0.0
	for slot := range Slots {
		before, after := ForSlot(slot, three.Routes), ForSlot(slot, four.Routes)
		counts[before.Weight]++
		if after.RemoteQMgr == "QM4" {
			moved++
		} else if after.Destination != before.Destination {
			t.Fatalf("slot %d moved from %s to %s", slot, before.RemoteQMgr, after.RemoteQMgr)
		}
	}
	for weight, count := range counts {
		if share := count / Slots * 90 / float64(weight); share < 0.9 || share > 1.1 {
			t.Errorf("weight %d has %.2f of its share", weight, share)
		}
	}
	moved /= Slots
	if moved < 0.22 || moved > 0.28 {
		t.Errorf("%.2f of the slots moved", moved)
	}
}
