package txn

import (
	"testing"

	"github.com/zmqdr/zmqdr/internal/mq"
)

func TestAChainAtAnotherPlaceIsTakenOnlyWhenNoneIsFree(t *testing.T) {
	here, there := Place{QMgrID: "here"}, Place{QMgrID: "there"}
	cs := &chains{}
	cs.all[0].chain = chain{there, "SYNC", mq.ID{1}}
	cs.all[5].chain = chain{here, "SYNC", mq.ID{2}}
	var taken []int
	for number, links, found := cs.take(here, "SYNC"); found; number, links, found = cs.take(here, "SYNC") {
		if hasMarker := links.Marker != (mq.ID{}); hasMarker != (number == 5) {
			t.Fatalf("chain %d is lent as %+v", number, links)
		}
		taken = append(taken, number)
	}
	if len(taken) != maxChains || taken[0] != 5 || taken[maxChains-1] != 0 {
		t.Error("the order in which they were lent:", taken)
	}
}
