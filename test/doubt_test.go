package test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/internal/remote"
	"github.com/zmqdr/zmqdr/test/rig"
)

var targetRoutes = flag.String("target-routes", "", "run the AnyTarget tests against the queue manager behind route RQ of this `file`; they empty its queues")

// anyTarget is a gateway, a proxy and a target that is seen only through MQ calls, so that it can be a real one.
type anyTarget struct {
	t           *testing.T
	gateway     *rig.Node
	proxy       *rig.Proxy
	options     client.Options
	queue, sync string
}

func newAnyTarget(t *testing.T) anyTarget {
	path := *targetRoutes
	if path == "" {
		t.Parallel()
		_, addresses := rig.Targets(t, binary, 1)
		path = node(t, "unused", rig.Routes{Addresses: addresses}).Routes
	}
	file, err := conf.Load(path)
	rig.Must(t, err)
	route := file.RoutedQueues["RQ"].Routes[0]
	c := file.Xmitqs[route.Xmitq].Channel
	a := anyTarget{t: t, proxy: rig.NewProxy(t, string(c.Conname[0])), queue: route.RemoteQueue, sync: c.SyncQueue}
	err = new(remote.Dialer).Reach(remote.Server{Connection: &c.Connection}, func(o client.Options) error {
		a.options = o
		return nil
	})
	rig.Must(t, err)
	a.empty(a.queue)
	a.empty(a.sync)
	a.gateway = node(t, "GW", fmt.Sprintf(`routed_queues: {RQ: {routes: [{xmitq: X1, remote_queue: %s, remote_qmgr: %s}]}}
xmitqs: {X1: {channel: {svrconn: %s, conname: %q, sync_queue: %s, user: %q, password_file: %q, password_env: %q, password_without_tls: true}}}`,
		route.RemoteQueue, route.RemoteQMgr, c.Svrconn, a.proxy.Address, c.SyncQueue, c.User, c.PasswordFile, c.PasswordEnv)).Start().AwaitRunning()
	return a
}

func (a anyTarget) empty(queue string) []string {
	conn, err := client.Dial(a.t.Context(), a.options)
	rig.Must(a.t, err)
	return app{conn, a.t}.takeAll(queue)
}

func (a anyTarget) delivered() []string {
	a.gateway.AwaitDrained()
	return a.empty(a.queue)
}

func TestAnyTargetBrokenAtEachStepOfABatch(t *testing.T) {
	target := newAnyTarget(t)
	for _, step := range rig.BatchSteps {
		for _, verdict := range []rig.Verdict{rig.Cut, rig.HalfOpen} {
			broken, a := target.proxy.Once(step, verdict), connect(t, target.gateway)
			a.output("RQ").putWith(mq.PutSyncpoint, "a", "b")
			rig.Must(t, a.Commit())
			happens(t, "the break", broken)
			if verdict == rig.HalfOpen && step != wire.TypeDemand && step != wire.TypeCommit.Reply() {
				awaitState(t, target.gateway, "X1", channel.Resolving) // the old connection holds the marker
			}
			target.proxy.Heal()
			same(t, fmt.Sprint("after a break at ", step), target.delivered(), []string{"a", "b"})
		}
	}
	same(t, "markers", len(target.empty(target.sync)), 1)
}

func TestAnyTargetSettlesADoubtAfterAKill(t *testing.T) {
	target := newAnyTarget(t)
	for _, committed := range []bool{true, false} {
		doubtful(t, target.gateway, target.proxy, committed)
		target.gateway.Kill()
		target.proxy.Heal()
		target.gateway.Start()
		same(t, "delivered", target.delivered(), []string{"doubt", "behind"})
	}
}

// doubtful leaves "doubt" in doubt on X1, with "behind" behind it, and the link cut until Heal.
func doubtful(t *testing.T, gateway *rig.Node, proxy *rig.Proxy, committed bool) {
	t.Helper()
	step := wire.TypeCommit
	if committed {
		step = step.Reply()
	}
	proxy.SetJudge(func(_ bool, s wire.Segment) rig.Verdict {
		if s.Type == step || s.Type == wire.TypeInitial {
			return rig.Cut
		}
		return rig.Pass
	})
	h := connect(t, gateway).output("RQ")
	h.put("doubt")
	rig.Await(t, "the doubt", func() bool { return gateway.Xmitq("X1").InDoubt == 1 })
	h.put("behind")
}

func eitherWay(t *testing.T, test func(t *testing.T, committed bool)) {
	for _, committed := range []bool{true, false} {
		t.Run(fmt.Sprint("committed=", committed), func(t *testing.T) { t.Parallel(); test(t, committed) })
	}
}

func TestDoubtIsSettledWhereItAroseWhateverTheFileSays(t *testing.T) {
	eitherWay(t, func(t *testing.T, committed bool) {
		gateway, targets, proxies := proxiedGatewayTo(t, 1, &rig.Routes{})
		doubtful(t, gateway, proxies[0], committed)
		gateway.Kill()
		replacement := node(t, "T1", rig.TargetRoutes).Start()
		gateway.WriteRoutes(rig.Routes{Addresses: []string{replacement.Address}}.String())
		awaitState(t, gateway.Start(), "X1", channel.Resolving)
		proxies[0].Heal()
		want := [][]string{nil, {"doubt", "behind"}}
		if committed {
			want = [][]string{{"doubt"}, {"behind"}}
		}
		same(t, "delivered", delivered(t, gateway, targets[0], replacement), want)
	})
}

func TestSwingLeavesTheDoubtToResolve(t *testing.T) {
	eitherWay(t, func(t *testing.T, committed bool) {
		gateway, targets, proxies := proxiedGatewayTo(t, 2, &rig.Routes{})
		contains(t, fails(t, gateway, "resolve", "X1", "--commit"), "nothing to resolve")
		doubtful(t, gateway, proxies[0], committed)
		contains(t, gateway.Run("swing", "X1"), "1 message moved", "1 in doubt")
		verdict := "--backout"
		if committed {
			verdict = "--commit"
		}
		contains(t, gateway.Run("resolve", "X1", verdict), "Committed if SYNC holds", "taken as")
		gateway.Kill()
		proxies[0].Heal()
		same(t, "delivered", delivered(t, gateway.Start(), targets...), [][]string{{"doubt"}, {"behind"}})
	})
}

func TestMovemsgs(t *testing.T) {
	eitherWay(t, func(t *testing.T, committed bool) {
		routes := &rig.Routes{Rest: withLocalQueue}
		gone, targets, proxies := proxiedGatewayTo(t, 1, routes)
		doubtful(t, gone, proxies[0], committed)
		a, backlog := connect(t, gone), append(numbered("m", 9000), strings.Repeat("large", 100_000))
		a.output("RQ").putWith(mq.PutSyncpoint, backlog...)
		a.output("OTHER").putWith(mq.PutSyncpoint, "local")
		rig.Must(t, a.Commit())
		heir := node(t, "HEIR", routes).Start()
		contains(t, fails(t, heir, "movemsgs", "--from", gone.DataDir), "in use by process")
		gone.Kill()

		rig.Start(t, "movemsgs", heir.Command("movemsgs", "--from", gone.DataDir))
		rig.Await(t, "the takeover to begin", func() bool { return len(heir.Display().Xmitqs) > 1 || heir.Depth("OTHER") > 0 })
		heir.Kill()
		heir.Start().Run("movemsgs", "--from", gone.DataDir)
		contains(t, heir.Run("movemsgs", "--from", gone.DataDir), "0 messages")
		proxies[0].Heal()
		same(t, "delivered", delivered(t, heir, targets...)[0], append([]string{"doubt", "behind"}, backlog...))
		same(t, "the local queue", takeAll(t, heir, "OTHER"), []string{"local"})
		same(t, "serve on the old store", gone.Launch().Wait(t), 1)
		contains(t, gone.Output(), "taken over")
	})
}

func TestRestoredCopyDoesNotResend(t *testing.T) {
	t.Parallel()
	gateway, targets := gatewayTo(t, 1, &rig.Routes{})
	targets[0].Stop()
	connect(t, gateway).put1("RQ", "once")
	gateway.Stop()
	copied := t.TempDir()
	rig.Must(t, os.Remove(gateway.DataDir+"/control.sock"))
	rig.Must(t, os.CopyFS(copied, os.DirFS(gateway.DataDir)))
	same(t, "delivered", delivered(t, gateway.Start(), targets[0].Start())[0], []string{"once"})
	gateway.Stop()

	gateway.DataDir = copied
	awaitState(t, gateway.Start(), "X1", channel.Resolving)
	contains(t, gateway.Run("resolve", "X1"), "misses its marker")
	same(t, "sent again", targets[0].Depth("EVENTS"), 0)
	gateway.Run("resolve", "X1", "--backout")
	same(t, "sent on the operator's word", delivered(t, gateway, targets...)[0], []string{"once"})
}

func TestTargetRefusals(t *testing.T) {
	t.Parallel()
	const both = "remote_queues: {AUDIT: {xmitq: X1, remote_queue: OTHER, remote_qmgr: T1}}"
	gateway, targets := gatewayTo(t, 1, &rig.Routes{Rest: both})
	target, a := targets[0], connect(t, gateway)
	for events, reason := range map[string]string{"EVENTS: {put: disabled},": "2051", "EVENTS: {max_depth: 2},": "2053", "": "2052|2085"} {
		target.Reload(fmt.Sprintf("local_queues: {%s OTHER: , SYNC: }", events))
		a.output("RQ").put("a", "b", "c")
		rig.Await(t, "the refusal", func() bool { return !routesOf(gateway)[0].Available })
		same(t, routesOf(gateway)[0].Reason, regexp.MustCompile(reason).MatchString(routesOf(gateway)[0].Reason), true)
		a.put1("AUDIT", "goes past")
		rig.Await(t, "the other queue's message", func() bool { return target.Depth("OTHER") == 1 })
		target.Reload(rig.TargetRoutes)
		same(t, "delivered", append(delivered(t, gateway, target)[0], takeAll(t, target, "OTHER")...), []string{"a", "b", "c", "goes past"})
		rig.Await(t, "the route", func() bool { return routesOf(gateway)[0].Available })
	}
	same(t, "dead letters", gateway.Depth(mq.DeadLetterQueue), 0)
}

func TestDeadLettersExpiryAndASmallUnitLimit(t *testing.T) {
	t.Parallel()
	gateway, targets := gatewayTo(t, 1, &rig.Routes{})
	targets[0].Reload("local_queues: {EVENTS: {max_message_size: 10}, SYNC: }\nlimits: {uncommitted: 7}")
	gateway.Run("stop", "X1")
	h, brief, small := connect(t, gateway).output("RQ"), mq.NewDescriptor(), numbered("m", 60)
	h.put(small[:20]...)
	h.put("far too large \x1b[2J", "also too large")
	brief.Expiry = 1
	rig.Must(t, h.try(brief, 0, "expires"))
	h.put(small[20:]...)
	rig.Await(t, "the expiry", func() bool { return !strings.Contains(gateway.Run("browse", "X1"), "expires") })
	gateway.Run("start", "X1")
	gateway.AwaitDrained()
	same(t, "the neighbours", strings.Fields(targets[0].Run("get", "EVENTS")), small)
	same(t, "expired", gateway.Xmitq("X1").Expired, 1)
	listing := gateway.Run("browse", mq.DeadLetterQueue)
	contains(t, listing, "2 of 2", "2030 MQRC_MSG_TOO_BIG_FOR_Q", `far too large \x1b[2J`)

	contains(t, fails(t, gateway, "purge", "X1"), "is in the routing file")
	contains(t, gateway.Run("purge", mq.DeadLetterQueue, "--msg-id", regexp.MustCompile("[0-9a-f]{48}").FindString(listing)), "1 message deleted")
	targets[0].Reload(rig.TargetRoutes)
	gateway.Run("retry", mq.DeadLetterQueue)
	same(t, "retried", delivered(t, gateway, targets...)[0], []string{"also too large"})
}
