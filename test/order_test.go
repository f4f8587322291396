package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/rig/postgres"
)

// keyedPool is two members that would not adopt for an hour, and their one target, which is not started.
type keyedPool struct {
	db           *postgres.Server
	a, b, target *rig.Node
}

func startKeyedPool(t *testing.T, lease string) keyedPool {
	p := keyedPool{db: startDatabase(t), target: node(t, "T1", rig.TargetRoutes)}
	member := func(name string) *rig.Node {
		n := pooled(node(t, name, rig.Routes{Addresses: []string{p.target.Address}, Queue: `bind: key, key: "body[0:2]"`}), p.db)
		n.Flags = append(n.Flags, "--lease", lease, "--adopt-after", "1h")
		return n.Start()
	}
	p.a, p.b = member("A"), member("B")
	return p
}

func fiftyKeys(suffix string) (bodies []string) {
	for key := range 50 {
		bodies = append(bodies, fmt.Sprintf("%02d%s", key, suffix))
	}
	return bodies
}

// arrivals waits for so many, and sorts them by key alone.
func (p keyedPool) arrivals(t *testing.T, count int) []string {
	rig.Await(t, "every message", func() bool { return p.target.Depth("EVENTS") == count })
	bodies := takeAll(t, p.target, "EVENTS")
	slices.SortStableFunc(bodies, func(a, b string) int { return strings.Compare(a[:2], b[:2]) })
	return bodies
}

func TestKeysStayInOrderWhenApplicationsMoveToAPeer(t *testing.T) {
	t.Parallel()
	for how, leave := range map[string]func(*rig.Node){"lost": lose, "scaled down": func(n *rig.Node) { n.Stop() }} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			p := startKeyedPool(t, "1s")
			connect(t, p.a).put1("RQ", fiftyKeys("a")...)
			leave(p.a)
			p.target.Start()
			p.b.AwaitRunning()
			connect(t, p.b).put1("RQ", fiftyKeys("b")...)
			same(t, "by key", p.arrivals(t, 100), slices.Sorted(slices.Values(append(fiftyKeys("a"), fiftyKeys("b")...))))
		})
	}
}

func TestBranchesThatAPeerCommitsKeepTheirOrder(t *testing.T) {
	t.Parallel()
	p := startKeyedPool(t, "1s")
	p.target.Start()
	xa := func(a app, call wire.Type, flags int32, name string) {
		code, err := a.XA(call, flags, wire.XID{Format: 1, Global: name})
		same(t, call.String()+" of "+name, []any{code, err}, []any{mq.XAOK, nil})
	}
	a, b, bodies := connect(t, p.a), connect(t, p.b), numbered("key ", 20)
	for _, body := range slices.Backward(bodies) {
		xa(a, wire.TypeXAStart, 0, body)
		a.output("RQ").putWith(mq.PutSyncpoint, body)
		xa(a, wire.TypeXAEnd, mq.XASuccess, body)
		xa(a, wire.TypeXAPrepare, 0, body)
	}
	p.awaitCompleteReports(t)
	lose(p.a)
	for _, body := range bodies {
		xa(b, wire.TypeXACommit, 0, body)
	}
	b.put1("RQ", "key last")
	same(t, "in the order of their commits", p.arrivals(t, 21), append(bodies, "key last"))
}

func (p keyedPool) awaitCompleteReports(t *testing.T) {
	rig.Await(t, "both stores to be quiet", func() bool {
		return p.db.Ask("SELECT count(*) FROM zmqdr_reports WHERE appended = zmqdr_appended(store)") == "2"
	})
}

func TestADeadMemberHoldsUpOnlyTheSlotsThatItHas(t *testing.T) {
	t.Parallel()
	p := startKeyedPool(t, "1h")
	id := p.a.Display().Store.ID
	connect(t, p.a).put1("RQ", "00 is stranded")
	p.awaitCompleteReports(t)
	lose(p.a)
	p.target.Start()
	b := connect(t, p.b)
	b.put1("RQ", "00 is held", "01 is free")
	same(t, "delivered", p.arrivals(t, 1), []string{"01 is free"})
	contains(t, p.b.Run("disp"), "they wait for earlier messages in store "+id)
	contains(t, p.b.Run("lift", "RQ@"+p.b.Display().Store.ID), "1 held message let go")
	connect(t, p.b).put1("RQ", "00 is not held again")
	same(t, "once it is lifted", p.arrivals(t, 2), []string{"00 is held", "00 is not held again"})
}
