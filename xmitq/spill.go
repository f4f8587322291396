package xmitq

import (
	"fmt"
	"slices"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// An open unit keeps its messages in memory until it holds too many, and then spills them to the vault.
// The more all units hold together, the sooner that is. A spill costs a write, so a small unit is left alone.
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

func (p *pendingPut) memory() int64 { return pendingSize + int64(len(p.slot.record)) }

func (u *Unit) charge(memory int64) {
	u.memory += memory
	u.store.uncommitted.Add(memory)
}

// makeRoom comes before each put. The first put of a unit always has room, so nobody's open units stop a put outside syncpoint.
func (u *Unit) makeRoom() error {
	all := u.store.uncommitted.Load()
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
	blobs, places := s.packSpill(puts)
	err := s.write(blobs...)

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		u.puts = slices.Delete(u.puts, u.spilled, len(u.puts))
		for i, p := range puts {
			if u.charge(-p.memory()); p.link != nil {
				u.add(p)
			} else {
				u.link(p, places[i].page, places[i].index)
			}
		}
		u.spilled = len(u.puts)
	}
	for _, blob := range blobs {
		s.releaseBlob(seam.BlobOf(blob.Key))
	}
	return err
}

type placeInPage struct {
	page  *contents
	index int
}

// packSpill returns blobs that are held once, and where each put that was in memory lies in them.
func (s *Store) packSpill(puts []pendingPut) (blobs []seam.Change, places []placeInPage) {
	places = make([]placeInPage, len(puts))
	for next := 0; next < len(puts); {
		// Its messages may be for several queues, and are not committed, so its label names none.
		label, slots := &pageIndex{}, make([]slot, 0, pageSlots)
		for size := 0; next < len(puts) && len(slots) < pageSlots && size < pageBytes; next++ {
			if p := &puts[next]; p.link == nil {
				places[next] = placeInPage{&label.contents, len(slots)}
				label.include(len(slots), &p.slot, p.body)
				slots, size = append(slots, p.slot), size+len(p.slot.record)
			}
		}
		if len(slots) > 0 {
			label.blob, label.packed = s.startBlob(), label.count
			blobs = append(blobs, seam.Change{Key: seam.ChunkKey(label.blob, 0), Value: s.sealing.packPage(nil, label, slots)})
		}
	}
	return blobs, places
}
