// Package test holds the tests that span processes. They run the built binary on loopback.
package test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/rig/postgres"
	"github.com/zmqdr/zmqdr/test/stage"
)

var binary string

func TestMain(m *testing.M) {
	status := rig.Main(m, &binary)
	postgres.StopShared()
	os.Exit(status)
}

var runsSlow = flag.Bool("slow", false, "also run the tests that start Java, build a faulty gateway, or take long")

// slow keeps the usual run short. CI runs these too, chosen by name.
func slow(t *testing.T) {
	t.Helper()
	if !*runsSlow {
		t.Skip("run go test ./test -slow")
	}
}

// needs skips a test for lack of a program, except in CI.
func needs(t *testing.T, present bool, install string) {
	t.Helper()
	if !present && os.Getenv("CI") == "true" {
		t.Fatal("install " + install)
	} else if !present {
		t.Skip("install " + install)
	}
}

func node(t *testing.T, name string, routes any) *rig.Node {
	t.Helper()
	return rig.NewNode(t, binary, name, fmt.Sprint(routes))
}

// gatewayTo starts targets, and a gateway whose channels to them run. It fills in routes' addresses.
func gatewayTo(t *testing.T, count int, routes *rig.Routes) (gateway *rig.Node, targets []*rig.Node) {
	t.Helper()
	targets, routes.Addresses = rig.Targets(t, binary, count)
	return node(t, "GW", routes).Start().AwaitRunning(), targets
}

// proxiedGatewayTo is gatewayTo with a proxy on each link.
func proxiedGatewayTo(t *testing.T, count int, routes *rig.Routes) (gateway *rig.Node, targets []*rig.Node, proxies []*rig.Proxy) {
	t.Helper()
	targets, routes.Addresses = rig.Targets(t, binary, count)
	for i, address := range routes.Addresses {
		proxies = append(proxies, rig.NewProxy(t, address))
		routes.Addresses[i] = proxies[i].Address
	}
	return node(t, "GW", routes).Start().AwaitRunning(), targets, proxies
}

// actFor puts an actor in front of a server, and returns its address.
func actFor(t *testing.T, server string, script stage.Script) string {
	t.Helper()
	listener, address := listen(t)
	dial := func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", server) }
	stage.NewActor(t, listener, dial, script)
	return address
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%.2000s", what, diff)
	}
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
			t.Fatalf("%q is not in:\n%s", want, text)
		}
	}
}

func refused(t *testing.T, err error, want mq.Reason) {
	t.Helper()
	if mq.ReasonOf(err) != want {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// fails runs a command that must exit 1, and returns all that it printed.
func fails(t *testing.T, n *rig.Node, args ...string) string {
	t.Helper()
	stdout, stderr, status := n.Try("", args...)
	same(t, "the status of "+args[0]+", which printed "+stdout+stderr, status, 1)
	return stdout + stderr
}

func happens(t *testing.T, what string, done <-chan struct{}) {
	t.Helper()
	rig.Await(t, what, func() bool {
		select {
		case <-done:
			return true
		default:
			return false
		}
	})
}

// app is our own client, for tests that are not about the protocol.
type app struct {
	*client.Conn
	t *testing.T
}

func connect(t *testing.T, n *rig.Node) app { t.Helper(); return connectWith(t, n, 0) }

func connectWith(t *testing.T, n *rig.Node, options int32) app {
	t.Helper()
	conn, err := n.DialWith(options)
	rig.Must(t, err)
	t.Cleanup(conn.Close)
	return app{conn, t}
}

type handle struct {
	*client.Queue
	t *testing.T
}

func (a app) open(name string, options int32) handle {
	a.t.Helper()
	q, err := a.Open(name, "", options)
	rig.Must(a.t, err)
	return handle{q, a.t}
}

func (a app) output(name string) handle { return a.open(name, mq.OpenOutput) }

func tryPut1(conn *client.Conn, name string, options int32, body string) error {
	put := &wire.Put1{Object: wire.NewObject(mq.ObjectQueue, name, ""), Put: *client.NewPut(mq.NewDescriptor(), options, len(body))}
	_, err := conn.Put1(put, strings.NewReader(body))
	return err
}

func (a app) put1(name string, bodies ...string) {
	a.t.Helper()
	for _, body := range bodies {
		rig.Must(a.t, tryPut1(a.Conn, name, 0, body))
	}
}

func (h handle) try(d mq.Descriptor, options int32, body string) error {
	_, err := h.Put(client.NewPut(d, options, len(body)), strings.NewReader(body))
	return err
}

func (h handle) putWith(options int32, bodies ...string) {
	h.t.Helper()
	for _, body := range bodies {
		rig.Must(h.t, h.try(mq.NewDescriptor(), options, body))
	}
}

func (h handle) put(bodies ...string) { h.t.Helper(); h.putWith(0, bodies...) }

// numbered returns prefix0, prefix1 and so on.
func numbered(prefix string, count int) (bodies []string) {
	for n := range count {
		bodies = append(bodies, fmt.Sprint(prefix, n))
	}
	return bodies
}

// takeAll empties a local queue and returns the bodies.
func takeAll(t *testing.T, n *rig.Node, name string) []string {
	t.Helper()
	return connect(t, n).takeAll(name)
}

func (a app) takeAll(name string) (bodies []string) {
	a.t.Helper()
	a.takeEach(name, func(_ *mq.Descriptor, body string) { bodies = append(bodies, body) })
	return bodies
}

// takeEach ends by disconnecting.
func (a app) takeEach(name string, visit func(d *mq.Descriptor, body string)) {
	t := a.t
	t.Helper()
	for q, n := a.open(name, mq.OpenInputShared), 1; ; n++ {
		m, err := q.Get(client.Wanted{Options: mq.GetSyncpoint, Buffer: mq.MaxMessage})
		if mq.ReasonOf(err) == mq.NoMsgAvailable {
			rig.Must(t, a.Disconnect())
			return
		}
		rig.Must(t, err)
		body, err := io.ReadAll(m.Body)
		rig.Must(t, err)
		visit(&m.Descriptor, string(body))
		if n%5000 == 0 {
			rig.Must(t, a.Commit())
		}
	}
}

// delivered waits for the gateway to drain, and returns what each target has.
func delivered(t *testing.T, gateway *rig.Node, targets ...*rig.Node) (bodies [][]string) {
	t.Helper()
	gateway.AwaitDrained()
	for _, target := range targets {
		bodies = append(bodies, takeAll(t, target, "EVENTS"))
	}
	return bodies
}
