// Package gateway accepts MQ applications and gives each of their calls its meaning.
//
// Each socket has a goroutine that reads, and each conversation one that serves
// its calls in order. [Gateway.Serve] owns the first kind, and they own the second.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/internal/descriptors"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// Options are all required, except Log, Meter and Dial.
type Options struct {
	QMgr  string // the name that applications connect to
	Store *xmitq.Store
	Table *routing.Table
	// State is asked about each route at each choice, and must not block.
	State func(*routing.Route) routing.State
	// Ready is closed when routes may be chosen. Until then, opens wait.
	Ready <-chan struct{}
	Log   *slog.Logger
	Meter *link.Meter
	// Dial replaces TCP for the connections to the home queue manager.
	Dial func(ctx context.Context, address string) (net.Conn, error)
}

// Gateway is the server side of MQ's client protocol. It is safe for concurrent use.
type Gateway struct {
	qmgr, qmgrID string
	store        *xmitq.Store
	table        atomic.Pointer[routing.Table]
	state        func(*routing.Route) routing.State
	ready        <-chan struct{}
	log          *slog.Logger
	meter        *link.Meter
	dial         client.Network

	ids          *idSource
	passwords    passwordChecker
	certificates certificateCache
	receiving    budget
	refusals     refusalLog
	home         homeWatch
	quiescing    atomic.Bool
	share        atomic.Pointer[share]
	limitSet     chan struct{} // wakes the mover after quiescing or share has changed

	// mu is taken before any socket's or conversation's, and is never held across I/O.
	mu            sync.Mutex
	sockets       map[*socket]struct{}
	conversations map[mq.ID]*conversation // connected ones
	locals        map[string]*localUse
	doomedQueues  []*xmitq.Queue
}

// New returns a gateway that is not yet serving.
func New(o Options) *Gateway {
	g := &Gateway{
		qmgr: o.QMgr, store: o.Store, state: o.State, ready: o.Ready, dial: o.Dial,
		log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)), meter: cmp.Or(o.Meter, &link.Meter{}), ids: newIDSource(o.QMgr),
		sockets: map[*socket]struct{}{}, conversations: map[mq.ID]*conversation{}, locals: map[string]*localUse{},
		limitSet: make(chan struct{}, 1),
	}
	g.qmgrID = queueManagerID(o.QMgr, o.Store)
	g.passwords.turn, g.home.tried = make(chan struct{}, 1), make(chan struct{})
	g.home.meter = &link.Meter{Name: "home", Tap: g.meter.Tap}
	g.table.Store(o.Table)
	return g
}

// Table returns the table in use.
func (g *Gateway) Table() *routing.Table { return g.table.Load() }

// SetTable puts a new table in use. Open handles keep their routes.
func (g *Gateway) SetTable(t *routing.Table) { g.table.Store(t) }

// Serve accepts applications until ctx ends. It then lets the calls in progress
// finish, backs out what is uncommitted, and returns once every connection is gone.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener) error {
	if err := g.dropTemporaryQueues(); err != nil {
		return err
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	guarded := descriptors.Guard(listener, func(cause error) { g.refused(cause) })
	workers.Go(func() { g.watchHome(ctx) })
	workers.Go(func() { g.moveApplications(ctx) })
	for {
		conn, err := guarded.Accept()
		switch {
		case err == nil:
			workers.Go(func() { g.serveSocket(ctx, conn) })
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			// Probably out of file descriptors, which passes.
			g.refused(mq.ResourceProblem.Because("accept a connection: %w", err))
			time.Sleep(50 * time.Millisecond)
		}
	}
}
