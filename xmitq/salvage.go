package xmitq

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/xmitq/internal/local"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

const (
	// salvagingNote bars a new store from opening until its salvage has finished.
	salvagingNote = "\x00salvaging"
	// epochsAhead keeps a salvaged store's new ids clear of those that a lost part of the old one gave out.
	epochsAhead = 1000
	// uncertainQueue, with the name of the queue that they were on, holds messages that the index has lost.
	uncertainQueue = "SALVAGED"
)

// Salvage copies every message that can be read from the stopped store in dir to a new store in newDir, and changes nothing in dir.
// The new store has the old one's id and notes. The Report is what [Verify] gives. progress may be nil.
// If messages may have been delivered that the store still holds, distrust is called before the new store is complete.
func Salvage(ctx context.Context, dir, newDir string, keys *Keys, progress func(done, total int), distrust func(*Store) error) (Report, error) {
	v, err := verifierOfDirectory(dir, keys, progress)
	if err != nil {
		return Report{}, err
	}
	return v.salvage(ctx, newDir, distrust, func() error { return nil })
}

// salvage calls supersede just before the new store becomes one that can be served.
func (v *verifier) salvage(ctx context.Context, newDir string, distrust func(*Store) error, supersede func() error) (Report, error) {
	defer v.from.release() //nolint:errcheck // it was only read
	if files, _ := os.ReadDir(newDir); slices.ContainsFunc(files, func(f fs.DirEntry) bool { return f.Name() != "lost+found" }) {
		return Report{}, fmt.Errorf("%s is not empty; name a new directory", newDir)
	}
	options := Options{}.forDirectory()
	options.Inherit = v.from.identity
	backend, err := local.Open(newDir, options)
	if err != nil {
		return Report{}, err
	}
	to, err := openOn(backend, newDir, Options{Keys: v.from.fileKeys})
	if err != nil {
		return Report{}, err
	}
	err = v.copyTo(ctx, to)
	if err == nil && len(v.report.Findings) > 0 {
		err = distrust(to)
	}
	if err == nil {
		err = supersede()
	}
	if err == nil {
		err = to.SetNote(salvagingNote, nil)
	}
	return v.finish(), errors.Join(err, to.Close())
}

func (v *verifier) copyTo(ctx context.Context, to *Store) error {
	to.lastID.Store(v.from.lastID.Load() + epochsAhead<<epochShift)
	u := to.Begin()
	for key, value := range v.from.notes {
		u.SetNote(key, value)
	}
	u.SetNote(salvagingNote, []byte{1})
	if err := u.Commit(); err != nil {
		return err
	}
	// The position is saved at once, since it holds the epoch of the ids that follow.
	to.stop()
	to.workers.Wait()
	if err := to.saveAll(); err != nil {
		return err
	}
	c := &pageCopier{to: to}
	v.keepBody, v.keepPage = func(r io.Reader, size int) (uint64, error) { return to.writeBody(r, size, false) }, c.add
	if err := v.walk(ctx); err != nil {
		return err
	}
	for slot, p := range v.from.prepared { // whose puts now name the new blobs
		u.SetNote(preparedNote+strconv.Itoa(slot), field.Append(nil, stored, (*preparedRecord)(p)))
	}
	if err := c.flush(); err != nil {
		return err
	} else if err := u.Commit(); err != nil {
		return err
	}
	return to.saveAll()
}

// pageCopier gives each page its old lane and sequence numbers, by which doubts and other stores' cursors know its messages.
type pageCopier struct {
	to    *Store
	blobs []seam.Change
	size  int
}

func (c *pageCopier) add(at ref, label *pageIndex, slots []slot) error {
	s := c.to
	s.mu.Lock()
	label.blob, label.packed = s.newID(), uint64(label.messages())
	if at.lane == 0 {
		l := s.queue(label.key.queue).laneFor(label.key.address, label.key.priority)
		at = ref{l.id, l.next}
	}
	if at.lane != noLane {
		s.apply(&entry{puts: []putOp{{ref: at, key: label.key, link: &label.contents}}})
		s.queue(label.key.queue).depth.Add(int64(label.messages()))
	}
	s.mu.Unlock()
	value := s.sealing.packPage(nil, label, slots)
	c.blobs = append(c.blobs, seam.Change{Key: seam.ChunkKey(label.blob, 0), Value: value})
	if c.size += len(value); c.size < sweepWriteBytes {
		return nil
	}
	return c.flush()
}

func (c *pageCopier) flush() error {
	blobs := c.blobs
	c.blobs, c.size = nil, 0
	return errors.Join(c.to.backend.Refresh(), c.to.write(blobs...))
}
