// Package vault keeps the backlog in Badger and works around what Badger does by default.
//
// It stores two things. Records are small values by key. Blobs are runs of
// chunks in the value log. Badger's garbage collector can bring a deleted
// value-log key back, so a blob means nothing unless a record names it, and a
// record over [MaxDeletable] bytes must be overwritten, never deleted.
package vault

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/zmqdr/zmqdr/xmitq/internal/disk"
)

// MaxDeletable is the largest value that stays out of the value log.
const MaxDeletable = 1023

// Vault is an open Badger database.
type Vault struct {
	db      *badger.DB
	dir     string
	space   *disk.Space
	logger  *badgerLogger
	writing sync.RWMutex // Compact and Collect exclude writers: Badger fails them during one, and races with them in the other
}

// Change sets a record, or deletes it when Value is nil.
type Change struct{ Key, Value []byte }

func badgerOptions(dir string) badger.Options {
	o := badger.DefaultOptions(dir)
	o.SyncWrites = true
	o.ValueThreshold = MaxDeletable + 1 // the default keeps values of up to 1 MiB on the heap
	o.ValueLogFileSize = 16 << 20       // the active file is never collected
	o.MemTableSize = 4 << 20
	o.NumMemtables, o.NumCompactors = 2, 2
	o.NumLevelZeroTables, o.NumLevelZeroTablesStall = 2, 8
	o.Compression, o.BlockCacheSize = options.None, 0
	o.DetectConflicts, o.MetricsEnabled = false, false
	o.ChecksumVerificationMode = options.OnBlockRead
	// Badger's own check would blank a whole page for one bad byte. Ours finds the message.
	o.VerifyValueChecksum = false
	return o
}

// Open opens or creates the database in dir.
func Open(dir string, space *disk.Space, log *slog.Logger) (v *Vault, err error) {
	v = &Vault{dir: dir, space: space, logger: &badgerLogger{log: log}}
	if err := shieldValueLog(dir); err != nil {
		return nil, fmt.Errorf("prepare the value log in %s: %w", dir, err)
	}
	// A crash can leave empty files. Each fails one Open, which also mends it.
	for range 4 {
		v.db, err = badger.Open(badgerOptions(dir).WithLogger(v.logger))
		if err == nil || !strings.Contains(err.Error(), "Create a new file") {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open Badger in %s: %w", dir, err)
	}
	return v, nil
}

// Close closes the database. On a disk that has failed Badger would try for ever, so it is left to end with the process.
func (v *Vault) Close() error {
	const patience = 10 * time.Second
	closed := make(chan error, 1)
	go func() { closed <- v.db.Close() }()
	select {
	case err := <-closed:
		return err
	case <-time.After(patience):
		return fmt.Errorf("the database in %s did not close within %s; what was acknowledged is already on disk", v.dir, patience)
	}
}

// Write applies changes durably and in order, though not atomically.
func (v *Vault) Write(changes ...Change) error {
	var size int64
	for _, c := range changes {
		size += int64(len(c.Key) + len(c.Value))
	}
	if err := v.space.Require(size); err != nil {
		return err
	}
	v.writing.RLock()
	defer v.writing.RUnlock()
	for len(changes) > 0 {
		n, err := v.writeSome(changes)
		if err != nil {
			return fmt.Errorf("write to Badger: %w", err)
		}
		// Badger does not sync the directory when it starts a new file.
		if err := errors.Join(v.logger.syncFailure(), disk.SyncDir(v.dir)); err != nil {
			return err
		}
		changes = changes[n:]
	}
	return nil
}

// writeSome commits as many of changes as one transaction holds.
func (v *Vault) writeSome(changes []Change) (n int, err error) {
	txn := v.db.NewTransaction(true)
	defer txn.Discard()
	for _, c := range changes {
		if c.Value == nil {
			err = txn.Delete(c.Key)
		} else {
			err = txn.Set(c.Key, c.Value)
		}
		if errors.Is(err, badger.ErrTxnTooBig) && n > 0 {
			break
		}
		if err != nil {
			return 0, err
		}
		n++
	}
	return n, txn.Commit()
}

// Get returns a value, or nil if it is missing or unreadable.
func (v *Vault) Get(key []byte) (value []byte, err error) {
	// Badger gives an empty value and no error when the collector moves it during the read.
	for attempt := 0; attempt < 3 && len(value) == 0 && err == nil; attempt++ {
		err = v.db.View(func(txn *badger.Txn) error {
			item, err := txn.Get(key)
			if err == nil {
				value, err = item.ValueCopy(nil)
			}
			return err
		})
	}
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, nil
	}
	return value, err
}

// Records visits, in key order, the records under prefix. visit must not keep its arguments.
func (v *Vault) Records(prefix []byte, visit func(key, value []byte) error) error {
	return v.scan(prefix, func(item *badger.Item) error {
		return item.Value(func(value []byte) error { return visit(item.Key(), value) })
	})
}

// scan always sets a prefix. Without one, an iterator walks its neighbours' tombstones.
func (v *Vault) scan(prefix []byte, visit func(*badger.Item) error) error {
	return v.db.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
		defer it.Close()
		for it.Seek(prefix); it.Valid(); it.Next() {
			if err := visit(it.Item()); err != nil {
				return err
			}
		}
		return nil
	})
}

// badgerLogger also catches a failed value-log sync, which Badger logs and then ignores.
type badgerLogger struct {
	log     *slog.Logger
	failure atomic.Pointer[error]
}

func (l *badgerLogger) Errorf(format string, args ...any) {
	err := errors.New(strings.TrimSpace(fmt.Sprintf(format, args...)))
	if strings.Contains(strings.ToLower(format), "sync") {
		l.failure.CompareAndSwap(nil, &err)
	}
	l.log.Error("Badger reported an error", "error", err)
}

func (l *badgerLogger) syncFailure() error {
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (*badgerLogger) Warningf(string, ...any) {}
func (*badgerLogger) Infof(string, ...any)    {}
func (*badgerLogger) Debugf(string, ...any)   {}
