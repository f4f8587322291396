package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/internal/daemon"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/xmitq"
)

// playLoss shows a backlog outliving its gateway. The gateway that is lost is a process of its own,
// so that it can be killed.
func (d *demo) playLoss(dir string) error {
	pool := daemon.PoolOptions{URL: d.Store, Name: "demo-" + mq.RandomID().String()[:8], Lease: 2 * time.Second, AdoptAfter: time.Second}
	fmt.Fprintf(d.Out, "== 1. Start two gateways in pool %s, and the targets.\n", pool.Name)
	d.gateway.Pool = pool
	if err := d.start(); err != nil {
		return err
	}
	survivor := d.gateway
	doomed := newNode(dir, "DOOMED", d.Version)
	doomed.Routes, doomed.Pool = survivor.Routes, pool
	kill, err := doomed.spawn(d.ctx)
	if err != nil {
		return err
	}
	defer kill()

	fmt.Fprintf(d.Out, "== 2. Stop the targets. Put %d messages through DOOMED.\n", perStep)
	d.gateway = doomed
	err = errors.Join(d.targets[0].stop(), d.targets[1].stop(), d.put(d.gateway, "RQB1", asPut))
	d.gateway = survivor
	if err != nil {
		return err
	}
	fmt.Fprintln(d.Out, "== 3. Kill DOOMED, and delete its directory.")
	kill()
	if err := os.RemoveAll(doomed.DataDir); err != nil {
		return err
	}
	shown, err := d.await("an adoption", func(s *display.Snapshot) bool { return len(s.Store.Adopted) > 0 })
	if err != nil {
		return err
	}
	for _, x := range shown.Xmitqs[2:] {
		fmt.Fprintf(d.Out, "%s has adopted %s, with %d messages\n", survivor.QMgr, x.Name, x.Depth)
	}
	fmt.Fprintln(d.Out, "== 4. Bring the targets back.")
	if err := errors.Join(d.targets[0].start(d.ctx), d.targets[1].start(d.ctx)); err != nil {
		return err
	}
	_, err = d.await("the backlog to leave", func(s *display.Snapshot) bool { return len(s.Store.Adopted) == 0 })
	return err
}

// spawn runs the node as a child, and returns what kills that.
func (n *node) spawn(ctx context.Context) (kill func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self, "serve", "--routes", n.Routes, "--data-dir", n.DataDir, "--qmgr", n.QMgr, "--listen", n.Listen,
		"--store-pool", n.Pool.Name, "--lease", n.Pool.Lease.String(), "--log-format", "json")
	cmd.Env = append(os.Environ(), "ZMQDR_STORE="+n.Pool.URL) // where ps does not show it
	log, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	defer time.AfterFunc(stepTimeout, kill).Stop()
	for lines := json.NewDecoder(log); ; {
		var line struct{ Listen string }
		if err := lines.Decode(&line); err != nil {
			kill()
			return nil, fmt.Errorf("start %s: %w", n.QMgr, err)
		}
		if line.Listen != "" {
			n.Listen = line.Listen
			return kill, nil
		}
	}
}

// removeStores deletes the demo's own stores from the database, once its gateway has stopped.
func (d *demo) removeStores() error {
	impatient, giveUp := context.WithCancel(context.Background())
	giveUp()
	pool, err := xmitq.OpenPool(impatient, d.Store, xmitq.PoolOptions{Name: d.gateway.Pool.Name})
	if err != nil {
		return err
	}
	defer pool.Close()
	ctx := context.WithoutCancel(d.ctx)
	stores, err := pool.Stores(ctx)
	for _, l := range stores {
		store, failure := pool.Claim(ctx, l, true, xmitq.Options{TakeOverFor: "the demo's end"})
		if failure == nil {
			failure = errors.Join(store.MarkCopied(), store.Close(), pool.Delete(ctx, l.ID))
		}
		err = errors.Join(err, failure)
	}
	return err
}
