package test

import (
	"sync"
	"testing"

	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/rig/postgres"
)

func TestAMemberThatIsCutOffLetsGoOfItsMarker(t *testing.T) {
	t.Parallel()
	db, home := startDatabase(t), node(t, "HOME", "local_queues: {FAR: }").Start()
	targets, addresses := rig.Targets(t, binary, 1)
	link, proxy := postgres.NewLink(t, db.Address), rig.NewProxy(t, addresses[0])
	routes := rig.Routes{Addresses: []string{proxy.Address}, Rest: homeAt(home, ", sync_queue: none")}
	old, next := eager(pooled(node(t, "OLD", routes), db)), eager(pooled(node(t, "NEXT", routes), db))
	old.Flags[1] = db.URL(link.Address)
	old.Start().AwaitRunning()
	relayed := connect(t, old)
	relayed.put1("FAR", "before")
	var cut sync.Once
	proxy.SetJudge(func(fromClient bool, s wire.Segment) rig.Verdict {
		if fromClient && s.Type == wire.TypePut { // the new marker's, after the old one was taken
			cut.Do(link.Cut)
		}
		return rig.Pass
	})
	connect(t, old).put1("RQ", "in the batch")
	next.Start()
	rig.Await(t, "another member to deliver it", func() bool { return len(storesOf(next)) == 1 })
	same(t, "home can still be reached", tryPut1(relayed.Conn, "FAR", 0, "after") == nil, false)
	link.Heal()
	same(t, "the old one's status, and what arrived", []any{old.Wait(t), takeAll(t, targets[0], "EVENTS")}, []any{1, []string{"in the batch"}})
}
