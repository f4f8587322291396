package test

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/test/rig"
)

// told reads JmsLoad.steady's output: what the application heard of each message, and when it last heard.
func (p ibm) told() (outcomes map[string]string, times []time.Time) {
	outcomes = map[string]string{}
	for line := range strings.Lines(p.Output()) {
		var id, outcome string
		var milliseconds int64
		if _, err := fmt.Sscanf(line, "put %s %s %d\n", &id, &outcome, &milliseconds); err == nil {
			outcomes[id] = outcome
			if outcome == "ok" {
				times = append(times, time.UnixMilli(milliseconds))
			}
		}
	}
	return outcomes, times
}

func (p ibm) awaitMore() {
	p.t.Helper()
	before := strings.Count(p.Output(), " ok ")
	rig.Await(p.t, "more puts", func() bool { return strings.Count(p.Output(), " ok ") > before+300 })
}

// audit demands each acknowledged message once. One whose call was interrupted may have arrived or not.
func (p ibm) audit(target *rig.Node) {
	p.t.Helper()
	outcomes, _ := p.told()
	arrivals, others := map[string]int{}, map[string]int{}
	for _, id := range strings.Fields(target.Run("get", "EVENTS")) {
		arrivals[id]++
	}
	for id, outcome := range outcomes {
		switch n := arrivals[id]; outcome {
		case "ok":
			same(p.t, "arrivals of "+id, n, 1)
		case "reason2549":
			same(p.t, "an interrupted put arrives once at most", n <= 1, true)
		default:
			same(p.t, "arrivals of "+id+" after "+outcome, n, 0)
		}
		others[outcome]++
		delete(arrivals, id)
	}
	same(p.t, "unexpected", len(arrivals), 0)
	p.t.Logf("the application was told: %v", others)
}

func TestIBMRidesThroughRestartsAndFailover(t *testing.T) {
	needsJava(t)
	active, targets := gatewayTo(t, 1, &rig.Routes{})
	standby := *active
	standby.Address, standby.HTTP, standby.Flags = rig.FreeAddress(), rig.FreeAddress(), []string{"--standby"}
	p := launch(t, rig.Usual, "JmsLoad.steady", "address="+active.Address+","+standby.Address, "reconnect=true", "producers=4")
	p.awaitMore()
	active.Stop()
	active.Start()
	p.awaitMore()

	standby.Launch().AwaitOutput(t, "waiting for the active gateway")
	store := active.Display().Store.ID
	active.Kill()
	killed := time.Now()
	standby.AwaitOutput(t, "the gateway is ready")
	ready := time.Now()
	p.awaitMore()
	p.passes()
	same(t, "the standby's store", standby.Display().Store.ID, store)
	standby.AwaitDrained()
	p.audit(targets[0])
	_, times := p.told()
	resumed := times[slices.IndexFunc(times, ready.Before)]
	t.Logf("after the kill, the standby was ready in %s and puts resumed in %s", ready.Sub(killed), resumed.Sub(killed))
}

func TestIBMFleet(t *testing.T) {
	needsJava(t)
	targets, addresses := rig.Targets(t, binary, 1)
	fleet := startFleet(t, rig.Routes{Addresses: addresses})
	allConnected := func() bool { c := fleet.counts(); return c[0]+c[1]+c[2] == 6 }
	p := launch(t, rig.Usual, "JmsLoad.steady", writeCCDT(t, fleet...), "qmgr=*GATEWAYS", "reconnect=true", "producers=6")
	for producer := range 6 {
		p.AwaitOutput(t, fmt.Sprintf("put %d/0 ok", producer))
	}
	p.awaitMore()

	counts := fleet.counts()
	busiest := fleet[slices.Index(counts, slices.Max(counts))]
	busiest.Run("quiesce")
	status, _ := busiest.Fetch("/readyz")
	same(t, "readiness and what is left", []int{status, len(busiest.Display().Applications), busiest.Xmitq("X1").Depth}, []int{503, 0, 0})
	busiest.Run("quiesce", "--exit")
	same(t, "exit status", busiest.Wait(t), 0)
	busiest.Start()
	rig.Await(t, "six applications", allConnected)
	fleet.rebalance()
	fleet.awaitOnEach(t, 2)
	p.awaitMore()
	p.passes()
	for _, g := range fleet {
		g.AwaitDrained()
	}
	p.audit(targets[0])
}

func TestQuiesceFailsWhileAnythingIsLeft(t *testing.T) {
	t.Parallel()
	gateway, targets := gatewayTo(t, 1, &rig.Routes{})
	targets[0].Stop()
	a := connect(t, gateway)
	h := a.output("RQ")
	h.putWith(mq.PutSyncpoint, "begun")
	contains(t, fails(t, gateway, "quiesce", "--timeout", "10ms"), "X1 holds 1 message")
	h.putWith(mq.PutSyncpoint, "finished")
	rig.Must(t, a.Commit())
	refused(t, h.try(mq.NewDescriptor(), 0, "new work"), mq.QMgrQuiescing)
	targets[0].Start()
	gateway.Run("quiesce")
	gateway.Run("quiesce", "--cancel")
	h.put("again")
	same(t, "delivered", delivered(t, gateway, targets...)[0], []string{"begun", "finished", "again"})
}

func TestQuiesceWithExitEndsTheProcess(t *testing.T) {
	t.Parallel()
	gateway := node(t, "GW", "{}").Start()
	gateway.Run("quiesce", "--exit")
	same(t, "exit status", gateway.Wait(t), 0)
}

// Without the nudge each move fails a call. With it, only a race within the client does, so the test allows for some.
func TestIBMMovesWithoutAFailedPut(t *testing.T) {
	for name, rest := range map[string]string{"with tags": "", "at level 12": homeAtAddress(rig.FreeAddress(), "")} {
		t.Run(name, func(t *testing.T) {
			needsJava(t)
			targets, addresses := rig.Targets(t, binary, 1)
			routes := rig.Routes{Addresses: addresses, Rest: rest}
			from, to := node(t, "GW", routes).Start(), node(t, "GW", routes).Start()
			p := launch(t, rig.Usual, "JmsLoad.steady", "address="+from.Address+","+to.Address, "reconnect=true", "producers=2", "pause=0")
			p.AwaitOutput(t, "put 1/0 ok")
			failures := func(producer int) int {
				return len(regexp.MustCompile(fmt.Sprintf(`put %d/\d+ reason`, producer)).FindAllString(p.Output(), -1))
			}
			moves := 0
			for ; moves < *leastMoves || max(failures(0), failures(1)) >= moves; moves++ {
				same(t, "each of so many moves failed a call", moves < *leastMoves+30, true)
				from.Run("quiesce")
				p.awaitMore()
				from.Run("quiesce", "--cancel")
				from, to = to, from
			}
			t.Logf("%d moves failed %d plain puts and %d units of work", moves, failures(0), failures(1))
			p.passes()
			from.AwaitDrained()
			p.audit(targets[0])
		})
	}
}

var leastMoves = flag.Int("moves", 2, "how often TestIBMMovesWithoutAFailedPut moves its application, at the least")
