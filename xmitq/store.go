// Package xmitq holds durable queues and units of work.
//
// A commit is acknowledged by the journal. Recent messages also sit in
// memory, from where most are delivered. The sweeper moves the rest, compressed,
// to the vault, and only a small index entry for each page of messages stays here.
package xmitq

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

	"github.com/zmqdr/zmqdr/xmitq/internal/groupcommit"
	"github.com/zmqdr/zmqdr/xmitq/internal/local"
	"github.com/zmqdr/zmqdr/xmitq/internal/postgres"
	"github.com/zmqdr/zmqdr/xmitq/internal/sealed"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// Errors that callers tell apart.
var (
	// ErrFull refuses a put to a queue at its greatest depth.
	ErrFull = errors.New("the queue is full")
	// ErrNoSpace refuses a put or a commit. Nothing of it was stored.
	ErrNoSpace = seam.ErrNoSpace
	// ErrUnitsFull refuses a put to a unit while all open units together hold too much memory.
	ErrUnitsFull = errors.New("too much work is uncommitted")
	// ErrLocked means that another process has the store open.
	ErrLocked = seam.ErrLocked
	// ErrAway refuses a put after a wait for the store's database. Nothing of it was stored.
	ErrAway = seam.ErrAway
	// ErrLeaseLost fails a store that another gateway has claimed, or whose database has gone back.
	ErrLeaseLost = seam.ErrLeaseLost
	// ErrDamaged means that a body failed its checksum, and its message was set aside.
	ErrDamaged = errors.New("the stored message is damaged")
)

// Options are optional.
type Options struct {
	Log *slog.Logger
	// MinFree is the free space, in bytes, below which puts are refused.
	MinFree int64
	// SkipDamagedLog opens a store whose log has an unreadable stretch, at the
	// risk of losing or repeating the messages that it covered.
	SkipDamagedLog bool
	// TakeOverFor marks an existing store as taken over by the store with this id.
	// From then on it opens only for that store.
	TakeOverFor string
	// Keys open a store that is encrypted. Unless it is being taken over, they also start to encrypt one that is not.
	Keys *Keys

	logSize int64
}

const defaultLogSize = 16 << 20

// Store is an open data directory, or one of a [Pool]'s. It is safe for concurrent use.
type Store struct {
	name     string // of its place, for messages
	backend  *sealed.Backend
	fileKeys *Keys
	member   *postgres.Store // the same if it is in a pool, and otherwise nil
	pool     *postgres.Pool
	identity seam.Identity
	vault    seam.Vault
	log      *groupcommit.Log
	logSize  int64
	logger   *slog.Logger
	sealing  sealing

	lastID         atomic.Uint64 // the epoch in the high bits keeps ids unique across restarts
	uncommitted    atomic.Int64  // bytes that open units hold in memory
	preparedMemory atomic.Int64  // the part of that which is prepared
	unswept        atomic.Int64  // bytes that are committed and not yet in the vault
	freed          atomic.Int64  // bytes deleted from the vault and not yet reclaimed

	reporter atomic.Pointer[Reporter]

	failed   context.Context
	fail     context.CancelCauseFunc
	stop     context.CancelFunc
	workers  sync.WaitGroup
	sweepNow chan struct{}
	pending  *snapshot // the sweeper's, and then Close's

	// mu guards the index: everything below, and all queues, lanes and pages.
	// It is taken before the log's lock and is never held across I/O.
	mu        sync.Mutex
	queues    map[string]*Queue
	lanes     map[uint64]*lane
	notes     map[string][]byte
	blobs     map[uint64]int32 // holders of each blob; at 0 it awaits deletion
	bindings  map[uint64]*Binding
	keys      keySlots
	prepared  map[int]*Prepared // by slot
	unclaimed []*Prepared
	cache     pageCache
	unsaved   unsaved
	turned    chan struct{} // closed when the log starts its next generation
	expires   uint64        // no page's is earlier; 0 is never
	thinned   bool          // a page in the vault has lost messages since the last repack
}

// Open opens the store in dir, creating it if need be, and recovers it.
// If part of it is missing or damaged, Open refuses, and changes nothing.
func Open(dir string, opts Options) (*Store, error) {
	backend, err := local.Open(dir, opts.forDirectory())
	if err != nil {
		return nil, err
	}
	return openOn(backend, dir, opts)
}

func (o Options) logger() *slog.Logger { return cmp.Or(o.Log, slog.New(slog.DiscardHandler)) }

func (o Options) forDirectory() local.Options {
	return local.Options{Log: o.logger(), MinFree: o.MinFree, LogSize: cmp.Or(o.logSize, defaultLogSize), TakeOverFor: o.TakeOverFor}
}

// newStore releases the backend if it fails.
func newStore(place seam.Backend, name string, opts Options) (*Store, error) {
	backend, err := sealed.Wrap(place, opts.Keys, positionKey)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the store in %s cannot be opened, and nothing was changed: %w", name, err), place.Release())
	}
	s := &Store{
		fileKeys: opts.Keys, name: name, backend: backend, identity: backend.Identity(), vault: backend.Vault(), logSize: backend.Journal().Capacity(), logger: opts.logger(),
		queues: map[string]*Queue{}, lanes: map[uint64]*lane{}, notes: map[string][]byte{},
		blobs: map[uint64]int32{}, bindings: map[uint64]*Binding{}, prepared: map[int]*Prepared{}, keys: newKeySlots(),
		sweepNow: make(chan struct{}, 1), turned: make(chan struct{}),
	}
	s.failed, s.fail = context.WithCancelCause(context.Background())
	return s, nil
}

// openOn releases the backend if it fails.
func openOn(backend seam.Backend, name string, opts Options) (*Store, error) {
	s, err := newStore(backend, name, opts)
	if err != nil {
		return nil, err
	}
	if err := s.recover(opts); err != nil {
		return nil, errors.Join(err, s.release())
	}
	ctx, stop := context.WithCancel(s.failed)
	s.stop = stop
	s.workers.Go(func() { s.sweep(ctx) })
	s.workers.Go(func() { s.reclaim(ctx) })
	s.workers.Go(func() { s.expireUnread(ctx) })
	return s, nil
}

// Close saves everything to the vault and releases the store. No unit may be in use.
func (s *Store) Close() error {
	s.stop()
	s.workers.Wait()
	err := s.Err()
	if err == nil {
		// Without room to sweep, the log still holds it all.
		if err = s.saveAll(); errors.Is(err, ErrNoSpace) {
			err = nil
		}
	}
	return errors.Join(err, s.release())
}

func (s *Store) release() error {
	if s.log != nil {
		s.log.Close()
	}
	return s.backend.Release()
}

// ID names this store for as long as it exists.
func (s *Store) ID() string { return s.identity.ID }

// Created is when the store was first opened.
func (s *Store) Created() time.Time { return s.identity.Created }

// Place names the files that hold the store. A copy of them has another, though a snapshot of their whole volume does not.
func (s *Store) Place() string { return s.identity.Place }

// Failed is closed when a write has failed. The store then takes no more work and must be reopened.
func (s *Store) Failed() <-chan struct{} { return s.failed.Done() }

// Err says why the store failed, or is nil.
func (s *Store) Err() error { return context.Cause(s.failed) }

// Writable says why a put cannot be stored now, or is nil.
func (s *Store) Writable() error { return s.admit(false) }

// admit keeps room for all that is acknowledged or may yet be, so that the sweeper never finds the disk full by our own doing.
func (s *Store) admit(replacement bool) error {
	if err := s.Err(); err != nil {
		return err
	}
	return s.backend.Admit(s.owed(), replacement)
}

// awayWait is how long a put waits for the database.
const awayWait = 10 * time.Second

// awaitAdmission is admit, with that wait.
func (s *Store) awaitAdmission(replacement bool) error {
	const every = 20 * time.Millisecond
	err := s.admit(replacement)
	for waited := time.Duration(0); err != nil && errors.Is(err, ErrAway) && waited < awayWait; waited += every {
		time.Sleep(every)
		err = s.admit(replacement)
	}
	return err
}

func (s *Store) owed() int64 { return s.unswept.Load() + s.uncommitted.Load() }

// FreeBytes is the free space on the store's volume, or what its limit leaves in a pool.
func (s *Store) FreeBytes() int64 { return s.backend.Free() }

// Sync returns once everything committed so far is on disk.
func (s *Store) Sync() error { return s.log.Last().Wait() }

// Note returns a value stored by [Unit.SetNote], or nil. Callers must not change it.
func (s *Store) Note(key string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.notes[key]
}

// NoteKeys returns, sorted, what follows prefix in each key that starts with it.
func (s *Store) NoteKeys(prefix string) (keys []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range maps.Keys(s.notes) {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			keys = append(keys, rest)
		}
	}
	slices.Sort(keys)
	return keys
}

// SetNote durably stores one note, as a unit of its own.
func (s *Store) SetNote(key string, value []byte) error {
	u := s.Begin()
	u.SetNote(key, value)
	return u.Commit()
}

func (s *Store) newID() uint64 { return s.lastID.Add(1) }
