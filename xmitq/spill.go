package xmitq

import (
	"fmt"
	"slices"

	"github.com/zmqdr/zmqdr/xmitq/internal/blob"
	"github.com/zmqdr/zmqdr/xmitq/internal/format"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// An open unit keeps its messages in memory until it holds too many, and then spills them to the
// vault. The more all units hold together, the sooner that is. A spill costs a write, so a small
// unit is left alone.
const (
	unitMemory     = 8 << 20
	allUnitsMemory = 128 << 20
)

func spillFrom(allUnits int64) int64 {
	switch {
	case allUnits < allUnitsMemory/8:
		return unitMemory
	case allUnits < allUnitsMemory/2:
		return 256 << 10
	}
	return 16 << 10
}

// pendingSize is about what a pendingPut and its link take.
const pendingSize = 256

func (p *pendingPut) memory() int64 { return pendingSize + int64(len(p.cell.Record)) }

func (u *Unit) charge(memory int64) {
	u.memory += memory
	u.store.room.uncommitted.Add(memory)
}

// makeRoom comes before each put. The first put of a unit always has room, so nobody's open units
// stop a put outside syncpoint.
func (u *Unit) makeRoom() error {
	all := u.store.room.uncommitted.Load()
	if u.memory-pendingSize*int64(u.spilled) > spillFrom(all) {
		return u.spill()
	}
	if all > allUnitsMemory && len(u.puts) > 0 {
		return fmt.Errorf("%w: open units of work hold %d MiB of memory; commit more often", ErrUnitsFull, all>>20)
	}
	return nil
}

// spill turns the messages in memory into links. On an error the unit is as it was.
func (u *Unit) spill() error {
	s, puts := u.store, slices.Clone(u.puts[u.spilled:])
	blobs, places := packSpill(s.blobs, puts)
	err := s.vault.Write(blobs...)

	s.index.Lock()
	defer s.index.Unlock()
	if err == nil {
		u.puts = slices.Delete(u.puts, u.spilled, len(u.puts))
		for i, p := range puts {
			u.charge(-p.memory())
			if p.link != nil {
				u.add(p)
			} else {
				u.link(p, places[i].page, places[i].index)
			}
		}
		u.spilled = len(u.puts)
	}
	for _, written := range blobs {
		s.blobs.Release(seam.BlobOf(written.Key))
	}
	return err
}

type placeInPage struct {
	page  *format.Contents
	index int
}

// packSpill returns blobs that are held once, and where each put that was in memory lies in them.
func packSpill(set *blob.Set, puts []pendingPut) (blobs []seam.Change, places []placeInPage) {
	places = make([]placeInPage, len(puts))
	for next := 0; next < len(puts); {
		// Its messages may be for several queues, and are not committed, so its label names none.
		label, cells := &format.PageIndex{}, make([]format.Cell, 0, format.PageCells)
		for size := 0; next < len(puts) && len(cells) < format.PageCells && size < pageBytes; next++ {
			if p := &puts[next]; p.link == nil {
				places[next] = placeInPage{&label.Contents, len(cells)}
				label.Include(len(cells), &p.cell, p.body)
				cells = append(cells, p.cell)
				size += len(p.cell.Record)
			}
		}
		if len(cells) > 0 {
			label.Blob, label.Packed = set.New(), label.Count
			blobs = append(blobs, set.PackPage(label, cells))
		}
	}
	return blobs, places
}
