// Package daemon wires a gateway's parts together, and starts, reloads and stops them in order.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway"
	"github.com/zmqdr/zmqdr/internal/admin"
	"github.com/zmqdr/zmqdr/internal/audit"
	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/ops"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/trace"
	"github.com/zmqdr/zmqdr/routing"
	"github.com/zmqdr/zmqdr/xmitq"
)

// firstAttempts is how long opens wait after a start, so that the first channel up does not take every handle.
const firstAttempts = 2 * time.Second

// Options are what cannot change while a gateway runs.
type Options struct {
	Routes, DataDir string
	QMgr, Version   string
	Listen, HTTP    string // HTTP may be empty

	Standby, AllowAnonymous, SkipDamagedLog bool
	MinFree                                 int64
	// Drain is how long the gateway may quiesce for when it is told to stop.
	Drain time.Duration
	Pool  PoolOptions
	// Each of these files is optional.
	KeyFile, AuditLog, HTTPConfig string

	Log     *slog.Logger
	Reload  <-chan os.Signal   // may be nil
	Started func(at Addresses) // may be nil

	audit *slog.Logger
}

// Addresses are those that a gateway listens on.
type Addresses struct{ MQ, HTTP string }

// Run serves until ctx ends, and returns once everything has stopped and is saved.
func Run(ctx context.Context, o Options) (err error) {
	if _, err := o.loadRoutes(); err != nil {
		return err
	} else if err := admin.CheckHTTPConfig(o.HTTPConfig); err != nil {
		return err
	}
	audits, closeAudits, err := audit.Open(o.AuditLog, o.Log)
	if o.audit = audits; err != nil {
		return err
	}
	defer closeAudits()
	stopping, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	keepWaiting := context.AfterFunc(ctx, stop)
	claims := &claimer{Options: &o, stopping: stopping, left: map[string]leftStore{}}
	defer claims.close()
	store, err := o.awaitStore(ctx, claims)
	if store == nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	debug.FreeOSMemory()        // recovery read both log files, and an idle gateway would hold that memory for minutes
	file, err := o.loadRoutes() // again, since a standby may have waited for weeks
	if err != nil {
		return err
	}
	l, err := o.listen()
	defer l.close()
	if err != nil {
		return err
	}
	keepWaiting() // for the database, also while it drains
	return o.serve(ctx, stop, claims, store, file, l)
}

// serve drains and returns once asked ends. giveUp ends the waits for a database that is away.
func (o *Options) serve(asked context.Context, giveUp func(), claims *claimer, store *xmitq.Store, file *conf.File, l listeners) error {
	ctx, stop := context.WithCancel(context.WithoutCancel(asked))
	defer stop()
	context.AfterFunc(ctx, giveUp)
	hub, ready := &trace.Hub{}, make(chan struct{})
	channels, inbound := channel.NewSet(store, o.Log, hub.Tap), &link.Meter{Tap: hub.Tap}
	defer channels.Close() // after the workers, which may start channels
	g := gateway.New(gateway.Options{
		QMgr: o.QMgr, Store: store, Table: routing.NewTable(file, nil), State: channels.RouteState, Ready: ready, Log: o.Log, Meter: inbound, Audit: o.audit,
	})
	operator, err := ops.New(ops.Parts{
		QMgr: o.QMgr, Version: o.Version, Gateway: g, Inbound: inbound, Store: store, Channels: channels, Trace: hub, Log: o.Log, Life: ctx, Exit: stop, Audit: o.audit,
	})
	if err != nil {
		return err
	}
	var workers sync.WaitGroup
	var gatewayErr, httpErr error
	workers.Go(func() { defer stop(); gatewayErr = g.Serve(ctx, l.mq) })
	workers.Go(func() { admin.ServeControl(ctx, l.control, operator) })
	workers.Go(func() { conf.Watch(ctx, o.Routes, file.Digest, o.Reload, o.reloader(operator)) })
	workers.Go(operator.Run)
	if claims.pool != nil {
		workers.Go((&adopter{claimer: claims, host: operator, guests: map[string]*guest{}}).run)
	}
	workers.Go(func() {
		defer close(ready)
		patience, cancel := context.WithTimeout(ctx, firstAttempts)
		defer cancel()
		operator.AwaitDiscovery(patience)
		channels.AwaitFirstAttempts(patience)
	})
	if l.http != nil {
		workers.Go(func() { defer stop(); httpErr = admin.ServeHTTP(ctx, l.http, o.HTTPConfig, operator) })
	}
	o.announce(l.addresses(), store, file)

	select {
	case <-asked.Done():
	case <-ctx.Done(): // by quiesce --exit, or a listener that failed
	case <-store.Failed():
	}
	notify(systemd.SdNotifyStopping)
	if o.Drain > 0 && ctx.Err() == nil && store.Err() == nil {
		// Do logs what is left, which stays in the store.
		_, _ = operator.Do(ctx, command.Request{Command: "quiesce", Timeout: o.Drain}, func(string) {})
	}
	stop()
	o.Log.Info("the gateway is stopping")
	workers.Wait()
	return errors.Join(gatewayErr, httpErr)
}

func (o *Options) announce(at Addresses, store *xmitq.Store, file *conf.File) {
	o.warn(file)
	o.Log.Info("the gateway is ready", "qmgr", o.QMgr, "listen", at.MQ, "http", at.HTTP,
		"data_dir", o.DataDir, "store", store.ID(), "digest", file.Digest, "version", o.Version)
	notify(systemd.SdNotifyReady + "\nSTATUS=serving " + at.MQ)
	if o.Started != nil {
		o.Started(at)
	}
}

func notify(state string) { _, _ = systemd.SdNotify(false, state) } // systemd reports a missing notification itself

func (o *Options) warn(file *conf.File) {
	for _, warning := range file.Warnings {
		o.Log.Warn("the routing file has a warning", "warning", warning)
	}
}

func (o *Options) reloader(operator *ops.Operator) func(*conf.File, error) {
	return func(file *conf.File, err error) {
		if err == nil {
			err = o.checkExposure(file)
		}
		if err != nil {
			o.Log.Error("the routing file was refused; the last good one stays in use", "error", err)
			operator.Reject(err)
			return
		}
		o.warn(file)
		operator.Apply(file)
		o.Log.Info("the routing file was reloaded", "digest", file.Digest)
	}
}

func (o *Options) loadRoutes() (*conf.File, error) {
	file, err := conf.Load(o.Routes)
	if err != nil {
		return nil, err
	}
	return file, o.checkExposure(file)
}

func (o *Options) checkExposure(file *conf.File) error {
	if tls := file.Inbound.TLS; o.AllowAnonymous || len(file.Users) > 0 || file.Home.VerifiesLogins() || tls != nil && tls.ClientCAFile != "" && file.Inbound.TLSChannels == nil {
		return nil
	}
	address, err := net.ResolveTCPAddr("tcp", o.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w; write HOST:PORT", err)
	}
	if !address.IP.IsLoopback() {
		return fmt.Errorf("--listen %s is beyond loopback, and %s lets anyone in; add users, home.login: verify, or inbound.tls.client_ca_file for every channel, or give --allow-anonymous", o.Listen, o.Routes)
	}
	return nil
}
