package xmitq

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/xmitq/internal/blob"
	"github.com/zmqdr/zmqdr/xmitq/internal/format"
	"github.com/zmqdr/zmqdr/xmitq/internal/groupcommit"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// The sweeper runs when the log is nearly full, and otherwise after these waits.
// A Badger commit is costly, so a trickle of messages waits longer.
const (
	sweepTick       = 500 * time.Millisecond
	lingerWhenBusy  = 2 * time.Second
	lingerWhenQuiet = 30 * time.Second
	busyBytes       = 1 << 20
	sweepWriteBytes = 2 << 20
)

// sweeper saves each generation of the log to the vault, while the next one fills.
type sweeper struct {
	index      *index
	blobs      *blob.Set
	room       *room
	vault      seam.Vault
	journal    seam.Journal
	log        *groupcommit.Log // nil during recovery
	logSize    int64
	beforeTurn func() // may log a generation's last entries, with the index locked

	due     chan struct{}
	turned  chan struct{} // closed when the log starts its next generation; guarded by the index's lock
	pending *snapshot     // taken, and not yet saved
}

// whenLogHasRoom returns nil if it has some now. It needs the index's lock.
func (s *sweeper) whenLogHasRoom() <-chan struct{} {
	used := s.log.Used()
	if s.isNearlyFull(used) {
		select {
		case s.due <- struct{}{}:
		default:
		}
	}
	if used < s.logSize {
		return nil
	}
	return s.turned
}

func (s *sweeper) isNearlyFull(used int64) bool { return used >= s.logSize/8*7 }

// snapshot is everything that one generation of the log changed.
// Saving it twice, or in part, is harmless.
type snapshot struct {
	position format.Position
	logged   *groupcommit.Group // nil during recovery
	closed   []closedPage       // to be written out
	records  []seam.Change
	garbage  []uint64
	unswept  int64
}

type closedPage struct {
	page  *page
	label format.PageIndex
	cells []format.Cell
}

func (s *sweeper) run(ctx context.Context, fail func(error), logger *slog.Logger) {
	tick := time.NewTicker(sweepTick)
	defer tick.Stop()
	swept := time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.due:
		case <-tick.C:
			if err := s.room.place.Refresh(); errors.Is(err, seam.ErrLeaseLost) {
				fail(err)
			} else if err != nil {
				logger.Debug("the disk reserve could not be restored", "error", err)
			}
		}
		if s.room.failed.Err() != nil || s.pending == nil && !s.isDue(time.Since(swept)) {
			continue
		}
		swept = time.Now()
		if err := s.sweepOnce(); err != nil && !errors.Is(err, ErrNoSpace) {
			fail(err)
		}
	}
}

func (s *sweeper) isDue(waited time.Duration) bool {
	s.index.Lock()
	defer s.index.Unlock()
	used := s.log.Used()
	unsaved := s.index.unsaved.bytes + s.blobs.GarbageBytes()
	return s.isNearlyFull(used) ||
		waited >= lingerWhenBusy && unsaved >= busyBytes ||
		(waited >= lingerWhenQuiet || s.room.isFull()) && (used > 0 || unsaved > 0 || len(s.index.unsaved.pages) > 0)
}

// sweepOnce turns the log and saves what it held. The log must not turn again
// until that has succeeded, so a failed snapshot stays pending.
func (s *sweeper) sweepOnce() error {
	if s.pending == nil {
		s.index.Lock()
		s.beforeTurn()
		ended, last := s.log.Turn()
		s.pending = s.index.takeSnapshot(ended)
		s.pending.logged = last
		close(s.turned)
		s.turned = make(chan struct{})
		s.index.Unlock()
	}
	if err := s.pending.logged.Wait(); err != nil {
		return err
	}
	if err := s.save(s.pending); err != nil {
		return err
	}
	saved := s.pending.position.Generation
	s.room.unswept.Add(-s.pending.unswept)
	s.pending = nil
	return s.journal.Saved(saved)
}

func (s *sweeper) saveAll() error {
	if s.pending != nil {
		if err := s.sweepOnce(); err != nil {
			return err
		}
	}
	return s.sweepOnce()
}

func (p *page) index() format.PageIndex {
	return format.PageIndex{Key: p.lane.key, Contents: p.Contents}
}

// save writes blobs, then the records that name them, then the position, and only then deletes.
func (s *sweeper) save(snap *snapshot) error {
	if err := s.writePages(snap); err != nil {
		return err
	}
	if err := s.vault.Write(append(snap.records, seam.Change{Key: format.PositionKey, Value: format.Encode(&snap.position)})...); err != nil {
		return err
	}
	return s.blobs.Delete(snap.garbage)
}

// writePages frees each page's memory as soon as its blob is durable.
func (s *sweeper) writePages(snap *snapshot) error {
	var packed []byte
	for len(snap.closed) > 0 {
		var blobs []seam.Change
		for packed = packed[:0]; len(blobs) < len(snap.closed) && len(packed) < sweepWriteBytes; {
			c, start := snap.closed[len(blobs)], len(packed)
			packed = s.blobs.Sealing.PackPage(packed, &c.label, c.cells)
			blobs = append(blobs, seam.Change{Key: seam.ChunkKey(c.label.Blob, 0), Value: packed[start:]})
		}
		if err := s.vault.Write(blobs...); err != nil {
			return err
		}
		s.index.Lock()
		for _, c := range snap.closed[:len(blobs)] {
			c.page.cells = nil
			c.page.writing = false
		}
		s.index.Unlock()
		clear(snap.closed[:len(blobs)])
		snap.closed = snap.closed[len(blobs):]
	}
	return nil
}

// takeSnapshot takes what is unsaved, and closes its pages. It needs the index's lock.
func (x *index) takeSnapshot(generation uint64) *snapshot {
	snap := &snapshot{position: format.Position{Generation: generation, Epoch: x.epoch(), SealedFrom: x.blobs.Sealing.From}, unswept: x.unsaved.put}
	for _, p := range x.unsaved.pages {
		p.dirty = false
		key := format.PageKey(p.ref(0))
		switch {
		case p.Live == 0 && p.Blob == 0:
			continue // delivered straight from memory
		case p.Live == 0:
			snap.records = append(snap.records, seam.Change{Key: key})
			x.blobs.Release(p.Blob)
			continue
		case p.Blob == 0:
			p.Blob, p.Packed = x.blobs.New(), uint64(p.Messages())
			p.writing = true
			snap.closed = append(snap.closed, closedPage{p, p.index(), slices.Clone(p.cells)})
		}
		index := p.index()
		snap.records = append(snap.records, seam.Change{Key: key, Value: format.Encode(&index)})
	}
	for key := range x.unsaved.notes {
		// A note may be too large to delete safely, so an empty value stands for none.
		snap.records = append(snap.records, seam.Change{Key: append([]byte{format.NotePrefix[0]}, key...), Value: append([]byte{}, x.notes[key]...)})
	}
	snap.garbage = x.blobs.TakeGarbage()
	x.unsaved = unsaved{}
	x.dropEmptyLanes()
	return snap
}
