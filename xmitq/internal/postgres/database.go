// Package postgres keeps stores in PostgreSQL: a row for each group is the journal, a table of keys
// the vault, and an epoch in each write the lease. schema/ has the tables, and the statements
// that write.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/semaphore"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

const (
	// answerTimeout is how long one try waits before it is repeated on another connection.
	answerTimeout = 10 * time.Second
	retryEvery    = 100 * time.Millisecond
	// lastChance is how long a process that is stopping keeps trying.
	lastChance = 3 * time.Second
	// Each store's journal, vault and lease use a connection at a time. All else shares so many.
	sharedConnections, idleConnections = 4, 8
)

// SQLSTATEs.
const lockTimeout, diskFull, tooManyConnections = "55P03", "53100", "53300"

// Errors of a write that its store's lease no longer covers.
var (
	errLeaseLost = fmt.Errorf("%w: another gateway has claimed the store, or it was deleted", seam.ErrLeaseLost)
	errWentBack  = fmt.Errorf("%w: the database has lost writes that it had confirmed, as after a failover to an asynchronous replica or a restore; "+
		"the messages in those are lost, and a channel whose marker is now missing waits for zmqdr resolve", seam.ErrLeaseLost)
)

// database is connections to whichever of the hosts is the primary. It is safe for concurrent use.
//
// It keeps its own idle connections. A pgxpool bounds all of them, so a lease's renewal could wait
// behind other calls, and its Close can wait 15 s for a server that is silent.
type database struct {
	hosts    *hosts
	log      *slog.Logger
	stopping context.Context
	idle     chan *connection
	shared   *semaphore.Weighted
	trouble  atomic.Pointer[trouble] // the latest, or nil

	refusedForRoom atomic.Bool // a write has met a full disk, and nothing has been done about it
}

type trouble struct {
	cause     error
	since, at time.Time // of the first failure, and of the last or of the end
	over      bool
}

func newDatabase(stopping context.Context, url string, log *slog.Logger) (*database, error) {
	hosts, err := parseHosts(url)
	if err != nil {
		return nil, err
	}
	return &database{hosts: hosts, log: log, stopping: stopping, idle: make(chan *connection, idleConnections), shared: semaphore.NewWeighted(sharedConnections)}, nil
}

// connect prefers an idle connection. If the server has no more to give, it waits for one of its own.
func (d *database) connect(ctx context.Context) (*connection, error) {
	select {
	case c := <-d.idle:
		return c, nil
	default:
	}
	c, err := d.hosts.connect(ctx)
	if codeOf(err) != tooManyConnections {
		return c, err
	}
	select {
	case c := <-d.idle:
		return c, nil
	case <-ctx.Done():
	case <-time.After(time.Second):
	}
	return nil, err
}

func (d *database) closeIdle() {
	for {
		select {
		case c := <-d.idle:
			c.close()
		default:
			return
		}
	}
}

// call is one statement.
type call func(context.Context, *pgx.Conn) error

func exec(sql string, args ...any) call {
	return func(ctx context.Context, c *pgx.Conn) error {
		_, err := c.Exec(ctx, sql, args...)
		return err
	}
}

// try makes a call once. After [seam.ErrAway], it may or may not have taken effect.
func (d *database) try(ctx context.Context, use call) error {
	c, err := d.connect(ctx)
	if err == nil {
		err = c.run(ctx, use)
		switch {
		case c.warning != nil || c.IsClosed() || isAmong(err, serverGone):
			err = cmp.Or(err, c.warning)
			c.close()
			if ctx.Err() == nil {
				d.closeIdle() // they are to the same server
			}
		case isAmong(err, serverBusy):
			d.keep(c)
			if codeOf(err) == diskFull {
				d.refusedForRoom.Store(true)
			}
		default:
			d.keep(c)
			d.endTrouble()
			return translate(err)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	now := &trouble{cause: err, since: time.Now(), at: time.Now()}
	if before := d.trouble.Load(); before != nil && !before.over {
		now.since = before.since
	} else {
		d.log.Warn("the database is away", "error", err)
	}
	d.trouble.Store(now)
	return fmt.Errorf("%w: %w", seam.ErrAway, err)
}

func (d *database) endTrouble() {
	if t := d.trouble.Load(); t != nil && !t.over && d.trouble.CompareAndSwap(t, &trouble{at: time.Now(), over: true}) {
		d.log.Info("the database is back")
	}
}

func (d *database) keep(c *connection) {
	if c.IsClosed() {
		return
	}
	select {
	case d.idle <- c:
	default:
		c.close()
	}
}

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

// The classes of SQLSTATE that waiting may mend.
var (
	// A broken connection, a server that is read-only, and a shutdown.
	serverGone = []string{"08", "25006", "57"}
	// A deadlock, a lack of resources, and a lock's timeout. The connection is still good.
	serverBusy = []string{"40", "53", lockTimeout}
)

func isAmong(err error, classes []string) bool {
	code := codeOf(err)
	return slices.ContainsFunc(classes, func(class string) bool { return strings.HasPrefix(code, class) })
}

func isPassing(err error) bool { return isAmong(err, serverGone) || isAmong(err, serverBusy) }

func translate(err error) error {
	switch codeOf(err) {
	case "ZQ001":
		return errLeaseLost
	case "ZQ002":
		return errWentBack
	}
	return err
}

// persist repeats a call until the database has answered it, or ctx ends, or the process is stopping.
func (d *database) persist(ctx context.Context, use call) error {
	for began := time.Now(); ; time.Sleep(retryEvery) {
		err := d.try(ctx, use)
		if !errors.Is(err, seam.ErrAway) {
			return err
		}
		t := d.trouble.Load()
		if d.stopping.Err() != nil && (time.Since(began) > lastChance || !t.over && time.Since(t.since) > lastChance) {
			return fmt.Errorf("gave up on the database: %s", err.Error()) // no longer ErrAway, which promises that nothing was stored
		}
	}
}

// ask is persist for callers of which there can be many.
func (d *database) ask(ctx context.Context, use call) error {
	if d.shared.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer d.shared.Release(1)
	return d.persist(ctx, use)
}

// rowsInto fills a list of structs, by position.
func rowsInto[T any](list *[]T, sql string, args ...any) call {
	return func(ctx context.Context, c *pgx.Conn) (err error) {
		rows, _ := c.Query(ctx, sql, args...) // rows has the error
		*list, err = pgx.CollectRows(rows, pgx.RowToStructByPos[T])
		return err
	}
}
