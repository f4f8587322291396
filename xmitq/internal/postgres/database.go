// Package postgres keeps stores in PostgreSQL: a row for each group is the journal, a table of keys the vault, and an epoch in each write the lease.
// schema.sql has the tables, and the statements that write.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"

	_ "embed"
)

//go:embed schema.sql
var schema string

const (
	schemaVersion = 1
	// answerTimeout is how long one try waits before it is repeated on another connection.
	answerTimeout  = 10 * time.Second
	connectTimeout = 3 * time.Second
	retryEvery     = 100 * time.Millisecond
	// lastChance is how long a process that is stopping keeps trying.
	lastChance = 3 * time.Second
	// Each store's journal, vault and lease use a connection at a time. All else shares so many.
	sharedConnections, idleConnections = 4, 6
)

// settings override whatever the server or the role has.
var settings = map[string]string{
	"synchronous_commit": "on", "default_transaction_isolation": "read committed",
	"client_min_messages": "warning", // a commit whose wait for a standby was cancelled says so only in a warning
	"statement_timeout":   "0",
	"lock_timeout":        "3s", // or repeats would pile up behind a commit that waits for a standby
}

// Errors of a write that its store's lease no longer covers.
var (
	errLeaseLost = fmt.Errorf("%w: another gateway has claimed the store, or it was deleted", seam.ErrLeaseLost)
	errWentBack  = fmt.Errorf("%w: the database has lost writes that it had confirmed, as after a failover to an asynchronous replica or a restore; "+
		"the messages in those are lost, and a channel whose marker is now missing waits for zmqdr resolve", seam.ErrLeaseLost)
	errNoFsync = errors.New("the database has fsync = off, so a power cut can corrupt it; turn that on")
)

// database is connections to whichever of the hosts is the primary. It is safe for concurrent use.
type database struct {
	config   *pgx.ConnConfig
	log      *slog.Logger
	stopping context.Context
	idle     chan *connection
	shared   chan struct{}
	trouble  atomic.Pointer[trouble] // the latest, or nil
}

type trouble struct {
	cause     error
	since, at time.Time // of the first failure, and of the last or of the end
	over      bool
}

type connection struct {
	*pgx.Conn
	warning error // since the last call began
}

func newDatabase(stopping context.Context, url string, log *slog.Logger) (*database, error) {
	config, err := pgx.ParseConfig(url)
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("a file that the database's URL names: %w", unreadable)
	} else if err != nil { // whose text may hold the password
		return nil, errors.New("the database's URL cannot be read; write postgres://USER@HOST1,HOST2/DB, with any of libpq's parameters after a ?")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "zmqdr")
	maps.Copy(config.RuntimeParams, settings)
	return &database{config: config, log: log, stopping: stopping, idle: make(chan *connection, idleConnections), shared: make(chan struct{}, sharedConnections)}, nil
}

func (d *database) connect(ctx context.Context) (_ *connection, err error) {
	select {
	case c := <-d.idle:
		return c, nil
	default:
	}
	c, config, connected := &connection{}, d.config.Copy(), new(atomic.Bool)
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { c.warning = errors.New(n.Message) }
	// pgx dials again only to cancel a call that it gives up on, and a commit must never be cancelled.
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if connected.Load() {
			return nil, errors.ErrUnsupported
		}
		return d.config.DialFunc(ctx, network, address)
	}
	if c.Conn, err = pgx.ConnectConfig(ctx, config); err != nil {
		return nil, err
	}
	connected.Store(true)
	var syncs bool
	if err = c.QueryRow(ctx, "SELECT current_setting('fsync')::boolean").Scan(&syncs); err == nil && !syncs {
		err = errNoFsync
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *connection) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.Close(ctx) // nothing is open on it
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
	return func(ctx context.Context, c *pgx.Conn) error { _, err := c.Exec(ctx, sql, args...); return err }
}

// try makes a call once. After [seam.ErrAway], it may or may not have taken effect.
func (d *database) try(ctx context.Context, use call) error {
	attempt, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	c, err := d.connect(attempt)
	if err == nil {
		c.warning = nil
		if err = use(attempt, c.Conn); c.warning == nil && !c.IsClosed() && !isPassing(err) {
			d.keep(c)
			return translate(err)
		}
		err = cmp.Or(err, c.warning)
		c.close()
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	d.closeIdle() // they are to the same server
	now := &trouble{cause: err, since: time.Now(), at: time.Now()}
	if before := d.trouble.Load(); before != nil && !before.over {
		now.since = before.since
	} else {
		d.log.Warn("the database is away", "error", err)
	}
	d.trouble.Store(now)
	return fmt.Errorf("%w: %w", seam.ErrAway, err)
}

func (d *database) keep(c *connection) {
	if t := d.trouble.Load(); t != nil && !t.over && d.trouble.CompareAndSwap(t, &trouble{at: time.Now(), over: true}) {
		d.log.Info("the database is back")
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

// isPassing knows the SQLSTATEs of a broken connection, a server that is read-only, a deadlock, a lack of resources, a lock's timeout and a shutdown.
func isPassing(err error) bool {
	code := codeOf(err)
	return slices.ContainsFunc([]string{"08", "25006", "40", "53", "55P03", "57"}, func(class string) bool { return strings.HasPrefix(code, class) })
}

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
		if err := d.try(ctx, use); !errors.Is(err, seam.ErrAway) {
			return err
		} else if t := d.trouble.Load(); d.stopping.Err() != nil && (time.Since(began) > lastChance || !t.over && time.Since(t.since) > lastChance) {
			return fmt.Errorf("gave up on the database: %s", err.Error()) // no longer ErrAway, which promises that nothing was stored
		}
	}
}

// ask is persist for callers of which there can be many.
func (d *database) ask(ctx context.Context, use call) error {
	select {
	case d.shared <- struct{}{}:
		defer func() { <-d.shared }()
		return d.persist(ctx, use)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// rowsInto fills a list of structs, by position.
func rowsInto[T any](list *[]T, sql string, args ...any) call {
	return func(ctx context.Context, c *pgx.Conn) (err error) {
		rows, _ := c.Query(ctx, sql, args...) // rows has the error
		*list, err = pgx.CollectRows(rows, pgx.RowToStructByPos[T])
		return err
	}
}

// prepare checks the schema's version. If create is set, it first makes one that is not there; of several at once, one does.
func (d *database) prepare(ctx context.Context, create bool) error {
	const lock, undefinedTable = 0x7A6D716472, "42P01" // "zmqdr"
	var version int
	read := func(ctx context.Context, c *pgx.Conn) error {
		return c.QueryRow(ctx, "SELECT version FROM zmqdr_schema").Scan(&version)
	}
	err := d.try(ctx, read)
	if codeOf(err) == undefinedTable && create {
		const duplicateTable = "42P07"
		if err = d.try(ctx, exec(fmt.Sprintf("SELECT pg_advisory_xact_lock(%d);\n%s", lock, schema))); err == nil || codeOf(err) == duplicateTable {
			err = d.try(ctx, read)
		} else {
			err = fmt.Errorf("create zmqdr's tables, for which the user needs CREATE on a schema in its search_path: %w", err)
		}
	}
	switch t := d.trouble.Load(); {
	case codeOf(err) == undefinedTable:
		return errors.New("the database holds no store of zmqdr's; check its name and the search_path")
	case errors.Is(err, seam.ErrAway) && (errors.Is(err, errNoFsync) || codeOf(err) != "" && !isPassing(err)):
		return t.cause // a refused login, say, which waiting will not mend
	case err == nil && version > schemaVersion:
		return fmt.Errorf("the database has schema %d and this version reads up to %d; use a newer zmqdr", version, schemaVersion)
	}
	return err
}
