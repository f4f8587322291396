// Package blob keeps a store's blobs: the messages of its pages, and its large bodies.
//
// It counts each blob's holders, which are pages, messages, open units and readers. One that has
// none is garbage, and is deleted only after the sweeper has saved an index that does not name it.
package blob

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zmqdr/zmqdr/xmitq/internal/format"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// Set is the blobs in one vault. It is safe for concurrent use. The id 0 stands for no blob.
type Set struct {
	// Sealing is set before any blob is read or written.
	Sealing format.Sealing
	// Freed is the bytes that were deleted. Whoever reclaims their space takes them off.
	Freed atomic.Int64

	vault seam.Vault
	newID func() uint64

	mu      sync.Mutex       // no other lock is taken while it is held
	holders map[uint64]int32 // at 0 a blob awaits deletion
	garbage []uint64
}

// NewSet returns a set that knows no blob yet. newID must never repeat itself.
func NewSet(vault seam.Vault, newID func() uint64) *Set {
	return &Set{vault: vault, newID: newID, holders: map[uint64]int32{}}
}

// New returns the id of a blob that is yet to be written, held once.
func (s *Set) New() uint64 {
	id := s.newID()
	s.Hold(id)
	return id
}

// Hold adds a holder to a blob that cannot be garbage: it has another, or the store is being opened.
func (s *Set) Hold(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holders[id]++
}

// TryHold adds a holder, unless the blob's last one has already let go.
func (s *Set) TryHold(id uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holders[id] == 0 {
		return false
	}
	s.holders[id]++
	return true
}

// Release takes a holder away.
func (s *Set) Release(id uint64) {
	if id == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holders[id]--
	if s.holders[id] == 0 {
		s.garbage = append(s.garbage, id)
	}
}

// IDs lists the blobs that are held, or await deletion.
func (s *Set) IDs() []uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.holders))
}

// GarbageBytes guesses the size of what [Set.TakeGarbage] would return.
func (s *Set) GarbageBytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return int64(len(s.garbage)) * chunkSize
}

// TakeGarbage returns the blobs that have lost their last holder since it was last called.
func (s *Set) TakeGarbage() []uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	garbage := s.garbage
	s.garbage = nil
	return garbage
}

// Delete deletes what [Set.TakeGarbage] returned.
func (s *Set) Delete(garbage []uint64) error {
	freed, err := s.vault.DeleteBlobs(garbage)
	if err != nil {
		return err
	}
	s.Freed.Add(freed)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range garbage {
		delete(s.holders, id)
	}
	return nil
}

// DeleteUnknown deletes the vault's blobs that the set does not know, such as a crash leaves.
func (s *Set) DeleteUnknown() error {
	return s.vault.DeleteUnknownBlobs(func(id uint64) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		_, known := s.holders[id]
		return known
	})
}

// PackPage returns the write that stores a page's live messages as the blob that its label names.
func (s *Set) PackPage(label *format.PageIndex, cells []format.Cell) seam.Change {
	return seam.Change{Key: seam.ChunkKey(label.Blob, 0), Value: s.Sealing.PackPage(nil, label, cells)}
}

// ReadPage returns a page's live messages, and the memory that they take. A damaged one's cell is empty.
func (s *Set) ReadPage(c *format.Contents) (cells []format.Cell, size int, err error) {
	value, err := s.readChunk(c.Blob, 0)
	cells, size = s.Sealing.UnpackPage(value, c)
	return cells, size, err
}

// Label returns the index that a page had when its blob was written. A large body has none.
func (s *Set) Label(id uint64) (label format.PageIndex, found bool) {
	value, _ := s.readChunk(id, 0) // what cannot be read has no label
	return s.Sealing.LabelOf(value, id)
}

// readChunk fails for a chunk that is not there. That is not damage, for which a message is given
// up: it may be whole in a file that is out of reach.
func (s *Set) readChunk(id uint64, chunk int) ([]byte, error) {
	value, err := s.vault.Get(seam.ChunkKey(id, chunk))
	if value == nil && err == nil {
		err = fmt.Errorf("%w: the index has lost the place of a body; stop the gateway and run zmqdr verify", seam.ErrUnreadable)
	}
	return value, err
}

// Dump writes a blob's chunks as they are stored, damaged or not.
func (s *Set) Dump(w io.Writer, id uint64) error {
	for index := 0; id != 0; index++ {
		chunk, err := s.vault.Get(seam.ChunkKey(id, index))
		if len(chunk) == 0 || err != nil {
			return err
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}
