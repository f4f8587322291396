// Package demo runs a gateway, three targets and a source in one process, and shows what routing does.
package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/zmqdr/zmqdr/internal/admin"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

const (
	perStep     = 300
	stepTimeout = 20 * time.Second
)

// Options are all required, except Stay and Store.
type Options struct {
	Out     io.Writer
	Show    func(io.Writer, *display.Snapshot)
	Version string
	Stay    bool
	Store   string // a database's URL, for the story of a gateway that is lost
}

type demo struct {
	Options
	ctx     context.Context
	gateway *node
	source  *node
	targets []*node
	sent    int
}

// Run plays the demo in a temporary directory, which it removes.
func Run(ctx context.Context, o Options) (err error) {
	dir, err := os.MkdirTemp("", "zmqdr-demo-")
	if err != nil {
		return err
	}
	d := &demo{Options: o, ctx: ctx, gateway: newNode(dir, "ZMQDR", o.Version), source: newNode(dir, "QM0", o.Version)}
	for n := range 3 {
		d.targets = append(d.targets, newNode(dir, fmt.Sprint("LNXMGR", n+1), o.Version))
	}
	defer func() {
		for _, n := range append([]*node{d.gateway, d.source}, d.targets...) {
			err = errors.Join(err, n.stop())
		}
		if o.Store != "" && err == nil {
			err = d.removeStores()
		}
		err = errors.Join(err, os.RemoveAll(dir))
	}()
	play := d.play
	if o.Store != "" {
		play = func() error { return d.playLoss(dir) }
	}
	if err := play(); err != nil {
		return err
	}
	if err := d.count(); err != nil || !o.Stay {
		return err
	}
	d.invite()
	<-ctx.Done()
	return nil
}

func (d *demo) play() error {
	second := d.targets[1]
	steps := []struct {
		story     string
		act       func() error
		available []bool
	}{
		{"Start a gateway and three targets. RQB1 has routes to two of them.", d.start, []bool{true, true}},
		{"Stop LNXMGR2. No put fails.", second.stop, []bool{true, false}},
		{"Add a route to LNXMGR3 by editing the routing file.", func() error { return d.gateway.write(d.routes(3)) }, []bool{true, false, true}},
		{"Bring LNXMGR2 back.", func() error { return second.start(d.ctx) }, []bool{true, true, true}},
	}
	for i, step := range steps {
		fmt.Fprintf(d.Out, "== %d. %s Put %d messages.\n", i+1, step.story, perStep)
		if err := step.act(); err != nil {
			return err
		}
		if _, err := d.settle(step.available); err != nil {
			return err
		}
		if err := d.put(d.gateway, "RQB1", asPut); err != nil {
			return err
		}
		if err := d.show(step.available); err != nil {
			return err
		}
	}
	return d.playIntake(len(steps) + 1)
}

func (d *demo) show(available []bool) error {
	settled, err := d.settle(available)
	if err != nil {
		return err
	}
	d.Show(d.Out, settled)
	fmt.Fprintln(d.Out)
	return nil
}

func (d *demo) start() error {
	for _, target := range d.targets {
		if err := target.write("local_queues:\n  EVENTS:\n  ZMQDR.SYNC:\n"); err != nil {
			return err
		}
		if err := target.start(d.ctx); err != nil {
			return err
		}
	}
	if err := d.gateway.write(d.routes(2)); err != nil {
		return err
	}
	return d.gateway.start(d.ctx)
}

func (d *demo) routes(targets int) string {
	routes, xmitqs := "routed_queues:\n  RQB1:\n    description: Data events to remote systems\n    routes:\n", "\nxmitqs:\n"
	for i, target := range d.targets[:targets] {
		routes += fmt.Sprintf("      - {xmitq: LNXBQ%d, remote_queue: EVENTS, remote_qmgr: %s}\n", i+1, target.QMgr)
		xmitqs += fmt.Sprintf("  LNXBQ%d:\n    channel: {svrconn: APP.SVRCONN, conname: %q}\n", i+1, target.Listen)
	}
	return routes + xmitqs
}

// settle waits until the routes stand as wanted and nothing is queued.
func (d *demo) settle(available []bool) (*display.Snapshot, error) {
	return d.await("the routes to settle", func(shown *display.Snapshot) bool {
		return slices.EqualFunc(shown.Queues[0].Routes, available, func(r display.Route, want bool) bool { return r.Available == want && r.Depth == 0 })
	})
}

func (d *demo) await(what string, done func(*display.Snapshot) bool) (*display.Snapshot, error) {
	ctx, cancel := context.WithTimeout(d.ctx, stepTimeout)
	defer cancel()
	for ; ; time.Sleep(20 * time.Millisecond) {
		var shown display.Snapshot
		if err := admin.Call(ctx, d.gateway.DataDir, command.Request{Command: "disp"}, nil, &shown); err != nil {
			return nil, fmt.Errorf("wait for %s: %w", what, err)
		}
		if done(&shown) {
			return &shown, nil
		}
	}
}

func asPut(body []byte) (mq.Descriptor, []byte) { return mq.NewDescriptor(), body }

// put puts the next numbers, each in the message that wrap makes of it.
func (d *demo) put(to *node, queue string, wrap func(body []byte) (mq.Descriptor, []byte)) error {
	conn, err := to.dial(d.ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	for range perStep {
		descriptor, body := wrap([]byte(strconv.Itoa(d.sent)))
		put := &wire.Put1{Object: wire.NewObject(mq.ObjectQueue, queue, ""), Put: *client.NewPut(descriptor, mq.PutNoSyncpoint, len(body))}
		if _, err := conn.Put1(put, bytes.NewReader(body)); err != nil {
			return err
		}
		d.sent++
	}
	return conn.Disconnect()
}

func (d *demo) count() error {
	fmt.Fprintln(d.Out, "== Read every target.")
	times, arrived := map[string]int{}, 0
	for _, target := range d.targets {
		bodies, err := target.takeAll(d.ctx, "EVENTS")
		if err != nil {
			return err
		}
		for _, body := range bodies {
			times[body]++
		}
		arrived += len(bodies)
		fmt.Fprintf(d.Out, "%s has %d\n", target.QMgr, len(bodies))
	}
	lost, doubled := d.sent-len(times), arrived-len(times)
	fmt.Fprintf(d.Out, "%d put, %d arrived, %d lost, %d duplicated\n", d.sent, arrived, lost, doubled)
	if lost != 0 || doubled != 0 {
		return errors.New("not every message arrived exactly once")
	}
	return nil
}

func (d *demo) invite() {
	fmt.Fprintf(d.Out, `
== It keeps running until Ctrl-C. In another terminal:
export MQSERVER='%s'
export ZMQDR_DATA_DIR=%s
echo hello | zmqdr put RQB1
zmqdr disp --watch

Edit %s and watch it reload.
The status page is at http://%s/
`, d.gateway.mqServer(), d.gateway.DataDir, d.gateway.Routes, d.gateway.HTTP)
	for _, target := range d.targets {
		fmt.Fprintf(d.Out, "Read %s with: MQSERVER='%s' zmqdr get EVENTS\n", target.QMgr, target.mqServer())
	}
}
