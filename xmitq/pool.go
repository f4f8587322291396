package xmitq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/xmitq/internal/postgres"
	"github.com/zmqdr/zmqdr/xmitq/note"
)

// Pool is the stores, in PostgreSQL, of the gateways that share a routing file. It is safe for
// concurrent use.
type Pool struct {
	backend *postgres.Pool
	log     *slog.Logger
	keys    *Keys
}

// PoolOptions are optional.
type PoolOptions struct {
	// Name is the pool's. With it, the database's tables are made if they are not there. Without,
	// any pool's stores can be looked at.
	Name string
	// Owner names this process to those who list the stores.
	Owner string
	// Lease is how long a store stays this process's after the database last heard from it. 0 is 5 s.
	Lease time.Duration
	// MaxBytes is what each store may hold, after compression, before puts are refused. 0 is no limit.
	MaxBytes int64
	// DataDir is where damaged messages are set aside.
	DataDir string
	// Keys are as [Options.Keys], for each store that is claimed without any.
	Keys *Keys
	Log  *slog.Logger

	logSize int64
}

// What a pool shows.
type (
	// Listing is a store as its database shows it.
	Listing = postgres.Listing
	// Standing is how an open store stands with its database.
	Standing = postgres.Standing
	// PoolBranches is the table through which any gateway of a pool can decide an XA branch.
	PoolBranches = postgres.Branches
	// PoolBranch is a row of that table.
	PoolBranch = postgres.Branch
)

// OpenPool connects to a database, by a URL like libpq's. It fails with [ErrAway] if
// waiting may help. From then on the pool's stores wait for a database that is away, until stopping
// ends.
func OpenPool(stopping context.Context, url string, o PoolOptions) (*Pool, error) {
	log := Options{Log: o.Log}.logger()
	backend, err := postgres.Open(stopping, url, postgres.Options{
		Name: o.Name, Create: o.Name != "", Owner: cmp.Or(o.Owner, "a command"), Lease: cmp.Or(o.Lease, 5*time.Second),
		MaxBytes: cmp.Or(o.MaxBytes, 1<<60), LogSize: cmp.Or(o.logSize, defaultLogSize), DataDir: o.DataDir, Log: log,
	})
	if err != nil {
		return nil, err
	}
	return &Pool{backend, log, o.Keys}, nil
}

// Close comes after that of each store.
func (p *Pool) Close() { p.backend.Close() }

// Stores lists the pool's stores, the one that a starting gateway should prefer first. It also
// learns the latest shared notes.
func (p *Pool) Stores(ctx context.Context) ([]Listing, error) {
	if err := p.backend.ReadNotes(ctx); err != nil {
		return nil, err
	}
	return p.backend.Stores(ctx)
}

// Notes returns those that hold for the whole pool, as [Store.Shared] does. A write gives up when
// ctx ends.
func (p *Pool) Notes(ctx context.Context) note.Book { return p.backend.Notes(ctx) }

// CheckKeys fails with [ErrKeyMissing] if the pool has encrypted stores, and keys open none of them.
// nil stands for the pool's own.
func (p *Pool) CheckKeys(ctx context.Context, keys *Keys) error {
	return cmp.Or(keys, p.keys).CheckPool(func(key []byte) ([][]byte, error) { return p.backend.Records(ctx, key) })
}

// Create makes a store and opens it.
func (p *Pool) Create(ctx context.Context) (*Store, error) {
	member, err := p.backend.Create(ctx)
	if err != nil {
		return nil, err
	}
	return p.open(member, Options{})
}

// Claim opens a store that has no owner, or fails with [ErrLocked]. Unless it is for adopting, it
// must not be retired.
func (p *Pool) Claim(ctx context.Context, l Listing, adopting bool, opts Options) (*Store, error) {
	member, err := p.backend.Claim(ctx, l, adopting)
	if err != nil {
		return nil, err
	}
	err = member.OpensFor(opts.TakeOverFor)
	if err == nil && opts.TakeOverFor != "" {
		err = refuseBranches(member)
	} else if member.IsRetired() && !adopting { // as it can be since it was listed
		err = fmt.Errorf("store %s %w, by the gateway that will delete it", l.ID, ErrLocked)
	}
	if err != nil {
		return nil, errors.Join(err, member.Release())
	}
	return p.open(member, opts)
}

// refuseBranches keeps a branch in the pool, since any of its gateways may confirm a decision on it.
func refuseBranches(member *postgres.Store) error {
	branches, err := member.Branches().Own()
	if len(branches) > 0 {
		return fmt.Errorf("store %s has %d prepared XA branches; serve it until they are decided", member.Identity().ID, len(branches))
	}
	return err
}

func (p *Pool) open(member *postgres.Store, opts Options) (*Store, error) {
	opts.Log = p.log.With("store", member.Identity().ID)
	opts.Keys = cmp.Or(opts.Keys, p.keys)
	s, err := openOn(member, "the database, "+member.Identity().ID+",", opts)
	if err != nil {
		return nil, err
	}
	s.Takeovers.shared = p.backend.Notes(s.failed)
	member.Report(func() map[string]int {
		depths := map[string]int{}
		for _, q := range s.Queues() {
			depths[q.name] = q.Depth()
		}
		return depths
	})
	return s, nil
}

// Delete removes a store that is retired or taken over.
func (p *Pool) Delete(ctx context.Context, id string) error { return p.backend.Delete(ctx, id) }

// Verify is [Verify] for a store that has no owner. It holds the lease meanwhile.
func (p *Pool) Verify(ctx context.Context, l Listing, progress func(done, total int)) (Report, error) {
	member, err := p.backend.Claim(ctx, l, l.Adopted)
	if err != nil {
		return Report{}, err
	}
	v, err := newVerifier(member, l.ID, p.keys, nil, progress)
	if err != nil {
		return Report{}, err
	}
	return v.verify(ctx)
}

// Salvage is [Salvage] for a store that has no owner. It marks that as taken over, so that no
// gateway adopts it.
func (p *Pool) Salvage(ctx context.Context, l Listing, newDir string, progress func(done, total int), distrust func(*Store) error) (Report, error) {
	const taker = "a salvage"
	member, err := p.backend.Claim(ctx, l, l.Adopted)
	if err != nil {
		return Report{}, err
	}
	if err := member.OpensFor(taker); err != nil {
		return Report{}, errors.Join(err, member.Release())
	}
	v, err := newVerifier(member, l.ID, p.keys, nil, progress)
	if err != nil {
		return Report{}, err
	}
	if l.Branches > 0 {
		v.report.Findings = append(v.report.Findings, "it has XA branches; give zmqdr resolve any decision that the table zmqdr_branches holds for them")
	}
	return v.salvage(ctx, newDir, distrust, func() error {
		if err := member.MarkTakenOver(taker); err != nil {
			return err
		}
		return member.MarkCopied()
	})
}

// Choose returns the store with an id, or for "" the only one.
func (p *Pool) Choose(ctx context.Context, pool, id string) (Listing, error) {
	stores, err := p.Stores(ctx)
	stores = slices.DeleteFunc(stores, func(l Listing) bool { return !l.Is(pool, id) })
	switch {
	case err != nil:
		return Listing{}, err
	case len(stores) == 0:
		return Listing{}, errors.New("the database has no such store; zmqdr stores lists them")
	case len(stores) > 1:
		return Listing{}, fmt.Errorf("the database has %d stores; give --store-id one of those that zmqdr stores lists", len(stores))
	}
	return stores[0], nil
}
