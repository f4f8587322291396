package routing_test

import (
	"fmt"
	"testing"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

func keyed(t *testing.T, weights ...int) *routing.Queue {
	file := "routed_queues: {RQ: {bind: key, key: pnr, routes: ["
	for i, weight := range weights {
		file += fmt.Sprintf("{xmitq: X, remote_queue: IN, remote_qmgr: QM%d, weight: %d}, ", i+1, weight)
	}
	parsed, err := conf.Parse("routes.yaml", []byte(file+"]}}\nxmitqs: {X: {channel: {svrconn: S, conname: host}}}"))
	if err != nil {
		t.Fatal(err)
	}
	return routing.NewTable(parsed, nil).Resolve("RQ", "").Remote
}

// Gateways of different releases must agree, so these values can never change.
func TestTheHashIsAPromise(t *testing.T) {
	var got []any
	for _, key := range []string{"", "ABC123", "42", "Zürich", "a longer key, of several words"} {
		got = append(got, routing.SlotOf(key), routing.ForSlot(routing.SlotOf(key), keyed(t, 10, 20, 30, 40).Routes).RemoteQMgr)
	}
	if want := "[2203 QM2 163 QM3 2818 QM2 2653 QM3 3945 QM3]"; fmt.Sprint(got) != want || routing.Slots != xmitq.KeySlots {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestSlotsFollowWeightsAndANewRouteMovesOnlyItsOwn(t *testing.T) {
	three, four, counts, moved := keyed(t, 20, 30, 40), keyed(t, 20, 30, 40, 30), map[int]float64{}, 0.0
	for slot := range routing.Slots {
		before, after := routing.ForSlot(slot, three.Routes), routing.ForSlot(slot, four.Routes)
		if counts[before.Weight]++; after.RemoteQMgr == "QM4" {
			moved++
		} else if after.Destination != before.Destination {
			t.Fatalf("slot %d moved from %s to %s", slot, before.RemoteQMgr, after.RemoteQMgr)
		}
	}
	for weight, count := range counts {
		if share := count / routing.Slots * 90 / float64(weight); share < 0.9 || share > 1.1 {
			t.Errorf("weight %d has %.2f of its share", weight, share)
		}
	}
	if moved /= routing.Slots; moved < 0.22 || moved > 0.28 {
		t.Errorf("%.2f of the slots moved", moved)
	}
}
