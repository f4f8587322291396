package postgres

import (
	"sync"
	"sync/atomic"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// journal is a [seam.RemoteJournal].
type journal struct {
	store   *Store
	writes  atomic.Int64 // the number of the last group that is confirmed
	writing stopwatch

	mu   sync.Mutex
	ends map[uint64]int64 // the number of each generation's last group
}

func (*journal) Remote() {}

func (j *journal) Capacity() int64 { return j.store.pool.options.LogSize }

func (*journal) Cost(size int) int64 {
	const row = 100
	return int64(size + row)
}

// Read finds a missing group by its number.
func (j *journal) Read(saved uint64) (replay seam.Replay, err error) {
	var rows []struct {
		Number     int64
		Generation uint64
		Records    []byte
	}
	s := j.store
	err = s.db.ask(s.life, rowsInto(&rows,
		"SELECT number, generation, CASE WHEN generation > $2 THEN records END FROM zmqdr_journal WHERE store = $1 ORDER BY number", s.identity.ID, saved))
	last := int64(0)
	for _, row := range rows {
		if row.Generation > saved {
			if row.Number != last+1 {
				replay.Groups = append(replay.Groups, seam.Group{Missing: true})
			}
			replay.Groups = append(replay.Groups, seam.Group{Records: row.Records})
		}
		last, replay.Newest = row.Number, row.Generation
	}
	if err == nil && last != j.writes.Load() {
		replay.Groups = append(replay.Groups, seam.Group{Missing: true})
	}
	return replay, err
}

func (j *journal) arguments(generation uint64, records []byte) []any {
	if records == nil {
		records = []byte{} // not null
	}
	return []any{j.store.identity.ID, j.store.epoch, j.writes.Load() + 1, j.store.vault.writes.Load(), generation, records}
}

func (j *journal) Append(generation uint64, records []byte) error {
	j.writing.start()
	defer j.writing.stop()
	err := j.store.db.persist(j.store.life, exec("SELECT zmqdr_append($1, $2, $3, $4, $5, $6)", j.arguments(generation, records)...))
	if err == nil {
		j.confirm(generation)
	}
	return err
}

func (j *journal) confirm(generation uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.ends[generation] = j.writes.Add(1)
}

// AppendBoth adds a group to each of two stores' journals, in one transaction.
func AppendBoth(a, b *Store, toA, toB seam.Written) error {
	args := append(a.journal.arguments(toA.Generation, toA.Records), b.journal.arguments(toB.Generation, toB.Records)...)
	for _, s := range []*Store{a, b} {
		s.journal.writing.start()
		defer s.journal.writing.stop()
	}
	err := a.db.persist(a.life, exec("SELECT zmqdr_append($1, $2, $3, $4, $5, $6), zmqdr_append($7, $8, $9, $10, $11, $12)", args...))
	if err == nil {
		a.journal.confirm(toA.Generation)
		b.journal.confirm(toB.Generation)
	}
	return err
}

func (j *journal) Saved(generation uint64) error {
	j.mu.Lock()
	end := j.ends[generation]
	delete(j.ends, generation)
	j.mu.Unlock()
	j.store.room.garbage.Add(j.Capacity())
	return j.store.vault.write("zmqdr_trim", end)
}

func (j *journal) Wipe() error { return j.store.vault.write("zmqdr_wipe") }
