package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/zmqdr/zmqdr/xmitq/internal/disk"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

const renewalsInATerm = 5

// Store is a [seam.Backend].
type Store struct {
	pool     *Pool
	db       *database
	epoch    int64
	identity seam.Identity
	state    string
	taker    string

	// life ends when the lease is lost or given up.
	life    context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup
	renewal atomic.Pointer[renewal]
	depths  atomic.Pointer[func() map[string]int]
	stalled atomic.Int64 // calls on the table of branches that have waited for half a lease
	reports atomic.Int64 // how many it has tried to publish

	journal journal
	vault   vault
	room    room
}

// renewal is the last time that the database confirmed the lease.
type renewal struct {
	began    time.Time
	took     time.Duration
	standbys string // synchronous_standby_names
}

func startStore(p *Pool, id string, epoch, appends, vaultWrites int64) *Store {
	s := &Store{pool: p, db: p.db, epoch: epoch, identity: seam.Identity{ID: id}}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.journal = journal{store: s, ends: map[uint64]int64{}}
	s.vault = vault{store: s, sizes: map[uint64]extent{}}
	s.room.db = p.db
	s.journal.writes.Store(appends)
	s.vault.writes.Store(vaultWrites)
	s.renewal.Store(&renewal{began: time.Now()})
	s.workers.Go(func() { s.every(p.options.Lease/renewalsInATerm, s.renew) })
	s.workers.Go(func() { s.every(time.Second, func() { s.room.tend(s.life) }) })
	return s
}

func (s *Store) inspect(ctx context.Context) error {
	var salt int64
	err := s.db.try(ctx, func(ctx context.Context, c *pgx.Conn) error {
		return c.QueryRow(ctx, `SELECT created, salt, state, taker FROM zmqdr_stores WHERE id = $1`, s.identity.ID).Scan(&s.identity.Created, &salt, &s.state, &s.taker)
	})
	if err != nil {
		return err
	}
	s.identity.Salt = uint64(salt)
	s.identity.Created = s.identity.Created.UTC()
	return s.vault.measure()
}

func (s *Store) every(period time.Duration, chore func()) {
	tick := time.NewTicker(period)
	defer tick.Stop()
	for {
		chore()
		select {
		case <-s.life.Done():
			return
		case <-tick.C:
		}
	}
}

// renew only keeps others from claiming. What makes a write safe is the epoch in it, whatever the time.
func (s *Store) renew() {
	r, confirmed, appended := &renewal{began: time.Now()}, s.journal.writes.Load(), int64(0)
	err := s.db.try(s.life, func(ctx context.Context, c *pgx.Conn) error {
		return c.QueryRow(ctx, `
			UPDATE zmqdr_stores SET expires = clock_timestamp() + $3, depths = coalesce($4, depths), appends = greatest(appends, zmqdr_appended(id))
			WHERE id = $1 AND epoch = $2 AND owner <> ''
			RETURNING current_setting('synchronous_standby_names'), zmqdr_appended(id)`, s.identity.ID, s.epoch, s.pool.options.Lease, s.report()).Scan(&r.standbys, &appended)
	})
	r.took = time.Since(r.began)
	switch {
	case err == nil && appended < confirmed: // which an idle store would otherwise notice only at its next write
		s.end(errWentBack)
	case err == nil:
		s.renewal.Store(r)
	case errors.Is(err, pgx.ErrNoRows):
		s.end(errLeaseLost)
	}
}

// Report gives what tells the depths, for those who list the stores.
func (s *Store) Report(depths func() map[string]int) { s.depths.Store(&depths) }

func (s *Store) report() any {
	if depths := s.depths.Load(); depths != nil {
		return (*depths)()
	}
	return nil
}

// Claim has nothing to do, since the lease was taken first.
func (s *Store) Claim() error { return s.Refresh() }

// Refresh says whether the lease has been lost.
func (s *Store) Refresh() error { return context.Cause(s.life) }

// Release gives the lease up at once if the database answers. Otherwise it expires.
func (s *Store) Release() error {
	s.end(errors.New("the store is closed"))
	s.workers.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), lastChance)
	defer cancel()
	_ = s.db.try(ctx, exec(`
		UPDATE zmqdr_stores SET owner = '', expires = clock_timestamp(), depths = coalesce($3, depths), appends = greatest(appends, zmqdr_appended(id))
		WHERE id = $1 AND epoch = $2`, s.identity.ID, s.epoch, s.report()))
	return nil
}

// silence is how long the database has not confirmed the lease, or a commit that waits. A database
// whose disk is full can still do the first.
func (s *Store) silence() time.Duration {
	return max(time.Since(s.renewal.Load().began), s.journal.writing.elapsed())
}

// IsCutOff reports whether that has lasted a lease's time.
func (s *Store) IsCutOff() bool { return s.silence() > s.pool.options.Lease }

// Admit also refuses while a renewal or a write is overdue, since a commit would only wait behind it.
func (s *Store) Admit(owed int64, replacement bool) error {
	limit, used := s.pool.options.MaxBytes, s.vault.bytes.Load()+owed
	if replacement {
		limit += limit / 8
	}
	t := s.db.trouble.Load()
	overdue := max(s.silence(), s.vault.writing.elapsed())
	switch {
	case s.life.Err() != nil:
		return context.Cause(s.life)
	case t != nil && !t.over:
		return fmt.Errorf("%w: %s", seam.ErrAway, t.cause.Error())
	case overdue > s.pool.options.Lease/2:
		return fmt.Errorf("%w: it has left a write unconfirmed for %s; look for a missing synchronous standby, a full disk or a lock", seam.ErrAway, overdue.Round(time.Second))
	case s.stalled.Load() > 0:
		return fmt.Errorf("%w: a call on zmqdr_branches is unanswered; look for a lock", seam.ErrAway)
	case s.room.isFull.Load() && !replacement:
		return fmt.Errorf("%w: the database's disk is full; add room to it, or let the backlog drain", seam.ErrNoSpace)
	case used >= limit:
		return fmt.Errorf("%w: the store holds %d MiB, which is its limit; raise --store-limit", seam.ErrNoSpace, used>>20)
	}
	return nil
}

// Free is what the limit leaves.
func (s *Store) Free() int64 { return max(s.pool.options.MaxBytes-s.vault.bytes.Load(), 0) }

// Standing is how a store stands with its database.
type Standing struct {
	Pool string `json:"pool"`
	// LeaseSeconds is what is left of the lease as last renewed.
	LeaseSeconds float64 `json:"lease_seconds"`
	// LatencySeconds is how long that renewal took to commit.
	LatencySeconds float64 `json:"latency_seconds"`
	// Copies is how many servers a commit waits for, the primary included.
	Copies      int   `json:"copies"`
	StoredBytes int64 `json:"stored_bytes"`
}

// Standing asks the database nothing.
func (s *Store) Standing() *Standing {
	r, o := s.renewal.Load(), &s.pool.options
	return &Standing{
		Pool: o.Name, LeaseSeconds: max(o.Lease-time.Since(r.began), 0).Round(time.Millisecond).Seconds(), LatencySeconds: r.took.Seconds(),
		Copies: copies(r.standbys), StoredBytes: s.vault.bytes.Load(),
	}
}

var quorum = regexp.MustCompile(`(?i)^\s*(?:any|first)?\s*(\d+)\s*\(`)

// copies reads synchronous_standby_names. A list with no number waits for one of them.
func copies(standbys string) int {
	if match := quorum.FindStringSubmatch(standbys); match != nil {
		n, _ := strconv.Atoi(match[1]) // it is digits
		return 1 + n
	}
	if strings.TrimSpace(standbys) != "" {
		return 2
	}
	return 1
}

// Journal is part of [seam.Backend].
func (s *Store) Journal() seam.Journal { return &s.journal }

// Vault is part of [seam.Backend].
func (s *Store) Vault() seam.Vault { return &s.vault }

// Identity is part of [seam.Backend].
func (s *Store) Identity() seam.Identity { return s.identity }

// Findings has none, since the database looks after its own files.
func (s *Store) Findings() []error { return nil }

// OpensFor refuses a store that another than takeOverFor has taken over, and a takeover of one's own.
func (s *Store) OpensFor(takeOverFor string) error {
	if s.identity.ID == takeOverFor {
		return fmt.Errorf("store %s is this gateway's own, or a copy of it; taking it over would deliver its messages twice", s.identity.ID)
	}
	if s.taker != "" && s.taker != takeOverFor {
		return fmt.Errorf("store %s was taken over by %s", s.identity.ID, s.taker)
	}
	return nil
}

// MarkTakenOver is part of [seam.Backend].
func (s *Store) MarkTakenOver(by string) error {
	s.taker = by
	return s.vault.write("zmqdr_set_state", stateLeaving, by)
}

// MarkCopied says that its takeover is complete, so that it can be deleted.
func (s *Store) MarkCopied() error { return s.vault.write("zmqdr_set_state", stateTakenOver, s.taker) }

// IsRetired says how it was when its lease was taken.
func (s *Store) IsRetired() bool { return s.state == stateRetired }

// Retire bars the store from being served again.
func (s *Store) Retire() error { return s.vault.write("zmqdr_set_state", stateRetired, "") }

// KeepDamaged writes a file in the data directory's damaged/.
func (s *Store) KeepDamaged(name string, fill func(io.Writer) error) (string, error) {
	path := filepath.Join(cmp.Or(s.pool.options.DataDir, os.TempDir()), "damaged", s.identity.ID+"-"+name)
	return path, disk.Replace(path, func(f *os.File) error { return fill(f) })
}

// Files lists only what this host has set aside: the database's own are beyond the gateway's sight.
func (s *Store) Files() []string {
	names, _ := fs.Glob(os.DirFS(cmp.Or(s.pool.options.DataDir, os.TempDir())), "damaged/"+s.identity.ID+"-*") // the pattern is valid
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, ".sealed") })
}
