package test

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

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
	waitsFor("has not answered") // though it has answered the last question
	shows(display.Silent, 0)
	contains(t, asker.Run("disp"), "Store "+id+" does not answer")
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
