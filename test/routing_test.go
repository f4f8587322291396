package test

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
)

func routesOf(gateway *rig.Node) []display.Route { return gateway.Display().Queues[0].Routes }

func awaitState(t *testing.T, gateway *rig.Node, xmitq string, state channel.State) {
	t.Helper()
	rig.Await(t, fmt.Sprint(xmitq, " to be ", state), func() bool { return gateway.Xmitq(xmitq).ChannelState == state })
}

// flood makes total MQPUT1s from several connections, and returns each route's share.
func flood(t *testing.T, gateway *rig.Node, total int) (shares []float64) {
	t.Helper()
	gateway.Run("reset", "--all")
	var producers sync.WaitGroup
	for range 10 {
		a := connect(t, gateway)
		producers.Go(func() {
			for range total / 10 {
				if err := tryPut1(a.Conn, "RQ", 0, "event"); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	producers.Wait()
	for _, r := range routesOf(gateway) {
		shares = append(shares, float64(r.UseCount)/float64(total))
	}
	t.Logf("shares of %d: %.3f", total, shares)
	return shares
}

// It does not run beside other tests, which would slow the targets unevenly.
func TestSpread(t *testing.T) {
	slow(t)
	gateway, targets, proxies := proxiedGatewayTo(t, 3, &rig.Routes{})
	for _, share := range flood(t, gateway, 30_000) {
		same(t, "within 5% of even", math.Abs(3*share-1) <= 0.05, true)
	}
	for i, delay := range []time.Duration{2, 2, 20} {
		proxies[i].SetRoundTrip(delay * time.Millisecond)
	}
	shares := flood(t, gateway, 10_000)
	same(t, "the slow target gets under half of another's share", shares[2] < min(shares[0], shares[1])/2, true)

	targets[0].Kill()
	awaitState(t, gateway, "X1", channel.Retrying)
	same(t, "the stopped target's share", flood(t, gateway, 1000)[0], 0)
}

func TestBacklogSurvivesKillAndStop(t *testing.T) {
	t.Parallel()
	gateway, targets := gatewayTo(t, 1, &rig.Routes{})
	targets[0].Stop()
	sent := append(numbered("a", 200), strings.Repeat("large", 200_000), "")
	a := connect(t, gateway)
	a.output("RQ").put(sent...)
	a.output("RQ").putWith(mq.PutSyncpoint, "never committed")
	gateway.Kill()
	connect(t, gateway.Start()).put1("RQ", "after the kill")
	gateway.Stop()
	gateway.Start()
	targets[0].Start()
	same(t, "delivered", delivered(t, gateway, targets...)[0], append(sent, "after the kill"))
}

func TestSigtermFinishesTheBatchInFlight(t *testing.T) {
	t.Parallel()
	gateway, targets, proxies := proxiedGatewayTo(t, 1, &rig.Routes{NoSyncQueue: true})
	proxies[0].SetJudge(func(_ bool, s wire.Segment) rig.Verdict {
		if s.Type == wire.TypeCommit {
			gateway.Signal(syscall.SIGTERM)
			gateway.AwaitOutput(t, "the gateway is stopping")
		}
		return rig.Pass
	})
	_ = tryPut1(connect(t, gateway).Conn, "RQ", 0, "once")
	same(t, "exit status", gateway.Wait(t), 0)
	proxies[0].Heal()
	same(t, "queued after a restart", gateway.Start().Xmitq("X1").Depth, 0)
	same(t, "delivered", delivered(t, gateway, targets...)[0], []string{"once"})
}

func TestSilentTargetAndSecondAddress(t *testing.T) {
	t.Parallel()
	target := node(t, "T1", rig.TargetRoutes+"inbound: {heartbeat: 300s}").Start()
	proxy := rig.NewProxy(t, target.Address)
	gateway := node(t, "GW", rig.Routes{Addresses: []string{rig.FreeAddress() + "," + proxy.Address}, Channel: "timeout: 1s"}).Start().AwaitRunning()
	proxy.SetJudge(func(bool, wire.Segment) rig.Verdict { return rig.Silence })
	awaitState(t, gateway, "X1", channel.Retrying)
	connect(t, gateway).put1("RQ", "stored")
	gateway.Run("stop", "X1")
	proxy.Heal()
	gateway.Run("start", "X1")
	same(t, "delivered", delivered(t, gateway, target)[0], []string{"stored"})
}

func TestReloads(t *testing.T) {
	t.Parallel()
	routes := &rig.Routes{}
	gateway, targets, proxies := proxiedGatewayTo(t, 2, routes)
	var connections atomic.Int32
	proxies[0].SetJudge(func(_ bool, s wire.Segment) rig.Verdict {
		if s.Type == wire.TypeConnect {
			connections.Add(1)
		}
		return rig.Pass
	})
	a := connect(t, gateway)
	first, second := a.output("RQ"), a.output("RQ")

	gateway.WriteRoutes("routed_queus:\n")
	rig.Await(t, "the error", func() bool { return gateway.Display().Config.Error != "" })
	contains(t, gateway.Run("disp"), "routes.yaml:1:1", "routed_queues")
	_, metrics := gateway.Fetch("/metrics")
	contains(t, metrics, `zmqdr_config_last_reload_successful{qmgr="GW"} 0`)
	first.put("with the last good file")

	gateway.Reload(strings.Replace(routes.String(), "X1: {", "X1: {put: Disabled, ", 1))
	refused(t, first.try(mq.NewDescriptor(), 0, "disabled"), mq.PutInhibited)
	a.put1("RQ", "around")

	gateway.Reload(routes.String() + "remote_queues: {RQ: {xmitq: X1, remote_queue: OTHER, remote_qmgr: T1}}")
	same(t, "active while hidden", gateway.Display().Queues[0].Active, false)
	a.put1("RQ", "fixed")
	second.put("still bound")
	same(t, "delivered", delivered(t, gateway, targets...), [][]string{{"with the last good file"}, {"around", "still bound"}})
	same(t, "through the fixed route", takeAll(t, targets[0], "OTHER"), []string{"fixed"})

	gateway.Run("stop", "X2")
	second.put("orphaned")
	routes.Addresses = routes.Addresses[:1]
	gateway.Reload(routes.String())
	second.put("chose again")
	same(t, "reconnections of the unchanged channel", connections.Load(), 0)
	gateway.Stop()
	orphan := gateway.Start().Xmitq("X2")
	same(t, "the orphan after a restart", []any{orphan.Orphaned, orphan.Depth}, []any{true, 1})
	gateway.Run("retry", "X2")
	same(t, "delivered", delivered(t, gateway, targets[0])[0], []string{"chose again", "orphaned"})
}

func TestBackupAndExplain(t *testing.T) {
	t.Parallel()
	routes := &rig.Routes{Queue: "failback_after: 1h"}
	gateway, targets := gatewayTo(t, 2, routes)
	gateway.Reload(strings.Replace(routes.String(), "T1}", "T1, priority: 1}", 1))
	steps := func() (steps []string) {
		var e display.Explanation
		rig.Must(t, json.Unmarshal([]byte(gateway.Run("explain", "RQ", "--json")), &e))
		for _, r := range e.Routes {
			steps = append(steps, string(r.Step))
		}
		return steps
	}
	same(t, "shares", flood(t, gateway, 200), []float64{1, 0})
	same(t, "steps", steps(), []string{"chosen", "priority"})
	targets[0].Kill()
	awaitState(t, gateway, "X1", channel.Retrying)
	same(t, "steps", steps(), []string{"channel", "chosen"})
	targets[0].Start()
	gateway.AwaitRunning()
	same(t, "steps", steps(), []string{"failback", "chosen"})
	contains(t, gateway.Run("DISP", "QR-RQ"), "failback_after")
}

func TestFarEnd(t *testing.T) {
	t.Parallel()
	gateway, targets := gatewayTo(t, 2, &rig.Routes{Channel: "watch_remote: true"})
	connect(t, targets[1]).open("EVENTS", mq.OpenInputShared)
	rig.Await(t, "the reader to be seen", func() bool { return routesOf(gateway)[0].Reason == "nothing reads the remote queue" })
	same(t, "shares", flood(t, gateway, 100), []float64{0, 1})
	rig.Await(t, "the remote depth", func() bool { return routesOf(gateway)[1].FarEnd.Depth == 100 })

	// A routed queue has no depth to ask for.
	relay := node(t, "T1", strings.Replace(rig.Routes{Addresses: []string{targets[0].Address}}.String(), "RQ:", "EVENTS:", 1)).Start()
	blind := node(t, "GW", rig.Routes{Addresses: []string{relay.Address}, NoSyncQueue: true, Channel: "watch_remote: true"}).Start().AwaitRunning()
	same(t, "available", routesOf(blind)[0].Available, true)
	contains(t, blind.Run("disp"), "without seeing the far end")
}

func TestAutomaticSwingKeepsAffinity(t *testing.T) {
	t.Parallel()
	routes := &rig.Routes{}
	gateway, targets := gatewayTo(t, 2, routes)
	gateway.Run("suspend", "X2")
	a := connect(t, gateway)
	begun, whole := a.output("RQ"), a.output("RQ")
	begun.put("begun 1")
	gateway.AwaitDrained()
	gateway.Run("stop", "X1")
	begun.put("begun 2")
	whole.put("whole 1", "whole 2")
	a.put1("RQ", "unbound")
	gateway.Run("resume", "X2")

	routes.Queue = "swing_after: 100ms"
	gateway.Reload(routes.String())
	rig.Await(t, "the swing", func() bool { return targets[1].Depth("EVENTS") == 3 })
	whole.put("whole 3")
	same(t, "what stays", gateway.Xmitq("X1").Depth, 1)

	routes.Queue += ", swing_all: true"
	gateway.Reload(routes.String())
	same(t, "delivered", delivered(t, gateway, targets...), [][]string{{"begun 1"}, {"whole 1", "whole 2", "unbound", "whole 3", "begun 2"}})
}

func TestHome(t *testing.T) {
	t.Parallel()
	home := node(t, "HOME", "local_queues: {RQ: , OTHER: }").Start()
	routes := &rig.Routes{Queue: "yield_to_home: true", Rest: homeAt(home, ", mixed_units: at_least_once")}
	gateway, targets := gatewayTo(t, 1, routes)
	a := connect(t, gateway)
	a.put1("RQ", "at home")
	same(t, "while home defines it", takeAll(t, home, "RQ"), []string{"at home"})

	home.Reload(withLocalQueue)
	rig.Await(t, "routing to begin", func() bool { return gateway.Display().Queues[0].Active })
	a.output("RQ").putWith(mq.PutSyncpoint, "mixed")
	a.output("OTHER").putWith(mq.PutSyncpoint, "mixed")
	rig.Must(t, a.Commit())
	_, err := a.open("OTHER", mq.OpenInputShared).Get(client.Wanted{Options: mq.GetSyncpoint, Buffer: 100})
	rig.Must(t, err)

	home.Kill()
	refused(t, tryPut1(a.Conn, "NOWHERE", 0, ""), mq.ResourceProblem)
	refused(t, a.Commit(), mq.BackedOut)
	a.put1("RQ", "home is down")
	same(t, "delivered", delivered(t, gateway, targets...)[0], []string{"mixed", "home is down"})
	same(t, "the get was backed out", takeAll(t, home.Start(), "OTHER"), []string{"mixed"})
}

func TestBackoutKeepsAGroupTogether(t *testing.T) {
	t.Parallel()
	gateway, targets := gatewayTo(t, 2, &rig.Routes{Queue: "bind: group"})
	a := connect(t, gateway)
	h := a.output("RQ")
	put := func(flags int32, body string, end func() error) {
		d := mq.NewDescriptor()
		d.MsgFlags = flags
		rig.Must(t, h.try(d, mq.PutSyncpoint|mq.PutLogicalOrder, body))
		rig.Must(t, end())
	}
	put(mq.FlagInGroup, "undone", a.Backout)
	put(mq.FlagInGroup, "first", a.Commit)
	put(mq.FlagLastInGroup, "undone", a.Backout)
	put(mq.FlagLastInGroup, "last", a.Commit)
	same(t, "delivered", delivered(t, gateway, targets...), [][]string{nil, {"first", "last"}})
	contains(t, gateway.Run("suspend", "X1")+gateway.Run("suspend", "X2"), "X1 is suspended, empty and unbound", "X2 is suspended, empty and unbound")
}

func TestHandleOfARetiredQueue(t *testing.T) {
	t.Parallel()
	gateway, _ := gatewayTo(t, 1, &rig.Routes{})
	h := connect(t, gateway).output("RQ")
	gateway.Reload("{}")
	refused(t, h.try(mq.NewDescriptor(), 0, "with nowhere to go"), mq.QDeleted)
}
