package xmitq

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/zmqdr/zmqdr/xmitq/internal/blob"
	"github.com/zmqdr/zmqdr/xmitq/internal/format"
	"github.com/zmqdr/zmqdr/xmitq/internal/sealed"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// Space is reclaimed after this much is deleted, after less once deleting pauses, and after any
// when it is short.
const (
	reclaimTick        = time.Second
	scrubEvery         = 30 // ticks
	reclaimBytes       = 256 << 20
	reclaimBytesAtRest = 8 << 20
)

// Queues share the vault's files, so to free space is to rewrite what still waits in them.
// These are the shares of a file that must be garbage for that to be worth it.
const (
	garbageWhenBusy = 0.5
	garbageAtRest   = 0.25
	garbageWhenFull = 0.04
	garbageToScrub  = 0.0001 // while files may hold data from before the store had a key
)

// reclaimer turns what was deleted from the vault into free space.
type reclaimer struct {
	index   *index
	blobs   *blob.Set
	room    *room
	vault   seam.Vault
	backend *sealed.Backend
}

func (r *reclaimer) run(ctx context.Context, logger *slog.Logger) {
	tick := time.NewTicker(reclaimTick)
	defer tick.Stop()
	// tried is the share of garbage that the last pass asked of a file. Another pass is made only at a
	// lower share, or once enough has been deleted, which sets tried back to 1.
	tried, previous := 0.0, int64(0)
	if r.index.epoch() > 1 {
		tried = 1 // an earlier run may have left some
	}
	scrub := rate.Sometimes{Every: scrubEvery}
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		scrub.Do(func() {
			if r.hasResidue() {
				_ = r.reclaimOnce(ctx, func() float64 { return garbageToScrub }) // it is tried again
			}
		})
		if r.room.isShort() {
			r.repack(ctx)
		}
		freed := r.blobs.Freed.Load()
		atRest := freed == previous
		share := func() float64 { return r.garbageShare(atRest) }
		if freed >= reclaimBytes || freed >= reclaimBytesAtRest && atRest || freed > 0 && r.room.isShort() {
			tried = 1
		}
		previous = freed
		if share() >= tried {
			continue
		}
		r.blobs.Freed.Add(-freed)
		previous = 0
		err := r.reclaimOnce(ctx, func() float64 {
			tried = share()
			return tried
		})
		if errors.Is(err, ErrNoSpace) {
			tried = 1
		} else if err != nil {
			tried = 0
			logger.Error("disk space could not be reclaimed", "error", err)
		}
	}
}

func (r *reclaimer) garbageShare(atRest bool) float64 {
	switch {
	case r.room.isFull():
		return garbageWhenFull
	case atRest || r.room.isShort():
		return garbageAtRest
	}
	return garbageWhenBusy
}

func (r *reclaimer) reclaimOnce(ctx context.Context, share func() float64) error {
	if err := r.blobs.DeleteUnknown(); err != nil {
		return err
	}
	return r.vault.Reclaim(ctx, share)
}

// repack rewrites the pages whose blobs are kept alive by only some of their messages, as after
// gets by id, expiry or a swing. It leaves what it has no room for to the next time.
func (r *reclaimer) repack(ctx context.Context) {
	for pages := range slices.Chunk(r.index.takeThinPages(), sweepWriteBytes/pageBytes) {
		if ctx.Err() != nil || r.room.admit(true) != nil || r.repackPages(pages) != nil {
			r.index.Lock()
			r.index.thinned = true
			r.index.Unlock()
			return
		}
	}
}

func (r *reclaimer) repackPages(pages []*page) error {
	var blobs []seam.Change
	labels := map[*page]format.PageIndex{}
	for _, p := range pages {
		r.index.Lock()
		label := p.index()
		r.index.Unlock()
		cells, _, err := r.blobs.ReadPage(&label.Contents)
		// One with damage stays as it is, for a reader to set aside.
		if whole := err == nil && countRecords(cells) == label.Messages(); !whole || label.Live == 0 {
			continue
		}
		label.Blob, label.Packed = r.blobs.New(), uint64(label.Messages())
		labels[p] = label
		blobs = append(blobs, r.blobs.PackPage(&label, cells))
	}
	err := r.vault.Write(blobs...)

	r.index.Lock()
	defer r.index.Unlock()
	for p, label := range labels {
		unused := label.Blob
		if err == nil && p.Live != 0 {
			unused = p.Blob
			p.Blob, p.Packed = label.Blob, label.Packed
			r.index.touch(p)
		}
		r.blobs.Release(unused)
	}
	return err
}

func countRecords(cells []format.Cell) (n int) {
	for _, cell := range cells {
		if cell.Record != nil {
			n++
		}
	}
	return n
}

// hasResidue reports whether there are files to be rid of. It first lists them, once no blob from
// before the key is left.
func (r *reclaimer) hasResidue() bool {
	files, listed := r.backend.Residue()
	if listed || r.backend.Key() == "" {
		return slices.ContainsFunc(files, func(name string) bool { return !strings.HasPrefix(name, "damaged/") }) // those are the operator's to delete
	}
	return !slices.ContainsFunc(r.blobs.IDs(), r.backend.IsFromBeforeTheKey) && r.backend.ListResidue() == nil
}

// takeThinPages returns, blob by blob, the pages in blobs that have lost a fifth of their messages
// or more.
func (x *index) takeThinPages() (thin []*page) {
	x.Lock()
	defer x.Unlock()
	if !x.thinned {
		return nil
	}
	x.thinned = false
	live := map[uint64]uint64{}
	for _, l := range x.lanes {
		for i, p := range l.pages {
			// A lane's first page is thin while it is being delivered, and needs no help.
			delivering := i == 0 && p.locked != 0
			if n := uint64(p.Messages()); p.Blob != 0 && !p.writing && n < p.Packed && !delivering {
				thin = append(thin, p)
				live[p.Blob] += n
			}
		}
	}
	thin = slices.DeleteFunc(thin, func(p *page) bool { return live[p.Blob]*5 > p.Packed*4 })
	slices.SortFunc(thin, func(a, b *page) int { return cmp.Compare(a.Blob, b.Blob) })
	return thin
}
