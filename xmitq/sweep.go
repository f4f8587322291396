package xmitq

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/internal/field"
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

// snapshot is everything that one generation of the log changed.
// Saving it twice, or in part, is harmless.
type snapshot struct {
	position position
	logged   *groupcommit.Group // nil during recovery
	closed   []closedPage       // to be written out
	records  []seam.Change
	garbage  []uint64
	unswept  int64
}

type closedPage struct {
	page  *page
	label pageIndex
	slots []slot
}

func (s *Store) sweep(ctx context.Context) {
	tick := time.NewTicker(sweepTick)
	defer tick.Stop()
	swept := time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.sweepNow:
		case <-tick.C:
			if err := s.backend.Refresh(); errors.Is(err, seam.ErrLeaseLost) {
				s.fail(err)
			} else if err != nil {
				s.logger.Debug("the disk reserve could not be restored", "error", err)
			}
		}
		if s.Err() != nil || s.pending == nil && !s.sweepIsDue(time.Since(swept)) {
			continue
		}
		swept = time.Now()
		if err := s.sweepOnce(); err != nil && !errors.Is(err, ErrNoSpace) {
			s.fail(err)
		}
	}
}

func (s *Store) sweepIsDue(waited time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	used := s.log.Used()
	return used >= s.logSize/8*7 ||
		waited >= lingerWhenBusy && s.unsaved.bytes >= busyBytes ||
		(waited >= lingerWhenQuiet || s.Writable() != nil) && (used > 0 || s.unsaved.bytes > 0 || len(s.unsaved.pages) > 0)
}

// sweepOnce turns the log and saves what it held. The log must not turn again
// until that has succeeded, so a failed snapshot stays pending.
func (s *Store) sweepOnce() error {
	if s.pending == nil {
		s.mu.Lock()
		ended, last := s.log.Turn()
		s.pending = s.takeSnapshot(ended)
		s.pending.logged = last
		close(s.turned)
		s.turned = make(chan struct{})
		s.mu.Unlock()
	}
	if err := s.pending.logged.Wait(); err != nil {
		return err
	}
	if err := s.save(s.pending); err != nil {
		return err
	}
	saved := s.pending.position.generation
	s.unswept.Add(-s.pending.unswept)
	s.pending = nil
	return s.backend.Journal().Saved(saved)
}

func (s *Store) saveAll() error {
	if s.pending != nil {
		if err := s.sweepOnce(); err != nil {
			return err
		}
	}
	return s.sweepOnce()
}

// takeSnapshot needs Store.mu.
func (s *Store) takeSnapshot(generation uint64) *snapshot {
	snap := &snapshot{position: position{generation, s.lastID.Load() >> epochShift, s.sealing.from}, unswept: s.unsaved.put}
	for _, p := range s.unsaved.pages {
		p.dirty = false
		key := pageKey(p.lane.id, p.first)
		switch {
		case p.live == 0 && p.blob == 0:
			continue // delivered straight from memory
		case p.live == 0:
			snap.records = append(snap.records, seam.Change{Key: key})
			s.releaseBlob(p.blob)
			continue
		case p.blob == 0:
			p.blob, p.packed, p.writing = s.newBlob(), uint64(p.messages()), true
			snap.closed = append(snap.closed, closedPage{p, p.index(), slices.Clone(p.slots)})
		}
		index := p.index()
		snap.records = append(snap.records, seam.Change{Key: key, Value: field.Append(nil, stored, &index)})
	}
	for key := range s.unsaved.notes {
		// A note may be too large to delete safely, so an empty value stands for none.
		snap.records = append(snap.records, seam.Change{Key: append([]byte{notePrefix[0]}, key...), Value: append([]byte{}, s.notes[key]...)})
	}
	snap.garbage, s.unsaved = s.unsaved.garbage, unsaved{}
	s.dropEmptyLanes()
	return snap
}

func (p *page) index() pageIndex { return pageIndex{p.lane.key, p.contents} }

// save writes blobs, then the records that name them, then the position, and only then deletes.
func (s *Store) save(snap *snapshot) error {
	if err := s.writePages(snap); err != nil {
		return err
	}
	if err := s.write(append(snap.records, seam.Change{Key: positionKey, Value: field.Append(nil, stored, &snap.position)})...); err != nil {
		return err
	}
	freed, err := s.vault.DeleteBlobs(snap.garbage)
	if err != nil {
		return err
	}
	s.freed.Add(freed)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range snap.garbage {
		delete(s.blobs, id)
	}
	return nil
}

// writePages frees each page's memory as soon as its blob is durable.
func (s *Store) writePages(snap *snapshot) error {
	var packed []byte
	for len(snap.closed) > 0 {
		var blobs []seam.Change
		for packed = packed[:0]; len(blobs) < len(snap.closed) && len(packed) < sweepWriteBytes; {
			c, start := snap.closed[len(blobs)], len(packed)
			packed = s.sealing.packPage(packed, &c.label, c.slots)
			blobs = append(blobs, seam.Change{Key: seam.ChunkKey(c.label.blob, 0), Value: packed[start:]})
		}
		if err := s.write(blobs...); err != nil {
			return err
		}
		s.mu.Lock()
		for _, c := range snap.closed[:len(blobs)] {
			c.page.slots, c.page.writing = nil, false
		}
		s.mu.Unlock()
		clear(snap.closed[:len(blobs)])
		snap.closed = snap.closed[len(blobs):]
	}
	return nil
}
