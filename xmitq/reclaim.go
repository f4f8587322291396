package xmitq

import (
	"context"
	"errors"
	"time"
)

// Disk space is reclaimed after this much is deleted, or after less once deleting pauses.
const (
	reclaimTick        = 2 * time.Second
	reclaimBytes       = 256 << 20
	reclaimBytesAtRest = 8 << 20
)

func (s *Store) reclaim(ctx context.Context) {
	tick := time.NewTicker(reclaimTick)
	defer tick.Stop()
	due := s.lastID.Load()>>epochShift > 1 // an earlier run may have left garbage
	var previous int64
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		freed := s.freed.Load()
		due = due || freed >= reclaimBytes || freed >= reclaimBytesAtRest && freed == previous ||
			freed > 0 && s.space.Admit() != nil
		if previous = freed; !due {
			continue
		}
		s.freed.Add(-freed)
		err := s.reclaimOnce(ctx)
		if due = errors.Is(err, ErrNoSpace); err != nil && !due {
			s.logger.Error("disk space could not be reclaimed", "error", err)
		}
	}
}

func (s *Store) reclaimOnce(ctx context.Context) error {
	_, err := s.vault.DeleteStrayBlobs(func(id uint64) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		_, known := s.blobs[id]
		return known
	})
	if err == nil {
		err = s.vault.Compact()
	}
	for more := true; more && err == nil && ctx.Err() == nil; {
		more, err = s.vault.Collect()
	}
	return err
}
