package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// One statement changes this much at most, and one query reads so many records.
const (
	changesAtOnce, bytesAtOnce = 2000, 4 << 20
	recordsAtOnce              = 2000
)

// vault is a [seam.Vault].
type vault struct {
	store   *Store
	turn    sync.Mutex   // is held across a write, since each must follow the last
	writes  atomic.Int64 // the number of the last that is confirmed
	bytes   atomic.Int64 // of all blobs
	writing stopwatch

	mu    sync.Mutex
	sizes map[uint64]extent // by blob
}

type extent struct{ chunks, bytes int32 }

// write calls one of the schema's functions that are fenced as the vault's.
func (v *vault) write(function string, args ...any) error {
	v.turn.Lock()
	defer v.turn.Unlock()
	v.writing.start()
	defer v.writing.stop()
	s, places := v.store, "$1, $2, $3, $4"
	for i := range args {
		places += fmt.Sprint(", $", 5+i)
	}
	args = append([]any{s.identity.ID, s.epoch, v.writes.Load() + 1, s.journal.writes.Load()}, args...)
	err := s.db.persist(s.life, exec("SELECT "+function+"("+places+")", args...))
	if err != nil {
		s.end(fmt.Errorf("%w: %w", seam.ErrLeaseLost, err)) // its number may have been used
		return err
	}
	v.writes.Add(1)
	return nil
}

// measure reads each blob's length, which PostgreSQL keeps apart from its bytes.
func (v *vault) measure() error {
	return v.scan("octet_length(value), NULL::bytea", []byte{seam.BlobPrefix}, func(r *record) error {
		v.count(r.Key, r.Size)
		return nil
	})
}

func (v *vault) count(key []byte, size int32) {
	v.mu.Lock()
	defer v.mu.Unlock()
	blob := seam.BlobOf(key)
	v.sizes[blob] = extent{max(v.sizes[blob].chunks, int32(seam.ChunkOf(key))+1), v.sizes[blob].bytes + size}
	v.bytes.Add(int64(size))
}

type record struct {
	Key   []byte
	Size  int32
	Value []byte
}

// scan reads in short queries, each of which can be repeated. No prefix ends in the greatest byte.
func (v *vault) scan(columns string, prefix []byte, visit func(*record) error) error {
	s := v.store
	from, end := prefix, bytes.Clone(prefix)
	end[len(end)-1]++
	for {
		var records []record
		err := s.db.ask(s.life, rowsInto(&records,
			"SELECT key, "+columns+" FROM zmqdr_vault WHERE store = $1 AND key >= $2 AND key < $3 ORDER BY key LIMIT $4", s.identity.ID, from, end, recordsAtOnce))
		for i := 0; err == nil && i < len(records); i++ {
			err = visit(&records[i])
			from = append(records[i].Key, 0)
		}
		if err != nil || len(records) < recordsAtOnce {
			return err
		}
	}
}

func (v *vault) Records(prefix []byte, visit func(key, value []byte) error) error {
	return v.scan("0, value", prefix, func(r *record) error { return visit(r.Key, r.Value) })
}

func (v *vault) Get(key []byte) (value []byte, err error) {
	s := v.store
	err = s.db.ask(s.life, func(ctx context.Context, c *pgx.Conn) error {
		return c.QueryRow(ctx, "SELECT (SELECT value FROM zmqdr_vault WHERE store = $1 AND key = $2)", s.identity.ID, key).Scan(&value)
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", seam.ErrUnreadable, err)
	}
	return value, nil
}

func (v *vault) Reach(blob uint64) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.sizes[blob].chunks == 0 {
		return errors.New("rows are missing from zmqdr_vault")
	}
	return nil
}

func (v *vault) Write(changes ...seam.Change) error {
	for len(changes) > 0 {
		var keys, values [][]byte
		for size := 0; len(keys) < min(len(changes), changesAtOnce) && size < bytesAtOnce; {
			c := changes[len(keys)]
			keys, values = append(keys, c.Key), append(values, c.Value)
			size += len(c.Value)
			if c.Key[0] == seam.BlobPrefix && c.Value != nil {
				v.count(c.Key, int32(len(c.Value)))
			}
		}
		if err := v.write("zmqdr_write", keys, values); err != nil {
			return err
		}
		changes = changes[len(keys):]
	}
	return nil
}

func (v *vault) DeleteBlobs(ids []uint64) (freed int64, err error) {
	var deletions []seam.Change
	v.mu.Lock()
	for _, id := range ids {
		for chunk := range int(v.sizes[id].chunks) {
			deletions = append(deletions, seam.Change{Key: seam.ChunkKey(id, chunk)})
		}
		freed += int64(v.sizes[id].bytes)
		delete(v.sizes, id)
	}
	v.mu.Unlock()
	err = v.Write(deletions...)
	v.bytes.Add(-freed)
	v.store.room.garbage.Add(freed)
	return freed, err
}

func (v *vault) DeleteUnknownBlobs(known func(id uint64) bool) error {
	v.mu.Lock()
	ids := slices.Collect(maps.Keys(v.sizes))
	v.mu.Unlock()
	_, err := v.DeleteBlobs(slices.DeleteFunc(ids, known))
	return err
}

// Reclaim leaves that to [room.vacuum].
func (*vault) Reclaim(_ context.Context, share func() float64) error {
	share() // which tells the reclaimer that a pass was made
	return nil
}
