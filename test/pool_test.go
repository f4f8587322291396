package test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/rig/postgres"
	"github.com/zmqdr/zmqdr/xmitq"
)

func startDatabase(t *testing.T) *postgres.Server {
	return postgres.Shared(t, rig.FreeAddress())
}

// pooled puts a node's store in a database.
func pooled(n *rig.Node, db *postgres.Server) *rig.Node {
	n.Flags = []string{"--store", db.URL(), "--store-pool", "POOL"}
	return n
}

// eager shortens a pooled node's waits.
func eager(n *rig.Node) *rig.Node {
	n.Flags = append(n.Flags, "--lease", "1s", "--adopt-after", "100ms")
	return n
}

// lose kills a node with its host.
func lose(n *rig.Node) {
	n.Kill()
	rig.Must(n.T, os.RemoveAll(n.DataDir))
}

func storesOf(n *rig.Node) (stores []xmitq.Listing) {
	rig.Must(n.T, json.Unmarshal([]byte(n.Run("stores", "--json", "--store", n.Flags[1])), &stores))
	return stores
}

func TestAStoreIsAdoptedDrainedAndDeleted(t *testing.T) {
	t.Parallel()
	db, home := startDatabase(t), node(t, "HOME", "local_queues: {FAR: , SYNC: }").Start()
	targets, addresses := rig.Targets(t, binary, 1)
	routes := rig.Routes{Addresses: addresses, Rest: withLocalQueue + homeAt(home, ", sync_queue: SYNC")}
	start := func(name string, routes any) *rig.Node {
		return eager(pooled(node(t, name, routes), db)).Start()
	}
	first, stranger := start("FIRST", routes).AwaitRunning(), start("STRANGER", "{}")
	id := first.Display().Store.ID
	first.Run("stop", "X1")
	a := connect(t, first)
	a.output("RQ").putWith(mq.PutSyncpoint, numbered("m", 100)...)
	a.output("OTHER").putWith(mq.PutSyncpoint, "local")
	a.output("FAR").putWith(mq.PutSyncpoint, "far")
	rig.Must(t, a.Commit())
	lose(first)
	rig.Await(t, "a gateway without its queues to leave it", func() bool { return stranger.Display().Store.Left[id] != "" })
	contains(t, stranger.Run("disp"), "is left alone", "does not define", "wait for 1 copy")
	contains(t, stranger.Run("stores", "--store", db.URL()), id+" POOL no owner for", "X1 100")
	stranger.Stop()

	// An adopter's own death is only another adoption.
	var adopter *rig.Node
	for _, name := range []string{"THIRD", "FOURTH"} {
		if adopter != nil {
			lose(adopter)
		}
		adopter = start(name, routes)
		rig.Await(t, "an adoption", func() bool {
			return slices.ContainsFunc(adopter.Display().Xmitqs, func(x display.Xmitq) bool { return x.Depth == 100 && x.ChannelState == channel.Stopped })
		})
		rig.Await(t, "the local message", func() bool { return adopter.Depth("OTHER") == 1 })
	}
	if name := "X1@" + id; adopter.Display().Store.ID != id {
		contains(t, adopter.Run("browse", name)+adopter.Run("disp", name), "m0", name)
	}
	adopter.Run("start", "X1")
	rig.Await(t, "the other stores to be deleted", func() bool { return len(storesOf(adopter)) == 1 })
	same(t, "delivered", delivered(t, adopter, targets...), [][]string{numbered("m", 100)})
	same(t, "local messages, and markers at the target", []any{takeAll(t, adopter, "OTHER"), targets[0].Depth("SYNC")}, []any{[]string{"local"}, 1})
	same(t, "markers at home", home.Depth("SYNC") == 0, adopter.Display().Store.ID != id)
	same(t, "a password was shown", strings.Contains(adopter.Output()+adopter.Run("disp", "--json"), postgres.Password), false)
}

func TestAStandbyOnAnotherHost(t *testing.T) {
	slow(t)
	t.Parallel()
	db := startDatabase(t)
	targets, addresses := rig.Targets(t, binary, 1)
	active := pooled(node(t, "GW", rig.Routes{Addresses: addresses}), db).Start()
	standby := pooled(node(t, "GW", rig.Routes{Addresses: addresses}), db)
	standby.Flags = append(standby.Flags, "--standby")
	standby.Launch().AwaitOutput(t, "waiting for a store")
	active.Run("stop", "X1")
	connect(t, active).put1("RQ", "before")
	active.Signal(syscall.SIGSTOP)
	standby.AwaitOutput(t, "the gateway is ready")
	connect(t, standby).put1("RQ", "after")
	active.Signal(syscall.SIGCONT)
	same(t, "the old one's status", active.Wait(t), 1)
	contains(t, active.Output(), "lease is lost")
	standby.Run("start", "X1")
	same(t, "delivered", delivered(t, standby, targets...), [][]string{{"before", "after"}})
}

func TestMovemsgsIntoADatabaseAndBack(t *testing.T) {
	t.Parallel()
	db, target := startDatabase(t), node(t, "T1", rig.TargetRoutes)
	url, routes := db.URL(), rig.Routes{Addresses: []string{target.Address}}
	local, inPool, back := node(t, "GW", routes).Start(), pooled(node(t, "GW", routes), db).Start(), node(t, "GW", routes).Start()
	connect(t, local).put1("RQ", "a", "b")
	local.Stop()
	contains(t, inPool.Run("movemsgs", "--from", local.DataDir), "2 messages")
	contains(t, fails(t, back, "movemsgs", "--from", url), "is in use")
	inPool.Stop()
	contains(t, back.Run("verify", "--store", url), "2 whole")
	contains(t, back.Run("movemsgs", "--from", url), "2 messages")
	back.Run("stores", "--store", url, "--delete")
	same(t, "delivered", delivered(t, back, target.Start()), [][]string{{"a", "b"}})
	same(t, "stores left, and whether a password was shown", []any{len(storesOf(inPool)), strings.Contains(back.Output(), postgres.Password)}, []any{0, false})
}

func TestAnyGatewayOfAPoolDecidesABranch(t *testing.T) {
	t.Parallel()
	db := startDatabase(t)
	targets, addresses := rig.Targets(t, binary, 1)
	maker, other := pooled(node(t, "A", rig.Routes{Addresses: addresses}), db).Start(), pooled(node(t, "B", rig.Routes{Addresses: addresses}), db).Start()
	xa := func(a app, call wire.Type, flags int32, name string, want mq.XACode) {
		t.Helper()
		code, err := a.XA(call, flags, wire.XID{Format: 1, Global: name})
		same(t, call.String()+" of "+name, []any{code, err}, []any{want, nil})
	}
	a, b := connect(t, maker), connect(t, other)
	for _, name := range []string{"by hand", "yes", "no", "late"} {
		xa(a, wire.TypeXAStart, 0, name, mq.XAOK)
		a.output("RQ").putWith(mq.PutSyncpoint, name)
		xa(a, wire.TypeXAEnd, mq.XASuccess, name, mq.XAOK)
		xa(a, wire.TypeXAPrepare, 0, name, mq.XAOK)
	}
	maker.Run("resolve", maker.Display().Branches[0].ID, "--backout")
	xa(b, wire.TypeXACommit, 0, "by hand", mq.XAHeuristicRollback)
	xa(b, wire.TypeXAForget, 0, "by hand", mq.XAOK)
	xa(b, wire.TypeXACommit, 0, "unknown", mq.XANoBranch)
	xa(b, wire.TypeXACommit, 0, "yes", mq.XAOK)
	xa(b, wire.TypeXARollback, 0, "no", mq.XAOK)
	rig.Await(t, "the owner to apply those", func() bool { return len(maker.Display().Branches) == 1 })
	maker.Stop()
	contains(t, fails(t, other, "movemsgs", "--from", maker.Flags[1], "--store-id", storesOf(other)[1].ID), "prepared XA branches")
	xa(b, wire.TypeXACommit, 0, "late", mq.XAOK)
	xa(b, wire.TypeXARollback, 0, "late", mq.XAOutOfOrder)
	maker.Start()
	rig.Await(t, "the table to empty", func() bool { return db.Ask("SELECT count(*) FROM zmqdr_branches") == "0" })
	same(t, "delivered", delivered(t, maker, targets...), [][]string{{"yes", "late"}})
}

func TestIBMGlobalTransactionsOutliveTheirGateway(t *testing.T) {
	needsJava(t)
	db, b := startDatabase(t), newBookings(t, "Narayana", binary)
	eager(pooled(b.gateway, db)).Start()
	// Its successor starts while the lease still holds, and so has a store of its own.
	replace := func() { lose(b.gateway); b.gateway.Start() }
	b.settled = func() {
		rig.Await(t, "the other stores to be deleted", func() bool { return len(storesOf(b.gateway)) == 1 })
	}
	faults := []func(){b.at(wire.TypeXACommit, replace)}
	for range *transactions / 1000 {
		faults = append(faults, replace, b.at(wire.TypeXAPrepare.Reply(), replace), b.at(wire.TypeXACommit, replace), b.at(wire.TypeXACommit, b.killApplication))
	}
	lost, extra := b.run(*transactions, faults...)
	same(t, "lost and extra", []int{lost, extra}, []int{0, 0})
}

func TestSIGTERMDrainsFirstIfAsked(t *testing.T) {
	t.Parallel()
	target := node(t, "T1", rig.TargetRoutes)
	gateway := node(t, "GW", rig.Routes{Addresses: []string{target.Address}})
	gateway.Flags = []string{"--drain", "1m"}
	connect(t, gateway.Start()).put1("RQ", "last")
	gateway.Signal(syscall.SIGTERM)
	gateway.AwaitOutput(t, "command=quiesce")
	target.Start()
	same(t, "its status, and what arrived", []any{gateway.Wait(t), takeAll(t, target, "EVENTS")}, []any{0, []string{"last"}})
}

func TestDemoOfALostGateway(t *testing.T) {
	slow(t)
	t.Parallel()
	db := startDatabase(t)
	contains(t, node(t, "UNUSED", "{}").Run("demo", "--store", db.URL()), "has adopted", "300 put, 300 arrived, 0 lost, 0 duplicated")
	same(t, "stores left", db.Ask("SELECT count(*) FROM zmqdr_stores"), "0")
}

func TestStoresTakeTurnsToBeAdopted(t *testing.T) {
	t.Parallel()
	db, routes := startDatabase(t), rig.Routes{Addresses: []string{rig.FreeAddress()}, Rest: withLocalQueue}
	var nodes []*rig.Node
	for range 5 {
		nodes = append(nodes, pooled(node(t, "GW", routes), db).Start())
	}
	host := eager(pooled(node(t, "HOST", routes), db)).Start()
	for _, n := range nodes[:4] {
		connect(t, n).put1("RQ", "its target is down")
		n.Stop()
	}
	rig.Await(t, "four adoptions", func() bool { return len(host.Display().Store.Adopted) == 4 })
	connect(t, nodes[4]).put1("OTHER", "local")
	nodes[4].Stop()
	rig.Await(t, "the fifth's message", func() bool { return host.Depth("OTHER") == 1 })
}

func TestAnUnfinishedMovemsgsOutlivesItsGateway(t *testing.T) {
	t.Parallel()
	db, xid := startDatabase(t), wire.XID{Format: 1, Global: "x"}
	local := node(t, "GW", withLocalQueue).Start()
	a := connect(t, local)
	a.put1("OTHER", slices.Repeat([]string{noise(300_000)}, 20)...)
	_, _ = a.XA(wire.TypeXAStart, 0, xid)
	a.output("OTHER").putWith(mq.PutSyncpoint, "prepared")
	_, _ = a.XA(wire.TypeXAEnd, mq.XASuccess, xid)
	_, _ = a.XA(wire.TypeXAPrepare, 0, xid)
	local.Stop()
	taker, other := pooled(node(t, "A", withLocalQueue), db), eager(pooled(node(t, "B", withLocalQueue), db)).Start()
	taker.Flags = append(taker.Flags, "--store-limit", "2MiB")
	contains(t, fails(t, taker.Start(), "movemsgs", "--from", local.DataDir), "--store-limit")
	taker.Stop()
	rig.Await(t, "an adoption", func() bool { return len(other.Display().Store.Adopted) == 1 })
	b := connect(t, other)
	early, _ := b.XA(wire.TypeXACommit, 0, xid)
	other.Run("movemsgs", "--from", local.DataDir)
	rig.Await(t, "the commit", func() bool { code, _ := b.XA(wire.TypeXACommit, 0, xid); return code == mq.XAOK })
	rig.Await(t, "its store to be deleted", func() bool { return len(storesOf(other)) == 1 })
	same(t, "the early answer, and the depth", []any{early, other.Depth("OTHER")}, []any{mq.XAUnavailable, 21})
}

func TestASalvagesStopSurvivesMovemsgs(t *testing.T) {
	t.Parallel()
	db, dir, routes := startDatabase(t), t.TempDir(), rig.Routes{Addresses: []string{rig.FreeAddress()}}
	old := pooled(node(t, "GW", routes), db).Start()
	connect(t, old).put1("RQ", "a")
	name := "X1@" + old.Display().Store.ID
	old.Kill()
	db.Do("UPDATE zmqdr_stores SET expires = now()", "UPDATE zmqdr_fences SET writes = zmqdr_appended(store) + 1 WHERE stream = 'journal'") // a group is missing
	contains(t, old.Run("salvage", dir, "--store", old.Flags[1]), "are stopped")
	old.Start().Run("movemsgs", "--from", dir)
	same(t, "its channel", old.Xmitq(name).ChannelState, channel.Stopped)
}

func TestOnlyTheFenceStopsAnOldOwner(t *testing.T) {
	t.Parallel()
	for _, fenced := range []bool{true, false} {
		db, routes := startDatabase(t), rig.Routes{Addresses: []string{rig.FreeAddress()}}
		old, next := pooled(node(t, "OLD", routes), db), pooled(node(t, "NEXT", routes), db)
		// With so long a lease, nothing else can tell the old owner in time.
		old.Flags = append(old.Flags, "--lease", "1h")
		a := connect(t, old.Start())
		rig.Await(t, "a first renewal", func() bool { return old.Display().Store.Database.LatencySeconds > 0 })
		if !fenced { // the planted bug, which shows that this test can fail
			db.Do(`CREATE OR REPLACE FUNCTION zmqdr_fence(of_store text, of_stream text, held bigint, number bigint, others bigint)
				RETURNS void LANGUAGE sql AS 'UPDATE zmqdr_fences SET writes = number WHERE store = of_store AND stream = of_stream'`)
		}
		db.Do("UPDATE zmqdr_stores SET expires = now()")
		next.Start()
		acknowledged := tryPut1(a.Conn, "RQ", 0, "after the claim") == nil
		same(t, "a message was acknowledged that the store's owner does not have", acknowledged && next.Xmitq("X1").Depth == 0, !fenced)
	}
}
