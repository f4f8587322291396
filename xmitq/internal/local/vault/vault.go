// Package vault keeps the backlog in Badger and works around what Badger does by default.
//
// A vault starts as a survey of Badger's files, which changes nothing and finds what is missing.
// Only then is Badger opened on them. Each workaround has a test that shows what it is for.
package vault

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/xmitq/internal/disk"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

const (
	// maxInline is the largest value that stays out of the value log. Badger's collector can bring
	// back a deleted key whose value is larger.
	maxInline = 1023
	// One transaction holds this much at most, well within what Badger allows.
	txnChanges = 2000
	txnBytes   = 256 << 10
)

// Vault is a [seam.Vault].
type Vault struct {
	dir    string
	survey *survey // until Open
	db     *badger.DB
	space  *disk.Space
	logger *badgerLogger
	// Of the value-log files that were there at the start: those with no value left, and where each
	// one's last value ends.
	unused    map[uint32]bool
	indexedTo map[uint32]int64

	// writing is held for each transaction. Badger fails writes while it compacts, and its
	// collector races with them.
	writing sync.Mutex
	digest  digest
	wrote   func(revision uint64) error

	waiting waitingWrites
}

// New returns an empty vault that is not yet open.
func New(dir string) *Vault {
	return &Vault{dir: dir, waiting: waitingWrites{turn: make(chan struct{}, 1)}, survey: &survey{
		dir: dir, keys: map[string]stored{}, extents: map[uint32]extent{}, pointed: map[uint32]int64{}, indexedTo: map[uint32]int64{},
	}}
}

func badgerOptions(dir string) badger.Options {
	o := badger.DefaultOptions(dir)
	o.SyncWrites = true
	o.ValueThreshold = maxInline + 1 // the default keeps values of up to 1 MiB on the heap
	o.ValueLogFileSize = 16 << 20    // the active file is never collected
	o.MemTableSize = 4 << 20
	o.NumMemtables, o.NumCompactors = 2, 2
	o.NumLevelZeroTables, o.NumLevelZeroTablesStall = 2, 8
	o.Compression, o.BlockCacheSize = options.None, 0
	o.BypassLockGuard = true // the store holds that lock from before its survey
	o.DetectConflicts, o.MetricsEnabled = false, false
	o.ChecksumVerificationMode = options.OnBlockRead
	// Badger's own check would blank a whole page for one bad byte. Ours finds the message.
	o.VerifyValueChecksum = false
	return o
}

// Open makes the vault writable. wrote is told of each transaction once it is durable.
func (v *Vault) Open(space *disk.Space, log *slog.Logger, wrote func(revision uint64) error) (err error) {
	if err := v.survey.prepare(); err != nil {
		return fmt.Errorf("prepare the files in %s: %w", v.dir, err)
	}
	v.space, v.logger, v.wrote = space, &badgerLogger{log: log}, wrote
	// A crash can leave empty files. Each fails one Open, which also mends it.
	for range 4 {
		v.db, err = badger.Open(badgerOptions(v.dir).WithLogger(v.logger))
		if err == nil || !strings.Contains(err.Error(), "Create a new file") {
			break
		}
	}
	if err != nil {
		v.db = nil
		return fmt.Errorf("open Badger in %s: %w", v.dir, err)
	}
	surveyed, _ := v.survey.Get(digestKey) // it is never in the value log
	v.digest, v.unused, v.indexedTo, v.survey = v.survey.digest, v.survey.unused(), v.survey.indexedTo, nil
	if found, err := v.Get(digestKey); err != nil || !bytes.Equal(found, surveyed) {
		return errors.Join(err, fmt.Errorf("the files in %s are not read by Badger as they were surveyed", v.dir))
	}
	_, err = v.commit(nil) // a new vault, or one of format 1, gets its digest
	return err
}

// Close closes the database. On a disk that has failed Badger would try for ever, so it is left to
// end with the process.
func (v *Vault) Close() error {
	if v.db == nil {
		return nil
	}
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

// commit writes as many of changes as one transaction holds, with the digest that they lead to.
func (v *Vault) commit(changes []seam.Change) (n int, err error) {
	v.writing.Lock()
	defer v.writing.Unlock()
	txn, next := v.db.NewTransaction(true), digest{v.digest.revision + 1, v.digest.sum}
	defer txn.Discard()
	for size := 0; n < min(len(changes), txnChanges) && size < txnBytes; n++ {
		c := changes[n]
		size += len(c.Key)
		if len(c.Value) <= maxInline {
			size += len(c.Value)
		}
		if isRecord(c.Key) {
			before, err := valueIn(txn, c.Key)
			if err != nil {
				return 0, err
			}
			next.sum += hashOf(c.Key, c.Value) - hashOf(c.Key, before)
		}
		if c.Value == nil {
			err = txn.Delete(c.Key)
		} else {
			err = txn.Set(c.Key, c.Value)
		}
		if err != nil {
			return 0, err
		}
	}
	if err := txn.Set(digestKey, field.Append(nil, field.Format{}, &next)); err != nil {
		return 0, err
	}
	if err := txn.Commit(); err != nil {
		return 0, err
	}
	v.digest = next
	// Badger does not sync the directory when it starts a new file.
	if err := errors.Join(v.logger.syncFailure(), disk.SyncDir(v.dir)); err != nil {
		return 0, err
	}
	return n, v.wrote(next.revision)
}

// valueIn returns nil only for a key that is not there.
func valueIn(txn *badger.Txn, key []byte) ([]byte, error) {
	item, err := txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	value, err := item.ValueCopy(nil)
	if value == nil {
		value = []byte{}
	}
	return value, err
}

// Get tells a value that cannot be reached from one that is damaged. For both, Badger gives an
// empty value, no error, and a line in its log.
func (v *Vault) Get(key []byte) (value []byte, err error) {
	if v.survey != nil {
		return v.survey.Get(key)
	}
	// So it does when the collector moves the value during the read.
	for range 3 {
		before := v.logger.unreachable.Load()
		err = v.db.View(func(txn *badger.Txn) (err error) {
			value, err = valueIn(txn, key)
			return err
		})
		if err != nil || len(value) > 0 || v.logger.unreachable.Load() == before {
			return value, err
		}
	}
	return nil, fmt.Errorf("%w: a value is past the end of Badger's files; stop the gateway and run zmqdr verify", seam.ErrUnreadable)
}

// Records reads from the survey until Badger is open.
func (v *Vault) Records(prefix []byte, visit func(key, value []byte) error) error {
	if v.survey != nil {
		return v.survey.Records(prefix, visit)
	}
	return v.scan(prefix, func(item *badger.Item) error {
		return item.Value(func(value []byte) error { return visit(item.Key(), value) })
	})
}

// Reach checks that each of a blob's chunks lies within a file.
func (v *Vault) Reach(blob uint64) error { return v.survey.Reach(blob) }

// Unindexed lists the blobs that a salvage has found in the value log and not in the index.
func (v *Vault) Unindexed() []uint64 { return v.survey.unindexed }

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

// badgerLogger also catches the failures that Badger logs and then ignores: of a value-log sync,
// and of a read.
type badgerLogger struct {
	log         *slog.Logger
	failure     atomic.Pointer[error]
	unreachable atomic.Int64 // reads that found no entry at all, as against a damaged one
}

func (l *badgerLogger) Errorf(format string, args ...any) {
	err := errors.New(strings.TrimSpace(fmt.Sprintf(format, args...)))
	if strings.Contains(strings.ToLower(format), "sync") {
		l.failure.CompareAndSwap(nil, &err)
	}
	if strings.HasPrefix(format, "Unable to read") && !strings.Contains(err.Error(), "Invalid read") {
		l.unreachable.Add(1)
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
