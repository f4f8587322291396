// Package xmitq holds durable queues and units of work.
//
// A commit is acknowledged by the recovery log. Recent messages also sit in
// memory, from where most are delivered. The sweeper moves the rest, compressed,
// to Badger, and only a small index entry for each page of messages stays here.
package xmitq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zmqdr/zmqdr/xmitq/internal/disk"
	"github.com/zmqdr/zmqdr/xmitq/internal/recoverylog"
	"github.com/zmqdr/zmqdr/xmitq/internal/vault"
)

// Errors that callers tell apart.
var (
	// ErrFull refuses a put to a queue at its greatest depth.
	ErrFull = errors.New("the queue is full")
	// ErrNoSpace refuses a put or a commit. Nothing of it was stored.
	ErrNoSpace = disk.ErrNoSpace
	// ErrLocked means that another process has the store open.
	ErrLocked = disk.ErrLocked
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

	logSize int64
}

const defaultLogSize = 16 << 20

// Store is an open data directory. It is safe for concurrent use.
type Store struct {
	dir      string
	manifest manifest
	logger   *slog.Logger
	lock     *os.File
	space    *disk.Space
	vault    *vault.Vault
	log      *recoverylog.Log

	lastID      atomic.Uint64 // the epoch in the high bits keeps ids unique across restarts
	uncommitted atomic.Int64  // bytes that open units hold in memory
	freed       atomic.Int64  // bytes deleted from the vault and not yet reclaimed

	failed   context.Context
	fail     context.CancelCauseFunc
	stop     context.CancelFunc
	workers  sync.WaitGroup
	sweepNow chan struct{}
	pending  *snapshot // the sweeper's, and then Close's

	// mu guards the index: everything below, and all queues, lanes and pages.
	// It is taken before the log's lock and is never held across I/O.
	mu       sync.Mutex
	queues   map[string]*Queue
	lanes    map[uint64]*lane
	notes    map[string][]byte
	blobs    map[uint64]int32 // holders of each blob; at 0 it awaits deletion
	bindings map[uint64]*Binding
	cache    pageCache
	unsaved  unsaved
	turned   chan struct{} // closed when the log moves to its other file
}

// Open opens the store in dir, creating it if need be, and recovers it.
func Open(dir string, opts Options) (_ *Store, err error) {
	if err := checkManifest(dir, opts.TakeOverFor); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	s := &Store{
		dir: dir, logger: cmp.Or(opts.Log, slog.New(slog.DiscardHandler)),
		queues: map[string]*Queue{}, lanes: map[uint64]*lane{}, notes: map[string][]byte{},
		blobs: map[uint64]int32{}, bindings: map[uint64]*Binding{},
		sweepNow: make(chan struct{}, 1), turned: make(chan struct{}),
	}
	s.failed, s.fail = context.WithCancelCause(context.Background())
	if s.lock, err = disk.Lock(dir); err != nil {
		return nil, err
	}
	if err := s.start(opts); err != nil {
		return nil, errors.Join(err, s.closeFiles())
	}
	ctx, stop := context.WithCancel(s.failed)
	s.stop = stop
	s.workers.Go(func() { s.sweep(ctx) })
	s.workers.Go(func() { s.reclaim(ctx) })
	return s, nil
}

func (s *Store) start(opts Options) (err error) {
	if s.space, err = disk.NewSpace(s.dir, opts.MinFree); err != nil {
		return err
	}
	fresh, err := s.loadManifest(opts)
	if err != nil {
		return err
	}
	if err := s.space.Require(0); err != nil {
		return err
	}
	if s.vault, err = vault.Open(filepath.Join(s.dir, "badger"), s.space, s.logger); err != nil {
		return err
	}
	if fresh {
		if err := s.create(); err != nil {
			return err
		}
	}
	generation, err := s.recover(opts.SkipDamagedLog)
	if err != nil {
		return err
	}
	if s.log, err = recoverylog.Open(s.logFiles(), generation, s.fail); err != nil {
		return err
	}
	return s.markTakenOver(opts.TakeOverFor)
}

func (s *Store) logFiles() recoverylog.Files {
	return recoverylog.Files{Dir: s.dir, Size: s.manifest.LogSize, Salt: s.manifest.Salt}
}

// Close saves everything to Badger and releases the directory. No unit may be in use.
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
	return errors.Join(err, s.closeFiles())
}

func (s *Store) closeFiles() (err error) {
	if s.log != nil {
		err = s.log.Close()
	}
	if s.vault != nil {
		err = errors.Join(err, s.vault.Close())
	}
	return errors.Join(err, s.lock.Close())
}

// ID names this store for as long as it exists.
func (s *Store) ID() string { return s.manifest.ID }

// Created is when the store was first opened.
func (s *Store) Created() time.Time { return s.manifest.Created }

// Place names the files that hold the store. A copy of them has another, though a snapshot of their whole volume does not.
func (s *Store) Place() string { return disk.Identity(filepath.Join(s.dir, "recovery0.log")) }

// Failed is closed when a write has failed. The store then takes no more work and must be reopened.
func (s *Store) Failed() <-chan struct{} { return s.failed.Done() }

// Err says why the store failed, or is nil.
func (s *Store) Err() error { return context.Cause(s.failed) }

// Writable says why a put cannot be stored now, or is nil.
func (s *Store) Writable() error {
	if err := s.Err(); err != nil {
		return err
	}
	return s.space.Admit()
}

// FreeBytes is the free space on the store's volume.
func (s *Store) FreeBytes() int64 { return s.space.Free() }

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
