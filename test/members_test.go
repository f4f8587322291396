package test

import (
	"encoding/json"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/xmitq"
)

// brief shortens a pooled node's lease, and leaves it slow to adopt.
func brief(n *rig.Node) *rig.Node {
	n.Flags = append(n.Flags, "--lease", "1s")
	return n
}

func TestAGatewayTakesBackItsStore(t *testing.T) {
	t.Parallel()
	db, routes := startDatabase(t), rig.Routes{Addresses: []string{rig.FreeAddress()}}
	member := func(name string) *rig.Node { return brief(pooled(node(t, name, routes), db)) }
	idOf := func(n *rig.Node) string { return n.Display().Store.ID }
	a, b := member("A").Start(), member("B").Start()
	ids := []string{idOf(a), idOf(b)}
	connect(t, a).put1("RQ", "waits")
	a.Kill()
	same(t, "after a kill", idOf(a.Start()), ids[0])
	a.Stop()
	b.Stop()
	same(t, "after both have stopped", []string{idOf(a.Start()), idOf(eager(b).Start())}, ids)
	a.Stop()
	rig.Await(t, "an adoption", func() bool { return len(b.Display().Store.Adopted) == 1 })
	same(t, "after an adoption", []any{idOf(a.Start()), a.Xmitq("X1").Depth}, []any{ids[0], 1})

	copied := member("COPY")
	last, err := os.ReadFile(filepath.Join(a.DataDir, "last-store.json"))
	rig.Must(t, err)
	rig.Must(t, os.MkdirAll(copied.DataDir, 0o700))
	rig.Must(t, os.WriteFile(filepath.Join(copied.DataDir, "last-store.json"), last, 0o600))
	same(t, "a copy took a peer's store", slices.Contains(ids, idOf(copied.Start())), false)
}

func TestAPoolWithAKeyAdmitsNoMemberWithoutIt(t *testing.T) {
	t.Parallel()
	db, key := startDatabase(t), xmitq.NewKey()
	member := func(keys string) *rig.Node {
		n := pooled(node(t, "GW", "{}"), db)
		if keys != "" {
			n.Flags = append(n.Flags, "--key-file", n.Routes+".keys")
			rig.Must(t, os.WriteFile(n.Routes+".keys", []byte(keys), 0o600))
		}
		return n
	}
	first := member(key).Start()
	for _, keys := range []string{"", xmitq.NewKey()} {
		refused := member(keys).Launch()
		refused.AwaitOutput(t, "cannot join the pool: it is encrypted with key "+first.Display().Store.Encryption.Key)
		same(t, "its status", refused.Wait(t), 1)
	}
	member(xmitq.NewKey() + "\n" + key).Start()
	same(t, "stores", len(storesOf(first)), 2)
}

func TestAnAdopterDeliversOnlyToTheTargetThatWasMeant(t *testing.T) {
	t.Parallel()
	for _, noMarkers := range []bool{false, true} {
		db := startDatabase(t)
		targets, addresses := rig.Targets(t, binary, 2)
		namesake := node(t, "T1", rig.TargetRoutes).Start()
		routes := func(addresses ...string) rig.Routes {
			return rig.Routes{Addresses: addresses, NoSyncQueue: noMarkers, Queue: "bind: put"}
		}
		owner := pooled(node(t, "OWNER", routes(addresses[0], addresses[1], addresses[1])), db).Start().AwaitRunning()
		for _, name := range []string{"X1", "X2", "X3"} {
			owner.Run("stop", name)
		}
		id := owner.Display().Store.ID
		connect(t, owner).put1("RQ", "a", "b", "c")
		owner.Stop()

		// Its file sends X1 elsewhere, and lacks X3.
		adopter := eager(pooled(node(t, "ADOPTER", routes(namesake.Address, addresses[1])), db)).Start()
		rig.Await(t, "an adoption", func() bool { return len(adopter.Display().Store.Adopted) == 1 })
		adopter.Run("start", "X1")
		adopter.Run("start", "X2")
		rig.Await(t, "the rest to be left", func() bool { d := adopter.Display().Store; return len(d.Adopted) == 0 && d.Left[id] != "" })
		contains(t, adopter.Display().Store.Left[id], "on X1, stored for mq ["+addresses[0], "on X3, which the routing file does not define")
		same(t, "depths at the namesake and at T2", []int{namesake.Depth("EVENTS"), targets[1].Depth("EVENTS")}, []int{0, 1})

		// A marker shows that another definition reaches the same target.
		mended := routes(addresses...)
		if !noMarkers {
			mended.Channel = "qmgr: T1"
			mended.Addresses = addresses[:1]
		}
		adopter.Reload(mended.String())
		rig.Await(t, "X1's message", func() bool { return targets[0].Depth("EVENTS") == 1 })
	}
}

func TestAnAdopterWithAStaleFileIsNotMisledByAnOldMarker(t *testing.T) {
	t.Parallel()
	db := startDatabase(t)
	first, second := node(t, "T1", rig.TargetRoutes).Start(), node(t, "T1", rig.TargetRoutes).Start()
	stale := rig.Routes{Addresses: []string{first.Address}}
	owner := pooled(node(t, "OWNER", stale), db).Start().AwaitRunning()
	owner.Reload(rig.Routes{Addresses: []string{second.Address}}.String())
	connect(t, owner).put1("RQ", "delivered")
	owner.AwaitDrained()
	owner.Run("stop", "X1")
	connect(t, owner).put1("RQ", "waits")
	id := owner.Display().Store.ID
	owner.Stop()
	adopter := eager(pooled(node(t, "ADOPTER", stale), db)).Start()
	rig.Await(t, "an adoption", func() bool { return len(adopter.Display().Store.Adopted) == 1 })
	adopter.Run("start", "X1")
	rig.Await(t, "it to be left or sent", func() bool { return adopter.Display().Store.Left[id] != "" || first.Depth("EVENTS") > 0 })
	same(t, "at the old target", first.Depth("EVENTS"), 0)
}

func TestSuspendAndDispCoverThePool(t *testing.T) {
	slow(t)
	t.Parallel()
	db := startDatabase(t)
	_, addresses := rig.Targets(t, binary, 1)
	member := func(name string) *rig.Node {
		return brief(pooled(node(t, name, rig.Routes{Addresses: addresses}), db)).Start()
	}
	asker, peer := member("ASKER"), member("PEER")
	id := peer.Display().Store.ID
	waitsFor := func(what string) {
		t.Helper()
		contains(t, fails(t, asker, "suspend", "X1", "--wait", "--timeout", "1500ms"), id, what)
	}
	shows := func(state display.MemberState, depth int) {
		t.Helper()
		rig.Await(t, "the peer to be "+string(state), func() bool {
			return slices.ContainsFunc(asker.Display().Pool, func(m display.Member) bool {
				return m.Store == id && m.State == state && m.Depths["X1"] == depth && m.Digest != ""
			})
		})
	}
	asker.Run("suspend", "X1", "--wait")
	peer.Signal(syscall.SIGSTOP)
	shows(display.Silent, 0)
	waitsFor("it is silent") // though it has answered before
	contains(t, asker.Run("disp"), "Store "+id+" does not answer")
	_, metrics := asker.Fetch("/metrics")
	contains(t, metrics, `zmqdr_pool_silent_stores{pool="POOL",qmgr="ASKER"} 1`)
	peer.Signal(syscall.SIGCONT)

	peer.Run("stop", "X1")
	connect(t, peer).output("RQ").putWith(0, "a", "b")
	shows(display.Served, 2)
	waitsFor("2 messages and 1 bound handle")
	contains(t, asker.Run("disp"), "PEER on", "holds X1 2")
	peer.Stop()
	shows(display.Closed, 2)
	waitsFor("X1 holds 2 messages")
	asker.Stop()
	eager(asker).Start()
	shows(display.Draining, 2)
	waitsFor("2 messages and 0 bound handles")
	asker.Run("start", "X1")
	contains(t, asker.Run("suspend", "X1", "--wait"), "empty and unbound")
}

// resultOf runs a command with --json, and checks its exit status.
func resultOf[T any](n *rig.Node, status int, args ...string) (result T) {
	n.T.Helper()
	stdout, stderr, got := n.Try("", append(args, "--json")...)
	if got != status || json.Unmarshal([]byte(stdout), &result) != nil {
		n.T.Fatalf("%v: status %d, and %s%s", args, got, stdout, stderr)
	}
	return result
}

func TestCommandsCoverThePool(t *testing.T) {
	t.Parallel()
	db, routes := startDatabase(t), rig.Routes{Addresses: []string{rig.FreeAddress(), rig.FreeAddress()}}
	keys, audit := filepath.Join(t.TempDir(), "keys"), filepath.Join(t.TempDir(), "audit")
	rig.Must(t, os.WriteFile(keys, []byte(xmitq.NewKey()), 0o600))
	member := func(name string, flags ...string) *rig.Node {
		n := pooled(node(t, name, routes), db)
		n.Flags = slices.Concat(n.Flags, flags, []string{"--key-file", keys})
		return n.Start()
	}
	asker, peer, gone := member("ASKER"), member("PEER", "--audit-log", audit, "--adopt-after", "100ms", "--lease", "6s"), member("GONE")
	askerID, peerID, goneID := asker.Display().Store.ID, peer.Display().Store.ID, gone.Display().Store.ID
	db.Do("ALTER TABLE zmqdr_commands ADD CHECK (position('preview' IN answer) = 0 AND position('msg_id' IN request) = 0)")
	asker.Run("suspend", "X2", "--wait")
	connect(t, gone).put1("RQ", "g1", "g2")
	connect(t, peer).output("RQ").putWith(0, "p1", "p2")
	connect(t, asker).put1("RQ", "a1")
	gone.Stop()
	rig.Await(t, "an adoption", func() bool { return len(peer.Display().Store.Adopted) == 1 })

	listing := resultOf[display.Listing](asker, 0, "browse", "X1", "--limit", "4")
	var shown []string
	for _, m := range listing.Messages {
		shown = append(shown, m.Preview+" "+m.Store)
	}
	same(t, "the depth, and the messages", []any{listing.Depth, shown}, []any{5, []string{"g1 " + goneID, "g2 " + goneID, "p1 " + peerID, "p2 " + peerID}})
	contains(t, asker.Run("browse", "X1@"+goneID), "2 of 2 shown", "in store "+goneID)
	contains(t, fails(t, asker, "browse", "x1"), "zmqdr: there is no", "write X1")
	contains(t, asker.Run("rebind", "X1"), "1 handle told to choose again, in 3 of 3 stores")
	contains(t, asker.Run("reset", "RQ"), "1 queue reset")
	same(t, "the peer's use count", peer.Display().Queues[0].Routes[0].UseCount, int64(0))

	contains(t, asker.Run("deadletter", "X1", "--msg-id", listing.Messages[2].MsgID), "1 message dead-lettered")
	contains(t, asker.Run("retry", mq.DeadLetterQueue), "1 message queued again")
	contains(t, asker.Run("purge", "X1", "--msg-id", listing.Messages[0].MsgID), "1 message deleted")
	swung := resultOf[command.Outcome](asker, 0, "swing", "X1")
	same(t, "swung", []any{swung.Count, swung.Moved[0].Messages, len(swung.Stores)}, []any{4, 4, 3})
	same(t, "depths on X2", []int{asker.Xmitq("X2").Depth, peer.Xmitq("X2").Depth, peer.Xmitq("X2@" + goneID).Depth}, []int{1, 2, 1})

	log, err := os.ReadFile(audit)
	rig.Must(t, err)
	me, err := user.Current()
	rig.Must(t, err)
	for _, id := range []string{peerID, goneID} {
		line := regexp.MustCompile(`"event":"command","by":"` + me.Username + `.*through store ` + askerID + `.*"swing".*"store":"` + id + `","result":"done"`)
		same(t, "audited swings of store "+id, len(line.FindAll(log, -1)), 1)
	}
	_, metrics := asker.Fetch("/metrics")
	contains(t, metrics, `zmqdr_pool_members_differ{pool="POOL",qmgr="ASKER"} 1`) // in their leases

	peer.Stop()
	partial := resultOf[display.Listing](asker, 1, "browse", "X2")
	same(t, "messages and stores, with two that have no owner", []int{len(partial.Messages), len(partial.Stores)}, []int{1, 3})
	contains(t, fails(t, asker, "swing", "X2"), "in 1 of 3 stores", "store "+peerID+": it has no owner, and X2 holds 2 messages")
	asker.Run("reset", "--all")
}

func TestAFrozenMemberIsNamedAndDoesNothingLate(t *testing.T) {
	slow(t)
	t.Parallel()
	db, routes := startDatabase(t), rig.Routes{Addresses: []string{rig.FreeAddress()}}
	asker, peer := pooled(node(t, "ASKER", routes), db).Start(), pooled(node(t, "PEER", routes), db).Start()
	id := peer.Display().Store.ID
	connect(t, peer).put1("RQ", "kept")
	peer.Signal(syscall.SIGSTOP)
	contains(t, fails(t, asker, "purge", "X1", "--remote-queue", "*"), "store "+id, "will not carry the command out")
	peer.Signal(syscall.SIGCONT)
	rig.Await(t, "the peer to answer", func() bool { _, _, status := asker.Try("", "browse", "X1"); return status == 0 })
	same(t, "its depth", peer.Xmitq("X1").Depth, 1)
}

func TestSuspendWaitsForWhatATakeoverMoves(t *testing.T) {
	t.Parallel()
	db, target := startDatabase(t), node(t, "T1", rig.TargetRoutes)
	member := func(name string) *rig.Node {
		return pooled(node(t, name, rig.Routes{Addresses: []string{target.Address}}), db).Start()
	}
	asker, taker, gone := member("ASKER"), member("TAKER"), member("GONE")
	id := gone.Display().Store.ID
	connect(t, gone).put1("RQ", "a", "b")
	gone.Stop()
	wait := rig.Start(t, "suspend", asker.Command("suspend", "X1", "--wait"))
	wait.AwaitOutput(t, "it has no owner") // by when the taker has said that it holds nothing
	taker.Run("movemsgs", "--from", db.URL(), "--store-id", id)
	wait.AwaitOutput(t, "X1@"+id)
	target.Start()
	same(t, "its status, and what had arrived", []int{wait.Wait(t), target.Depth("EVENTS")}, []int{0, 2})
}
