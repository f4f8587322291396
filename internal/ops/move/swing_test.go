package move

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway"
	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/internal/remote"
	"github.com/zmqdr/zmqdr/internal/transfer"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

const routes = `
routed_queues: {RQ: {routes: [{xmitq: X1, remote_queue: Q, remote_qmgr: T1}, {xmitq: X2, remote_queue: Q, remote_qmgr: T2}]}}
xmitqs: {X1: {channel: &down {svrconn: C, conname: nowhere}}, X2: {channel: *down}}`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestASwingThatFailsPartWayGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := slog.New(slog.DiscardHandler)
		store, err := xmitq.Open(t.TempDir(), xmitq.Options{LogSize: 1 << 20})
		must(t, err)
		defer store.Close()
		file, err := conf.Parse("routes.yaml", []byte(routes))
		must(t, err)
		dialer := &remote.Dialer{Network: func(context.Context, string) (net.Conn, error) { return nil, syscall.ECONNREFUSED }}
		channels := channel.NewSet(store, log, dialer, nil)
		channels.Define(file)
		defer channels.Close()
		g := gateway.New(gateway.Options{Store: store, Table: routing.NewTable(file, nil), Dialer: dialer})
		mover, err := New(t.Context(), &display.View{Store: store, Channels: channels, Gateway: g}, log, log)
		must(t, err)

		from, unit := xmitq.Target{Queue: store.Queue("X1")}, store.Begin()
		handle := store.Bind(from, "RQ")
		for range 3 * transfer.UnitMessages {
			must(t, unit.Put(&xmitq.Put{To: from, Binding: handle, Origin: "RQ", Body: strings.NewReader("")}))
		}
		must(t, unit.Commit())

		// The first report of progress comes after the first unit of work, and fails the second.
		failing, fail := context.WithCancel(t.Context())
		source := channels.Get("X1")
		s := &swing{mover: mover, tally: newTally(func(string) { fail() }), source: source, plan: plan{From: "X1", Ways: map[string]ways{}}}
		s.tally.tell.Every = 1
		if err := s.run(failing); err == nil || source.Queue.Depth() != 2*transfer.UnitMessages || source.Status().State != channel.Paused || source.Status().Problem == nil {
			t.Fatalf("after the failure, %v, %d are left and the channel is %+v", err, source.Queue.Depth(), source.Status())
		}
		time.Sleep(resumeAfter)
		must(t, mover.DoChores())
		if source.Queue.Depth() != 0 || handle.Target().Queue.Depth() != 3*transfer.UnitMessages || source.Status().State == channel.Paused {
			t.Fatalf("in the end %d are left and the channel is %+v", source.Queue.Depth(), source.Status())
		}
	})
}
