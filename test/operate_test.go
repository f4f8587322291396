package test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/test/rig"
)

func TestSuspendAndRebind(t *testing.T) {
	t.Parallel()
	gateway, targets := gatewayTo(t, 2, &rig.Routes{})
	h := connect(t, gateway).output("RQ")
	gateway.Run("stop", "X1")
	h.put("first")
	contains(t, fails(t, gateway, "suspend", "X1", "--wait", "--timeout", "10ms"), "1 message and 1 bound handle of rig at 127.0.0.1")
	contains(t, gateway.Run("rebind", "X1", "--json"), `"count": 1`)
	h.put("behind the first")
	gateway.Run("start", "X1")
	gateway.AwaitDrained()
	h.put("chose again")
	contains(t, gateway.Run("suspend", "X1", "--wait"), "empty and unbound")
	same(t, "delivered", delivered(t, gateway, targets...), [][]string{{"first", "behind the first"}, {"chose again"}})

	gateway.Run("stop", "X2")
	gateway.Kill()
	gateway.Start()
	same(t, "after a kill", []any{gateway.Xmitq("X1").Suspended, gateway.Xmitq("X2").ChannelState}, []any{true, channel.Stopped})
	contains(t, fails(t, gateway, "stop", "x1"), "case-sensitive, so write X1")
}

// byHandle checks that each handle's messages are on one target, whole and in order.
func byHandle(t *testing.T, got [][]string, sent map[string][]string) {
	t.Helper()
	for prefix, want := range sent {
		var runs [][]string
		for _, bodies := range got {
			if run := slices.DeleteFunc(slices.Clone(bodies), func(b string) bool { return !strings.HasPrefix(b, prefix) }); len(run) > 0 {
				runs = append(runs, run)
			}
		}
		same(t, "handle "+prefix, runs, [][]string{want})
	}
}

// backlogOnX1 binds handles to X1, stops that, and gives each of them messages.
func backlogOnX1(t *testing.T, gateway *rig.Node, handles, each int) (open map[string]handle, sent map[string][]string) {
	t.Helper()
	gateway.Run("suspend", "X2")
	gateway.Run("suspend", "X3")
	gateway.Run("stop", "X1")
	open, sent = map[string]handle{}, map[string][]string{}
	for n := range handles {
		a, prefix := connect(t, gateway), fmt.Sprintf("h%d/", n)
		open[prefix], sent[prefix] = a.output("RQ"), numbered(prefix, each)
		open[prefix].putWith(mq.PutSyncpoint|mq.PutAsyncResponse, sent[prefix]...)
		rig.Must(t, a.Commit())
	}
	gateway.Run("resume", "X2")
	gateway.Run("resume", "X3")
	return open, sent
}

func TestSwingUnderLoad(t *testing.T) {
	t.Parallel()
	gateway, targets := gatewayTo(t, 3, &rig.Routes{})
	open, sent := backlogOnX1(t, gateway, 8, 500)
	contains(t, gateway.Run("swing", "X1", "--dry-run", "--to", "X3"), "4000 messages would move", "RQ X3 EVENTS T3 4000")
	same(t, "depth after a dry run", gateway.Xmitq("X1").Depth, 4000)

	var producers sync.WaitGroup
	var swung atomic.Bool
	var mu sync.Mutex
	for prefix, h := range open {
		producers.Go(func() {
			for n, last := 500, false; !last; n++ {
				last = swung.Load()
				if err := h.try(mq.NewDescriptor(), 0, fmt.Sprint(prefix, n)); err != nil {
					t.Error(err)
					return
				}
				mu.Lock()
				sent[prefix] = append(sent[prefix], fmt.Sprint(prefix, n))
				mu.Unlock()
			}
		})
	}
	out, _, _ := gateway.Try("", "swing", "X1")
	swung.Store(true)
	producers.Wait()
	contains(t, out, "8 open handles followed")
	got := delivered(t, gateway, targets...)
	byHandle(t, got, sent)
	same(t, "which targets got any", []bool{len(got[0]) > 0, len(got[1]) > 0, len(got[2]) > 0}, []bool{false, true, true})
}

func TestSwingIsFinishedAfterAKill(t *testing.T) {
	slow(t)
	for _, by := range []string{"restart", "takeover"} {
		t.Run(by, func(t *testing.T) {
			t.Parallel()
			routes := &rig.Routes{}
			gateway, targets := gatewayTo(t, 3, routes)
			_, sent := backlogOnX1(t, gateway, 4, 9000)
			rig.Start(t, "swing", gateway.Command("swing", "X1"))
			rig.Await(t, "the swing to be under way", func() bool { return gateway.Xmitq("X1").Depth < 33_000 })
			gateway.Kill()
			if by == "takeover" {
				gone := gateway
				gateway = node(t, "HEIR", routes)
				gateway.Start().Run("movemsgs", "--from", gone.DataDir)
			} else {
				gateway.Start()
			}
			byHandle(t, delivered(t, gateway, targets...), sent)
		})
	}
}

func TestCommandLine(t *testing.T) {
	t.Parallel()
	gateway, targets := gatewayTo(t, 1, &rig.Routes{})
	_, stderr, status := gateway.Try("\uFEFFone\r\n\r\ntwo", "put", "RQ")
	same(t, "put: "+stderr, status, 0)
	gateway.AwaitDrained()
	same(t, "get", targets[0].Run("get", "EVENTS"), "one\n\ntwo\n")
	contains(t, gateway.Run("display", "RQ"), "X1 EVENTS T1 3 yes")
	gateway.Run("reset", "RQ")
	contains(t, gateway.Run("disp", "--json"), `"use_count": 0`, `"available": true`, `"channel_state": "running"`, `"orphaned": false`, `"in_doubt": 0`, `"error": ""`)
	contains(t, gateway.Run("__complete", "swing", ""), "X1")
	contains(t, gateway.Run("check", gateway.Routes), "ok: 1 routed")
	contains(t, fails(t, gateway, "put", "NOWHERE"), "2085", "Likely fix")
	for _, misuse := range []string{"nonsense", "serve", "reset", "reset RQ --all", "disp --nonsense", "check", "resolve X1 --commit --backout"} {
		_, _, status := gateway.Try("", strings.Fields(misuse)...)
		same(t, "the status of "+misuse, status, 2)
	}
	watch := rig.Start(t, "watch", gateway.Command("disp", "--watch"))
	watch.AwaitOutput(t, "(0/s)")

	info, err := os.Stat(filepath.Join(gateway.DataDir, "control.sock"))
	rig.Must(t, err)
	same(t, "the socket's mode", info.Mode().Perm(), os.FileMode(0o600))
	contains(t, fails(t, gateway, "serve", "--routes", gateway.Routes), fmt.Sprint("in use by process ", gateway.Cmd.Process.Pid))
	contains(t, fails(t, gateway, "serve", "--routes", gateway.Routes, "--listen", ":0"), "--allow-anonymous")
	gateway.Stop()
	contains(t, fails(t, gateway, "disp"), "no gateway is running")
}

func TestPing(t *testing.T) {
	t.Parallel()
	targets, addresses := rig.Targets(t, binary, 1)
	gateway := node(t, "GW", rig.Routes{Addresses: addresses})
	ping := []string{"ping", "X1", "--routes", gateway.Routes}
	contains(t, gateway.Run(ping...), "ok put to EVENTS and back out", "ok get that back")
	recording := filepath.Join(t.TempDir(), "ping.txt")
	contains(t, gateway.Run(append(ping, "--full", "--record", recording)...), "ok leave exactly one marker when a commit's answer is lost", "ok remove the trial messages")
	recorded, err := os.ReadFile(recording)
	rig.Must(t, err)
	contains(t, string(recorded), "# seed", "# connection 3", "S CMIT_REPLY 5453484d")
	same(t, "what is left", targets[0].Depth("EVENTS")+targets[0].Depth("SYNC"), 0)
	targets[0].Reload("local_queues: {EVENTS: }")
	contains(t, fails(t, gateway, ping...), "FAILED open SYNC", "2085", "define the queue")
	targets[0].Stop()
	contains(t, fails(t, gateway, ping...), "FAILED connect", "2538", "listener")
}

func TestLongDataDirectory(t *testing.T) {
	t.Parallel()
	n := node(t, "GW", "{}")
	n.DataDir = filepath.Join(n.DataDir, strings.Repeat("long", 40))
	contains(t, n.Start().Run("disp"), mq.DeadLetterQueue)
}

func TestDemo(t *testing.T) {
	t.Parallel()
	contains(t, node(t, "unused", "{}").Run("demo"), "1500 put, 1500 arrived, 0 lost, 0 duplicated")
}

func TestReadinessNotification(t *testing.T) {
	t.Parallel()
	n, path := node(t, "GW", "{}"), filepath.Join(t.TempDir(), "s")
	systemd, err := net.ListenPacket("unixgram", path)
	rig.Must(t, err)
	defer systemd.Close()
	serve := n.Command("serve", "--routes", n.Routes, "--listen", n.Address)
	serve.Env = append(serve.Env, "NOTIFY_SOCKET="+path)
	rig.Start(t, "serve", serve)
	rig.Must(t, systemd.SetDeadline(time.Now().Add(rig.Patience)))
	state := make([]byte, 100)
	_, _, err = systemd.ReadFrom(state)
	rig.Must(t, err)
	contains(t, string(state), "READY=1")
	connect(t, n)
}
