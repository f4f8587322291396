package test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/zmqdr/zmqdr/internal/rig"
	"github.com/zmqdr/zmqdr/internal/rig/postgres"
)

var poolFaults = flag.Int("pool-faults", 12, "the least that the pool's torture run applies")

// poolTorture is the torture test with three gateways, whose stores are on a primary with a synchronous standby.
type poolTorture struct {
	*torture
	gateways         []*rig.Node
	links            [][]*postgres.Link // by gateway
	primary, standby *postgres.Server
	counts           map[string]int
}

func newPoolTorture(t *testing.T, gatewayBinary string) *poolTorture {
	r := &poolTorture{torture: newTorture(t, gatewayBinary, ""), primary: startDatabase(t), counts: map[string]int{}}
	r.standby = r.primary.Standby(rig.FreeAddress())
	for _, server := range []*postgres.Server{r.primary, r.standby} { // each later standby copies the setting
		server.Set("synchronous_standby_names", "ANY 1 (*)")
	}
	for i := range 3 {
		links := []*postgres.Link{postgres.NewLink(t, r.primary.Address), postgres.NewLink(t, r.standby.Address)}
		n := rig.NewNode(t, gatewayBinary, fmt.Sprint("GW", i), r.tortureRoutes(0))
		r.gateways, r.links = append(r.gateways, eager(pooled(n, links[0].Address, links[1].Address)).Start()), append(r.links, links)
	}
	r.gateway = r.gateways[0]
	return r
}

// await does meanwhile what systemd or Kubernetes would: it starts again a gateway that has ended.
func (r *poolTorture) await(what string, done func() bool) {
	rig.Await(r.t, what, func() bool {
		for _, g := range r.gateways {
			if g.Ended() {
				r.counts["restarts"]++
				g.Launch()
			}
		}
		return done()
	})
}

// fault picks a gateway for a fault, once all three are ready.
func (r *poolTorture) fault(name string, strike func(victim int)) func() {
	return func() {
		r.await("every gateway to be ready", func() bool {
			return !slices.ContainsFunc(r.gateways, func(g *rig.Node) bool { return !strings.Contains(g.Output(), "the gateway is ready") })
		})
		r.counts[name]++
		strike(r.random.IntN(len(r.gateways)))
		before := r.committed.Load()
		r.await("producers to make progress", func() bool { return r.committed.Load() > before+100 })
	}
}

// awaitLoss waits until a gateway no longer owns the store that it serves.
func (r *poolTorture) awaitLoss(victim int) {
	owner := fmt.Sprintf("NOT EXISTS (SELECT FROM zmqdr_stores WHERE NOT adopted AND owner LIKE '%%process %d')", r.gateways[victim].Cmd.Process.Pid)
	r.await("another to take its store", func() bool { return r.primary.Ask(owner) == "true" })
}

func (r *poolTorture) loseHost(victim int) { lose(r.gateways[victim]) }

func (r *poolTorture) freezePastTheLease(victim int) {
	r.gateways[victim].Signal(syscall.SIGSTOP)
	r.awaitLoss(victim)
	r.gateways[victim].Signal(syscall.SIGCONT)
}

func (r *poolTorture) cutOff(victim int) {
	for _, link := range r.links[victim] {
		link.Cut()
		defer link.Heal()
	}
	if r.random.IntN(3) == 0 {
		r.awaitLoss(victim)
	}
}

func (r *poolTorture) loseAnAnswer(victim int) {
	for _, link := range r.links[victim] {
		link.LoseAnAnswer()
	}
}

func (r *poolTorture) failOver(int) {
	r.primary.Remove()
	r.standby.Promote()
	r.primary, r.standby = r.standby, r.standby.Standby(r.primary.Address)
}

func (r *poolTorture) finish(applied int) verdict {
	r.await("three empty stores", func() bool {
		return r.primary.Ask("SELECT count(*) = 3 AND bool_and(depths = '{}' AND expires > now() AND NOT adopted) FROM zmqdr_stores") == "true"
	})
	for _, g := range r.gateways {
		g.AwaitOutput(r.t, "the gateway is ready")
		g.AwaitDrained()
	}
	r.t.Log(r.counts)
	return r.count(applied)
}

func TestTortureOfAPool(t *testing.T) {
	r := newPoolTorture(t, binary)
	kill, freeze, cut := r.fault("hosts lost", r.loseHost), r.fault("frozen", r.freezePastTheLease), r.fault("cut off", r.cutOff)
	failOver, lostAnswer := r.fault("failovers", r.failOver), r.fault("answers lost", r.loseAnAnswer)
	killTarget := r.fault("targets killed", func(victim int) { r.targets[victim].Kill(); r.targets[victim].Start() })
	// Each kind strikes once, however short the run.
	certain := []func(){kill, freeze, cut, failOver}
	faults := slices.Concat(slices.Repeat([]func(){kill, kill, freeze, cut, cut, lostAnswer, killTarget}, 4), []func(){failOver})
	next := func() {
		if len(certain) == 0 {
			faults[r.random.IntN(len(faults))]()
			return
		}
		certain[0]()
		certain = certain[1:]
	}
	same(t, "clean", r.finish(r.underLoad(r.gateways, []func(){next}, *poolFaults, 0)).clean(), true)
}

func TestAPoolCatchesAMissingEpochCheck(t *testing.T) {
	t.Parallel()
	db, target := startDatabase(t), node(t, "T1", rig.TargetRoutes)
	// The check of each write's number goes too, since it also stops most of an old owner's writes.
	built := withBug(t, "xmitq/internal/postgres/schema.sql", " AND epoch = held AND writes IN (number - 1, number);", ";")
	for _, program := range []string{binary, built} {
		db.Exec("zmqdr", "DROP SCHEMA public CASCADE", "CREATE SCHEMA public AUTHORIZATION zmqdr")
		routes := rig.Routes{Addresses: []string{target.Address}}.String()
		old, next := pooled(rig.NewNode(t, program, "OLD", routes), db.Address), pooled(rig.NewNode(t, program, "NEXT", routes), db.Address)
		// With so long a lease, only the fence can tell the old owner in time.
		old.Flags = append(old.Flags, "--lease", "1h")
		a := connect(t, old.Start())
		rig.Await(t, "a first renewal", func() bool { return old.Display().Store.Database.LatencySeconds > 0 })
		db.Exec("zmqdr", "UPDATE zmqdr_stores SET expires = now()")
		next.Start()
		acknowledged := tryPut1(a.Conn, "RQ", 0, "after the claim") == nil
		same(t, "a message was acknowledged that the store's owner does not have", acknowledged && next.Xmitq("X1").Depth == 0, program == built)
		old.Kill()
		next.Kill()
	}
}
