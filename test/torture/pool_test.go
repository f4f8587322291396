package torture

import (
	"fmt"
	"os"
	"syscall"

	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/rig/postgres"
)

// database holds a pool's stores. It has a synchronous standby only in a draw with failovers.
type database struct {
	primary, standby *postgres.Server
	links            map[*rig.Node][]*postgres.Link
}

func (r *run) formPool() {
	db := &database{links: map[*rig.Node][]*postgres.Link{}}
	var servers []*postgres.Server
	if r.has("failover") {
		postgres.Need(r.t)
		db.primary = postgres.Start(r.t, rig.FreeAddress())
		db.standby = db.primary.Standby(rig.FreeAddress())
		servers = append(servers, db.primary, db.standby)
		for _, server := range servers { // each later standby copies the setting
			server.Set("synchronous_standby_names", "ANY 1 (*)")
		}
	} else {
		db.primary = postgres.Shared(r.t, rig.FreeAddress())
		servers = append(servers, db.primary)
	}
	r.database = db
	r.gateways = append(r.gateways, rig.NewNode(r.t, r.gateways[0].Binary, "GW2", ""))
	for _, g := range r.gateways {
		var addresses []string
		for _, server := range servers {
			link := postgres.NewLink(r.t, server.Address)
			db.links[g] = append(db.links[g], link)
			addresses = append(addresses, link.Address)
		}
		g.Flags = []string{"--store", db.primary.URL(addresses...), "--store-pool", "POOL", "--lease", "1s", "--adopt-after", "100ms"}
	}
}

// hasOnlyServedStores reports whether every other store has been adopted, drained and deleted.
func (db *database) hasOnlyServedStores(gateways int) bool {
	return db.primary.Ask(fmt.Sprintf("SELECT count(*) = %d AND bool_and(expires > now() AND NOT adopted) FROM zmqdr_stores", gateways)) == "true"
}

// awaitLoss waits until a gateway no longer owns the store that it serves.
func (r *run) awaitLoss(g *rig.Node) {
	gone := fmt.Sprintf("NOT EXISTS (SELECT FROM zmqdr_stores WHERE NOT adopted AND owner LIKE '%%process %d')", g.Cmd.Process.Pid)
	r.await("another to take its store", func() bool { return r.database.primary.Ask(gone) == "true" })
}

// awaitExit waits for a gateway to notice that it has lost its store, and to be started again.
func (r *run) awaitExit(g *rig.Node, old *rig.Process) {
	r.await("an old owner to exit", func() bool { return g.Process != old })
}

func (r *run) loseHost() {
	g := r.anyGateway()
	g.Kill()
	rig.Must(r.t, os.RemoveAll(g.DataDir))
	g.Launch()
}

func (r *run) freezePastTheLease() {
	g := r.anyGateway()
	old := g.Process
	old.Signal(syscall.SIGSTOP)
	r.awaitLoss(g)
	old.Signal(syscall.SIGCONT)
	r.awaitExit(g, old)
}

func (r *run) cutOffFromDatabase() {
	g := r.anyGateway()
	for _, link := range r.database.links[g] {
		link.Cut()
		defer link.Heal()
	}
	if r.random.IntN(3) == 0 {
		r.awaitLoss(g)
	}
}

func (r *run) loseDatabaseAnswer() {
	for _, link := range r.database.links[r.anyGateway()] {
		link.LoseAnAnswer()
	}
}

func (r *run) failOver() {
	db := r.database
	db.primary.Remove()
	db.standby.Promote()
	db.primary, db.standby = db.standby, db.standby.Standby(db.primary.Address)
}
