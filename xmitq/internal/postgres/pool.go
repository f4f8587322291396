package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// Options are those of a process. All but Name, Create and DataDir are required.
type Options struct {
	// Name is the pool's. With none, stores of any pool can be listed and claimed, and none made.
	Name string
	// Create makes the schema if it is not there.
	Create   bool
	Owner    string
	Lease    time.Duration
	MaxBytes int64 // of each store's vault
	LogSize  int64
	DataDir  string // for what is set aside as damaged
	Log      *slog.Logger
}

// Pool is the stores of the gateways that share a routing file. It is safe for concurrent use.
type Pool struct {
	db         *database
	options    Options
	unanswered atomic.Pointer[string] // the id of a store that may have been made

	notesTurn sync.Mutex // is held across I/O, so that an older reading never replaces a newer write
	notes     atomic.Pointer[map[string][]byte]
}

// Open connects. Once stopping ends, calls give up on a database that stays away.
func Open(stopping context.Context, url string, o Options) (*Pool, error) {
	db, err := newDatabase(stopping, url, o.Log)
	if err != nil {
		return nil, err
	}
	p := &Pool{db: db, options: o}
	if err = db.prepare(context.Background(), o.Create); err == nil {
		err = p.ReadNotes(context.Background())
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close comes after every store has been released.
func (p *Pool) Close() { p.db.closeIdle() }

// The states of a store.
const (
	stateOpen      = "open"
	stateRetired   = "retired"
	stateLeaving   = "being taken over"
	stateTakenOver = "taken over"
)

// Listing is a store as the database shows it.
type Listing struct {
	ID      string    `json:"id"`
	Pool    string    `json:"pool"`
	Created time.Time `json:"created"`
	State   string    `json:"state"` // "open", "retired", "being taken over" or "taken over"
	TakenBy string    `json:"taken_over_by,omitempty"`
	// Owner is the present one, or else the last, unless that gave the store up.
	Owner   string `json:"owner"`
	Owned   bool   `json:"owned"`
	Adopted bool   `json:"adopted"`
	// IdleSeconds is how long it has had no owner.
	IdleSeconds float64        `json:"idle_seconds"`
	Depths      map[string]int `json:"depths"` // as its owner last reported them
	Branches    int            `json:"branches"`
	Epoch       int64          `json:"epoch"`
}

// Is reports whether the store has a pool and an id. "" stands for any.
func (l *Listing) Is(pool, id string) bool {
	return cmp.Or(pool, l.Pool) == l.Pool && cmp.Or(id, l.ID) == l.ID
}

// IsRetired reports whether the store was found empty, and only waits to be deleted.
func (l *Listing) IsRetired() bool { return l.State == stateRetired }

// IsOpen reports whether the store may be served.
func (l *Listing) IsOpen() bool { return l.State == stateOpen }

// Stores lists the pool's stores: first those that were served and not adopted, and of those the one that was owned last.
func (p *Pool) Stores(ctx context.Context) (stores []Listing, err error) {
	err = p.db.try(ctx, rowsInto(&stores, `
		SELECT id, pool, created, state, taker, owner, expires > now(), adopted, greatest(extract(epoch FROM now() - expires), 0)::float8, depths,
			(SELECT count(*) FROM zmqdr_branches WHERE store = s.id), epoch
		FROM zmqdr_stores s WHERE $1 IN (pool, '') ORDER BY adopted, expires DESC`, p.options.Name))
	return stores, err
}

// Create makes a store, and holds its lease.
func (p *Pool) Create(ctx context.Context) (*Store, error) {
	// A try that went unanswered may still wait for a standby. With the same id, the next waits behind it and times out, and they do not pile up.
	id := *cmp.Or(p.unanswered.Swap(nil), new(fmt.Sprintf("%012x", seam.RandomSalt()>>16)))
	s, err := p.lease(ctx, id, "zmqdr_create($1, $2, $3, $4, $5)", id, p.options.Name, int64(seam.RandomSalt()), p.options.Owner, p.options.Lease)
	const uniqueViolation = "23505"
	if errors.Is(err, seam.ErrAway) {
		p.unanswered.Store(&id)
	} else if codeOf(err) == uniqueViolation {
		return p.Create(ctx) // that one will be adopted, and found empty
	}
	return s, err
}

// Claim takes a store's lease, or fails with [seam.ErrLocked].
func (p *Pool) Claim(ctx context.Context, l Listing, adopting bool) (*Store, error) {
	// When the database has been away, every lease has expired. Their owners get one term to renew them.
	if t := p.db.trouble.Load(); l.Owned || l.Owner != "" && t != nil && time.Since(t.at) < p.options.Lease {
		return nil, fmt.Errorf("store %s %w by %s", l.ID, seam.ErrLocked, l.Owner)
	}
	return p.lease(ctx, l.ID, "zmqdr_claim($1, $2, $3, $4, $5)", l.ID, l.Epoch, p.options.Owner, p.options.Lease, adopting)
}

// lease tries once. If its answer is lost, the lease that it may have taken just expires.
func (p *Pool) lease(ctx context.Context, id, function string, args ...any) (*Store, error) {
	var epoch, appends, vaultWrites int64
	err := p.db.try(ctx, func(ctx context.Context, c *pgx.Conn) error {
		return c.QueryRow(ctx, "SELECT * FROM "+function, args...).Scan(&epoch, &appends, &vaultWrites)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, fmt.Errorf("store %s %w by another gateway", id, seam.ErrLocked)
	} else if err != nil {
		return nil, err
	}
	s := startStore(p, id, epoch, appends, vaultWrites)
	if err := cmp.Or(s.inspect(ctx), p.ReadNotes(ctx)); err != nil {
		return nil, errors.Join(err, s.Release())
	}
	return s, nil
}

// Delete removes a store that is retired or taken over, and has no owner.
func (p *Pool) Delete(ctx context.Context, id string) error {
	var deleted bool
	err := p.db.try(ctx, func(ctx context.Context, c *pgx.Conn) error {
		return c.QueryRow(ctx, "SELECT zmqdr_delete($1)", id).Scan(&deleted)
	})
	if err == nil && !deleted {
		return fmt.Errorf("store %s is in use, or may hold messages; only one that is retired or taken over can be deleted", id)
	}
	return err
}

// Note returns one of the pool's notes as last read, or nil.
func (p *Pool) Note(key string) []byte { return (*p.notes.Load())[key] }

// NoteKeys returns, sorted, what follows prefix in each key that starts with it.
func (p *Pool) NoteKeys(prefix string) (keys []string) {
	for key := range *p.notes.Load() {
		if rest, is := strings.CutPrefix(key, prefix); is {
			keys = append(keys, rest)
		}
	}
	slices.Sort(keys)
	return keys
}

// SetNote deletes the note if value is empty.
func (p *Pool) SetNote(ctx context.Context, key string, value []byte) error {
	p.notesTurn.Lock()
	defer p.notesTurn.Unlock()
	err := p.db.ask(ctx, exec("INSERT INTO zmqdr_notes VALUES ($1, $2, $3) ON CONFLICT (pool, key) DO UPDATE SET value = $3", p.options.Name, key, append([]byte{}, value...)))
	if err == nil {
		notes := maps.Clone(*p.notes.Load())
		if notes[key] = value; len(value) == 0 {
			delete(notes, key)
		}
		p.notes.Store(&notes)
	}
	return err
}

// ReadNotes learns what other gateways have noted.
func (p *Pool) ReadNotes(ctx context.Context) error {
	p.notesTurn.Lock()
	defer p.notesTurn.Unlock()
	var rows []struct {
		Key   string
		Value []byte
	}
	if err := p.db.try(ctx, rowsInto(&rows, "SELECT key, value FROM zmqdr_notes WHERE pool = $1 AND value <> ''", p.options.Name)); err != nil {
		return err
	}
	notes := map[string][]byte{}
	for _, row := range rows {
		notes[row.Key] = row.Value
	}
	p.notes.Store(&notes)
	return nil
}
