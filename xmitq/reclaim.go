package xmitq

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// Space is reclaimed after this much is deleted, after less once deleting pauses, and after any when it is short.
const (
	reclaimTick        = time.Second
	scrubEvery         = 30 // ticks
	reclaimBytes       = 256 << 20
	reclaimBytesAtRest = 8 << 20
	shortWithin        = 64 << 20 // of refusing puts
)

// Queues share the vault's files, so to free space is to rewrite what still waits in them.
// These are the shares of a file that must be garbage for that to be worth it.
const (
	garbageWhenBusy = 0.5
	garbageAtRest   = 0.25
	garbageWhenFull = 0.04
	garbageToScrub  = 0.0001 // while files may hold data from before the store had a key
)

func (s *Store) isShort() bool { return s.backend.Admit(s.owed()+shortWithin, false) != nil }

func (s *Store) reclaim(ctx context.Context) {
	tick := time.NewTicker(reclaimTick)
	defer tick.Stop()
	// tried is the share of garbage that the last pass asked of a file. Another pass is made only at a
	// lower share, or once enough has been deleted, which sets tried back to 1.
	tried, previous := 0.0, int64(0)
	if s.lastID.Load()>>epochShift > 1 {
		tried = 1 // an earlier run may have left some
	}
	for ticks := 0; ; ticks++ {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		if ticks%scrubEvery == 0 && s.hasResidue() {
			_ = s.reclaimOnce(ctx, func() float64 { return garbageToScrub }) // it is tried again
		}
		if s.isShort() {
			s.repack(ctx)
		}
		freed := s.freed.Load()
		atRest := freed == previous
		share := func() float64 { return s.garbageShare(atRest) }
		if freed >= reclaimBytes || freed >= reclaimBytesAtRest && atRest || freed > 0 && s.isShort() {
			tried = 1
		}
		if previous = freed; share() >= tried {
			continue
		}
		s.freed.Add(-freed)
		previous = 0
		err := s.reclaimOnce(ctx, func() float64 { tried = share(); return tried })
		if errors.Is(err, ErrNoSpace) {
			tried = 1
		} else if err != nil {
			tried = 0
			s.logger.Error("disk space could not be reclaimed", "error", err)
		}
	}
}

func (s *Store) garbageShare(atRest bool) float64 {
	switch {
	case s.Writable() != nil:
		return garbageWhenFull
	case atRest || s.isShort():
		return garbageAtRest
	}
	return garbageWhenBusy
}

func (s *Store) reclaimOnce(ctx context.Context, share func() float64) error {
	err := s.vault.DeleteStrayBlobs(func(id uint64) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		_, known := s.blobs[id]
		return known
	})
	if err != nil {
		return err
	}
	return s.vault.Reclaim(ctx, share)
}

// repack rewrites the pages whose blobs are kept alive by only some of their messages, as after gets by id, expiry or a swing.
// It leaves what it has no room for to the next time.
func (s *Store) repack(ctx context.Context) {
	for pages := range slices.Chunk(s.takeThinPages(), sweepWriteBytes/pageBytes) {
		if ctx.Err() != nil || s.admit(true) != nil || s.repackPages(pages) != nil {
			s.mu.Lock()
			s.thinned = true
			s.mu.Unlock()
			return
		}
	}
}

// takeThinPages returns, blob by blob, the pages in blobs that have lost a fifth of their messages or more.
func (s *Store) takeThinPages() (thin []*page) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.thinned {
		return nil
	}
	s.thinned = false
	live := map[uint64]uint64{}
	for _, l := range s.lanes {
		for i, p := range l.pages {
			// A lane's first page is thin while it is being delivered, and needs no help.
			delivering := i == 0 && p.locked != 0
			if n := uint64(p.messages()); p.blob != 0 && !p.writing && n < p.packed && !delivering {
				thin, live[p.blob] = append(thin, p), live[p.blob]+n
			}
		}
	}
	thin = slices.DeleteFunc(thin, func(p *page) bool { return live[p.blob]*5 > p.packed*4 })
	slices.SortFunc(thin, func(a, b *page) int { return cmp.Compare(a.blob, b.blob) })
	return thin
}

func (s *Store) repackPages(pages []*page) error {
	var blobs []seam.Change
	labels := map[*page]pageIndex{}
	for _, p := range pages {
		s.mu.Lock()
		label := p.index()
		s.mu.Unlock()
		slots, _, err := s.readPage(&label.contents)
		// One with damage stays as it is, for a reader to set aside.
		if whole := err == nil && countRecords(slots) == label.messages(); !whole || label.live == 0 {
			continue
		}
		label.blob, label.packed = s.startBlob(), uint64(label.messages())
		labels[p], blobs = label, append(blobs, seam.Change{Key: seam.ChunkKey(label.blob, 0), Value: s.sealing.packPage(nil, &label, slots)})
	}
	err := s.write(blobs...)

	s.mu.Lock()
	defer s.mu.Unlock()
	for p, label := range labels {
		unused := label.blob
		if err == nil && p.live != 0 {
			unused, p.blob, p.packed = p.blob, label.blob, label.packed
			s.touch(p)
		}
		s.releaseBlob(unused)
	}
	return err
}

func countRecords(slots []slot) (n int) {
	for _, s := range slots {
		if s.record != nil {
			n++
		}
	}
	return n
}
