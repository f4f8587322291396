package test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/test/rig"
)

type threeGateways []*rig.Node

func startFleet(t *testing.T, routes any) (fleet threeGateways) {
	t.Helper()
	for _, name := range []string{"GW1", "GW2", "GW3"} {
		fleet = append(fleet, node(t, name, routes).Start())
	}
	return fleet
}

func (fleet threeGateways) counts() (counts []int) {
	for _, g := range fleet {
		counts = append(counts, len(g.Display().Applications))
	}
	return counts
}

func (fleet threeGateways) peers() string {
	return strings.Join([]string{fleet[0].HTTP, fleet[1].HTTP, fleet[2].HTTP}, ",")
}

// rebalance runs on each gateway in turn, and returns what each said.
func (fleet threeGateways) rebalance() (summaries []string) {
	for _, g := range fleet {
		summaries = append(summaries, g.Run("rebalance", "--peers", fleet.peers()))
	}
	return summaries
}

func (fleet threeGateways) awaitOnEach(t *testing.T, share int) {
	t.Helper()
	rig.Await(t, fmt.Sprint(share, " applications on each"), func() bool { return slices.Equal(fleet.counts(), []int{share, share, share}) })
}

// roam starts on the first gateway, and when it is sent away goes at once to any, without closing the old socket first.
func (fleet threeGateways) roam(t *testing.T) {
	for g := fleet[0]; t.Context().Err() == nil; g = fleet[rand.IntN(len(fleet))] {
		conn, err := g.DialWith(mq.ConnectReconnect)
		if err != nil {
			continue
		}
		defer conn.Close()
		for pace := time.Tick(10 * time.Millisecond); t.Context().Err() == nil && conn.Commit() == nil; {
			<-pace
		}
	}
}

func TestRebalanceCountsEachApplicationOnce(t *testing.T) {
	t.Parallel()
	const share = 4
	fleet := startFleet(t, withLocalQueue)
	var applications sync.WaitGroup
	t.Cleanup(applications.Wait)
	for range 3 * share {
		applications.Go(func() { fleet.roam(t) })
	}
	rig.Await(t, "all on the first", func() bool { return fleet.counts()[0] == 3*share })
	for _, summary := range (threeGateways{fleet[1], fleet[0], fleet[2]}).rebalance() {
		contains(t, summary, "of 12 on 3 gateways, this one's share is 4")
	}
	fleet.awaitOnEach(t, share)
}

func TestAShareOutlastsALevelFleet(t *testing.T) {
	t.Parallel()
	fleet := startFleet(t, withLocalQueue)
	var last app
	for _, g := range fleet {
		last = connectWith(t, g, mq.ConnectReconnect)
	}
	fleet.rebalance()
	extra := connectWith(t, fleet[0], mq.ConnectReconnect)
	last.Close()
	rig.Await(t, "the application over the share to be sent on", func() bool { return extra.Commit() != nil })
}

func TestRebalanceWaitsForAUnitOfWorkButNotForAnApplicationThatEnds(t *testing.T) {
	slow(t)
	t.Parallel()
	fleet := startFleet(t, withLocalQueue)
	connectWith(t, fleet[0], mq.ConnectReconnect)
	newest := connectWith(t, fleet[0], mq.ConnectReconnect)
	newest.output("OTHER").putWith(mq.PutSyncpoint, "begun")
	contains(t, fails(t, fleet[0], "rebalance", "--peers", fleet.peers(), "--timeout", "10ms"), "1 application yet to leave")
	shown := fleet[0].Display().Applications
	same(t, "who is leaving", []bool{shown[0].Leaving, shown[1].Leaving}, []bool{false, true})

	again := rig.Start(t, "rebalance", fleet[0].Command("rebalance", "--peers", fleet.peers()))
	again.AwaitOutput(t, "yet to leave")
	rig.Must(t, newest.Commit())
	same(t, "the status", again.Wait(t), 0)
	contains(t, again.Output(), "of 2 on 3 gateways", "1 application ended or did not reconnect")
	same(t, "what it committed", takeAll(t, fleet[0], "OTHER"), []string{"begun"})
}

func TestANewcomerMayFinishReconnectingBeforeItIsMoved(t *testing.T) {
	t.Parallel()
	gateway := node(t, "GW", withLocalQueue).Start()
	began := time.Now()
	conn := connectWith(t, gateway, mq.ConnectReconnect)
	gateway.Run("quiesce")
	same(t, "it was moved", conn.Commit() != nil, true)
	same(t, "it had its half second", time.Since(began) > 500*time.Millisecond, true)
}

func TestRebalancePassesOverAnApplicationThatCannotMove(t *testing.T) {
	t.Parallel()
	fleet := startFleet(t, withLocalQueue)
	older, newer := connectWith(t, fleet[0], mq.ConnectReconnect), connectWith(t, fleet[0], mq.ConnectReconnect)
	newer.output("OTHER").putWith(mq.PutAsyncResponse, "unanswered")
	rig.Must(t, newer.Commit())
	rig.Start(t, "rebalance", fleet[0].Command("rebalance", "--peers", fleet.peers()))
	rig.Await(t, "the older application to be moved", func() bool { return older.Commit() != nil })
	rig.Must(t, newer.Commit())
}
