package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/discover"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/xmitq"
)

const (
	poolPoll = 250 * time.Millisecond
	// lookAgainAfter is how long a store that could not be served is left, if the routing file does
	// not change.
	lookAgainAfter = 10 * time.Minute
	// adoptAgainAfter is the same for one that holds only what this gateway could not deliver.
	adoptAgainAfter = time.Minute
)

// PoolOptions put the store in PostgreSQL, if URL is set.
type PoolOptions struct {
	URL, Name         string
	Lease, AdoptAfter time.Duration
	MaxBytes          int64
}

// claimer claims the stores of a pool that this gateway can serve, and remembers those that it
// cannot. One goroutine uses it at a time.
type claimer struct {
	*Options
	stopping context.Context
	pool     *xmitq.Pool // nil until it has connected
	left     map[string]leftStore
	awayAt   time.Time // when the database last failed it

	last         lastStore
	awaitedEpoch int64 // of the lease on the last store that it waits to end
	awaitedSince time.Time
}

type leftStore struct {
	reason, digest string
	until          time.Time
}

func (c *claimer) connect() (err error) {
	if err := os.MkdirAll(c.DataDir, 0o700); err != nil {
		return fmt.Errorf("create the data directory: %w", err)
	}
	keys, err := xmitq.ReadKeys(c.KeyFile)
	if err != nil {
		return err
	}
	c.last = recall(c.DataDir)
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

// claimOrCreate fails with [xmitq.ErrLocked] while the gateway must wait for a store.
func (c *claimer) claimOrCreate(ctx context.Context) (*xmitq.Store, error) {
	stores, err := c.join(ctx)
	if err != nil {
		c.awayAt = time.Now()
		return nil, err
	}
	if store, err := c.takeBack(ctx, stores); store != nil || err != nil {
		return store, err
	}
	if c.last.ID != "" && !c.Standby { // any other store may be one that a peer is coming back for
		c.Log.Warn("the store that this gateway last had is gone or cannot be had, so it makes another", "store", c.last.ID)
		return c.pool.Create(ctx)
	}
	for _, l := range stores {
		if !c.isFree(l) {
			continue
		}
		if store, err := c.claimToServe(ctx, l); store != nil || err != nil {
			return store, err
		}
	}
	if c.Standby {
		return nil, fmt.Errorf("each store of pool %s %w", c.Pool.Name, xmitq.ErrLocked)
	}
	return c.pool.Create(ctx)
}

// join lists the pool's stores, if this gateway may be a member.
func (c *claimer) join(ctx context.Context) ([]xmitq.Listing, error) {
	if c.pool == nil {
		if err := c.connect(); err != nil {
			return nil, err
		}
	}
	if err := c.pool.CheckKeys(ctx, c.keys()); err != nil {
		return nil, err
	}
	return c.pool.Stores(ctx)
}

// keys reads the key file again, since it may have been rotated. If it is unreadable now, the
// result is nil, for which the pool uses the keys from the start.
func (c *claimer) keys() *xmitq.Keys {
	keys, _ := xmitq.ReadKeys(c.KeyFile)
	return keys
}

// isFree reports whether a store can be claimed to be served. When the database has been away, every
// lease has expired, so their owners get one term to renew them.
func (c *claimer) isFree(l xmitq.Listing) bool {
	return l.IsOpen() && !l.Owned && (l.Owner == "" || time.Since(c.awayAt) >= c.Pool.Lease)
}

func (c *claimer) claimToServe(ctx context.Context, l xmitq.Listing) (*xmitq.Store, error) {
	file, err := c.loadRoutes()
	if err != nil {
		return nil, err
	}
	return c.claim(ctx, l, file, false)
}

// claim returns nil for a store that another was first to, or that must be left. It fails if the
// database is away, or if the gateway starts without the store's key.
func (c *claimer) claim(ctx context.Context, l xmitq.Listing, file *conf.File, adopting bool) (*xmitq.Store, error) {
	if last, found := c.left[l.ID]; found && last.digest == file.Digest && time.Now().Before(last.until) {
		return nil, nil
	}
	store, err := c.pool.Claim(ctx, l, adopting, xmitq.Options{SkipDamagedLog: c.SkipDamagedLog && !adopting, Keys: c.keys()})
	if err == nil && !adopting && l.ID != c.last.ID {
		// Serving another's store makes its backlog this file's. An adopter can deliver just a part.
		if err = checkTargets(discover.ForBacklog(file, store), store, store.Queues()); err != nil {
			err = errors.Join(err, store.Close())
		}
	}
	switch {
	case err == nil:
		delete(c.left, l.ID)
		return store, nil
	case errors.Is(err, xmitq.ErrAway) || ctx.Err() != nil || errors.Is(err, xmitq.ErrKeyMissing) && !adopting:
		return nil, err
	case !errors.Is(err, xmitq.ErrLocked) && !errors.Is(err, xmitq.ErrLeaseLost):
		c.leave(l.ID, leftStore{err.Error(), file.Digest, time.Now().Add(lookAgainAfter)})
	}
	return nil, nil
}

func (c *claimer) leave(id string, why leftStore) {
	c.Log.Error("a store that has no owner is left alone", "store", id, "error", why.reason)
	c.left[id] = why
}

// checkTargets says which of a store's queues the file may not be meant for.
func checkTargets(file *conf.File, store *xmitq.Store, queues []*xmitq.Queue) (failure error) {
	for _, q := range queues {
		if display.IsLocal(file, channel.Namesake(q.Name())) {
			continue
		}
		if err := channel.CheckTarget(store, q.Name(), file); err != nil {
			failure = errors.Join(failure, fmt.Errorf("it holds %s on %s, %w; mend the file, or use zmqdr movemsgs", command.Counted(q.Depth(), "message"), q.Name(), err))
		}
	}
	return failure
}
