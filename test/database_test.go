package test

import (
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/display"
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

func TestABacklogDrainsFromADatabaseWhoseDiskIsFull(t *testing.T) {
	slow(t)
	postgres.Need(t)
	volume := newVolume(t, "300M")
	rig.Must(t, os.Chmod(filepath.Dir(volume.Dir), 0o755))
	db, target := postgres.Start(t, rig.FreeAddress()), node(t, "T1", rig.TargetRoutes)
	db.MoveTo(volume.Dir)
	gateway := pooled(node(t, "GW", rig.Routes{Addresses: []string{target.Address}}), db).Start()
	a, stored := connect(t, gateway), 0
	put := func() error { return tryPut1(a.Conn, "RQ", 0, noise(300_000)) } // which skips the journal, so no vacuum can make room
	err := put()
	for ; err == nil; err = put() {
		stored++
	}
	refused(t, err, mq.QSpaceNotAvailable)
	target.Start()
	gateway.AwaitDrained()
	same(t, "delivered", target.Depth("EVENTS"), stored)
	rig.Await(t, "puts to be taken again", func() bool { return put() == nil })
}

func TestAPutThatWaitsForBlockedWritesLosesItsConnection(t *testing.T) {
	slow(t)
	t.Parallel()
	db := startDatabase(t)
	gateway := pooled(node(t, "GW", withLocalQueue), db).Start()
	committing, later := connect(t, gateway), connect(t, gateway)
	unlock := db.Hold("LOCK zmqdr_journal IN SHARE MODE")
	answer := make(chan error, 1)
	go func() { answer <- tryPut1(committing.Conn, "OTHER", 0, "unknown") }()
	rig.Await(t, "the wait to be noticed", func() bool { status, _ := gateway.Fetch("/readyz"); return status != http.StatusOK })
	refused(t, tryPut1(later.Conn, "OTHER", 0, "refused"), mq.ResourceProblem)
	err := <-answer
	same(t, "it failed, and its reason code", []any{err != nil, mq.ReasonOf(err)}, []any{true, mq.OK})
	unlock()
	later.put1("OTHER", "after")
	same(t, "stored", takeAll(t, gateway, "OTHER"), []string{"unknown", "after"})
}

func TestADumpOfARunningPoolIsRestored(t *testing.T) {
	t.Parallel()
	db, restored := startDatabase(t), startDatabase(t)
	targets, addresses := rig.Targets(t, binary, 1)
	gateway := eager(pooled(node(t, "GW", rig.Routes{Addresses: addresses}), db)).Start().AwaitRunning()
	gateway.Run("stop", "X1")
	connect(t, gateway).put1("RQ", "delivered since", noise(300_000))
	dump := db.Dump()
	gateway.Run("start", "X1")
	same(t, "delivered by the original", len(delivered(t, gateway, targets...)[0]), 2)
	gateway.Stop()

	restored.Restore(dump)
	restored.Do("UPDATE zmqdr_stores SET expires = now()") // the dump has a lease that may still run
	contains(t, gateway.Run("verify", "--store", restored.URL()), "2 whole, 0 unreadable")
	eager(pooled(gateway, restored)).Start().Run("start", "X1")
	connect(t, gateway).put1("RQ", "after the restore")
	gateway.AwaitAll("a missing marker", func(x display.Xmitq) bool { return x.ChannelState == channel.Resolving })
	gateway.Run("resolve", "X1", "--commit")
	same(t, "delivered by the copy", delivered(t, gateway, targets...)[0], []string{"after the restore"})
}
