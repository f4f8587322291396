package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/discover"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/xmitq"
)

const (
	poolPoll = 250 * time.Millisecond
	// lookAgainAfter is how long a store that could not be served is left, if the routing file does not change.
	lookAgainAfter = 10 * time.Minute
)

// PoolOptions put the store in PostgreSQL, if URL is set.
type PoolOptions struct {
	URL, Name         string
	Lease, AdoptAfter time.Duration
	MaxBytes          int64
}

// claimer claims the stores of a pool that this gateway can serve, and remembers those that it cannot. One goroutine uses it at a time.
type claimer struct {
	*Options
	stopping context.Context
	pool     *xmitq.Pool // nil until it has connected
	left     map[string]leftStore
	awayAt   time.Time // when it last failed to connect
}

type leftStore struct {
	reason, digest string
	at             time.Time
}

func (c *claimer) connect() (err error) {
	if err := os.MkdirAll(c.DataDir, 0o700); err != nil {
		return fmt.Errorf("create the data directory: %w", err)
	}
	keys, err := xmitq.ReadKeys(c.KeyFile)
	if err != nil {
		return err
	}
	host, _ := os.Hostname() // it is only shown
	c.pool, err = xmitq.OpenPool(c.stopping, c.Pool.URL, xmitq.PoolOptions{
		Name: c.Pool.Name, Owner: fmt.Sprintf("%s on %s, process %d", c.QMgr, host, os.Getpid()),
		Lease: c.Pool.Lease, MaxBytes: c.Pool.MaxBytes, DataDir: c.DataDir, Log: c.Log, Keys: keys,
	})
	if _, absent := os.Stat(filepath.Join(c.DataDir, "store.json")); err == nil && absent == nil {
		c.Log.Warn("the data directory holds a local store, which is not served; zmqdr movemsgs takes over any messages in it", "data_dir", c.DataDir)
	}
	return err
}

func (c *claimer) close() {
	if c.pool != nil {
		c.pool.Close()
	}
}

// claimOrCreate fails with [xmitq.ErrLocked] for a standby that must wait.
func (c *claimer) claimOrCreate(ctx context.Context) (*xmitq.Store, error) {
	if c.pool == nil {
		if err := c.connect(); err != nil {
			c.awayAt = time.Now()
			return nil, err
		}
	}
	stores, err := c.pool.Stores(ctx)
	if err != nil {
		return nil, err
	}
	for _, l := range stores {
		// When the database has been away, every lease has expired. Their owners get one term to renew them.
		if !l.IsOpen() || l.Owned || l.Owner != "" && time.Since(c.awayAt) < c.Pool.Lease {
			continue
		}
		file, err := c.loadRoutes()
		if err != nil {
			return nil, err
		} else if store, err := c.claim(ctx, l, file, false); store != nil || err != nil {
			return store, err
		}
	}
	if c.Standby {
		return nil, fmt.Errorf("each store of pool %s %w", c.Pool.Name, xmitq.ErrLocked)
	}
	return c.pool.Create(ctx)
}

// claim returns nil for a store that another was first to, or that must be left. It fails if the database is away.
// It also fails if the gateway starts without the store's key, since it would go on to make a store that is plain.
func (c *claimer) claim(ctx context.Context, l xmitq.Listing, file *conf.File, adopting bool) (*xmitq.Store, error) {
	if last, found := c.left[l.ID]; found && last.digest == file.Digest && time.Since(last.at) < lookAgainAfter {
		return nil, nil
	}
	keys, _ := xmitq.ReadKeys(c.KeyFile) // they may have been rotated; if the file is unreadable now, those from the start are used
	store, err := c.pool.Claim(ctx, l, adopting, xmitq.Options{SkipDamagedLog: c.SkipDamagedLog && !adopting, Keys: keys})
	if err == nil {
		if err = definesAll(discover.ForBacklog(file, store), store); err == nil {
			delete(c.left, l.ID)
			return store, nil
		}
		err = errors.Join(err, store.Close())
	}
	switch {
	case errors.Is(err, xmitq.ErrAway) || ctx.Err() != nil || errors.Is(err, xmitq.ErrKeyMissing) && !adopting:
		return nil, err
	case !errors.Is(err, xmitq.ErrLocked) && !errors.Is(err, xmitq.ErrLeaseLost):
		c.Log.Error("a store that has no owner is left alone", "store", l.ID, "error", err)
		c.left[l.ID] = leftStore{err.Error(), file.Digest, time.Now()}
	}
	return nil, nil
}

func definesAll(file *conf.File, store *xmitq.Store) error {
	for _, q := range store.Queues() {
		if name, _, _ := strings.Cut(q.Name(), "@"); file.Xmitqs[name] == nil && !display.IsLocal(file, name) {
			return fmt.Errorf("it holds %s on %s, which the routing file does not define; define that, or use zmqdr movemsgs", command.Counted(q.Depth(), "message"), name)
		}
	}
	return nil
}
