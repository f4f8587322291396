package barrier

import (
	"fmt"
	"testing"

	"github.com/zmqdr/zmqdr/xmitq/internal/format"
)

func TestAReportIsBoundedAndStillHoldsEveryEarlierSlot(t *testing.T) {
	var peer Tally
	classes := make([]format.KeyClass, 10)
	for i := range classes {
		classes[i] = format.KeyClass{Queue: fmt.Sprint("Q", i), Key: "k"}
		for slot := range 4000 {
			peer.Add(&Message{Class: &classes[i], Slot: slot, Lane: &lanes[0]}, 1)
		}
	}
	var k Keeper
	r, needless := peer.Report(), 0
	k.See(View{1, []Other{{ID: "peer", Quiet: true, Waiting: TallyOf(r)}}})
	for i := range classes {
		cause := func(slot int) Cause {
			return k.Cause(&Message{Class: &classes[i], Slot: slot, Lane: &lanes[0], Ticket: 1 << roundShift, Behind: true})
		}
		if got := cause(1); got != (Cause{Peer, "peer"}) {
			t.Errorf("a slot of queue %d waits for %v", i, got)
		}
		if cause(4095) != (Cause{}) {
			needless++
		}
	}
	if len(r.Groups) > mostReported || needless != 5 {
		t.Errorf("the report has %d groups, and %d queues wait in an empty slot", len(r.Groups), needless)
	}
}
