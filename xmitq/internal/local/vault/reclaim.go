package vault

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"golang.org/x/sys/unix"

	"github.com/zmqdr/zmqdr/xmitq/internal/disk"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// sentinelKey exists only to be dropped. No other key starts with it.
var sentinelKey = []byte{'z'}

// DeleteBlobs deletes every chunk of the given blobs.
func (v *Vault) DeleteBlobs(ids []uint64) (freed int64, err error) {
	prefixes := make([][]byte, len(ids))
	for i, id := range ids {
		prefixes[i] = seam.BlobKey(id)
	}
	return v.deleteChunks(prefixes, func(uint64) bool { return true })
}

// DeleteUnknownBlobs deletes those whose writer crashed, and those that Badger's collector brought back.
func (v *Vault) DeleteUnknownBlobs(known func(id uint64) bool) error {
	_, err := v.deleteChunks([][]byte{{seam.BlobPrefix}}, func(id uint64) bool { return !known(id) })
	return err
}

func (v *Vault) deleteChunks(prefixes [][]byte, doomed func(id uint64) bool) (freed int64, err error) {
	var deletions []seam.Change
	for _, prefix := range prefixes {
		err := v.scan(prefix, func(item *badger.Item) error {
			if doomed(seam.BlobOf(item.Key())) {
				deletions = append(deletions, seam.Change{Key: item.KeyCopy(nil)})
				freed += item.ValueSize()
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	return freed, v.Write(deletions...)
}

// Reclaim rewrites value-log files, the one with the most garbage first.
func (v *Vault) Reclaim(ctx context.Context, share func() float64) error {
	// Badger only ever considers the file with the most garbage, and cannot collect the one that it
	// is writing. That one's count is hidden meanwhile, or it would stand in the way of all the
	// others.
	err, hidden := v.compact(), map[uint32]int64{}
	for more := true; more && err == nil && ctx.Err() == nil; {
		files, _ := numbered(v.dir, ".vlog")
		active := files[len(files)-1]
		err = v.restoreGarbage(hidden, active)
		if err == nil {
			err = v.changeGarbage(active, func(n int64) int64 { hidden[active] += n; return 0 })
		}
		if err == nil {
			more, err = v.collect(share(), active)
		}
	}
	return errors.Join(err, v.restoreGarbage(hidden, 0))
}

func (v *Vault) restoreGarbage(hidden map[uint32]int64, except uint32) (err error) {
	for file, garbage := range hidden {
		if file != except {
			delete(hidden, file)
			err = errors.Join(err, v.changeGarbage(file, func(n int64) int64 { return n + garbage }))
		}
	}
	return err
}

// compact tells the collector what has been deleted. It learns that only from
// compactions, which a queue's few keys never cause; dropping a prefix forces one.
func (v *Vault) compact() error {
	if err := v.Write(seam.Change{Key: sentinelKey, Value: []byte{1}}); err != nil {
		return err
	}
	v.writing.Lock()
	defer v.writing.Unlock()
	if err := v.db.DropPrefix(sentinelKey); err != nil {
		return fmt.Errorf("compact Badger: %w", err)
	}
	return v.db.Flatten(1)
}

// eachGarbage visits the counts in DISCARD. Badger has that file mapped, so it sees what is written
// there.
func (v *Vault) eachGarbage(visit func(file uint32, garbage int64, set func(int64) error) error) (err error) {
	f, err := os.OpenFile(filepath.Join(v.dir, discardName), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	list, item := bufio.NewReader(f), make([]byte, discardEntry)
	for offset := int64(0); err == nil; offset += discardEntry {
		if _, err := io.ReadFull(list, item); err != nil || binary.BigEndian.Uint64(item) == 0 {
			break
		}
		err = visit(uint32(binary.BigEndian.Uint64(item)), int64(binary.BigEndian.Uint64(item[8:])), func(garbage int64) error {
			_, err := f.WriteAt(binary.BigEndian.AppendUint64(nil, uint64(garbage)), offset+8)
			return err
		})
	}
	return err
}

// mostGarbage returns the file that Badger would collect next.
func (v *Vault) mostGarbage() (most uint32, garbage int64, err error) {
	err = v.eachGarbage(func(file uint32, n int64, _ func(int64) error) error {
		if n > garbage {
			most, garbage = file, n
		}
		return nil
	})
	return most, garbage, err
}

func (v *Vault) changeGarbage(of uint32, change func(int64) int64) error {
	return v.eachGarbage(func(file uint32, n int64, set func(int64) error) error {
		if file != of {
			return nil
		}
		return set(change(n))
	})
}

// collect rewrites one file if share of it is garbage, and reports whether there may be another.
func (v *Vault) collect(share float64, active uint32) (more bool, err error) {
	file, garbage, err := v.mostGarbage()
	if garbage == 0 || file >= active {
		return garbage > 0, err
	}
	path := filepath.Join(v.dir, valueLogName(file))
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return true, v.forgetGarbage(file)
	case err != nil || float64(garbage) < share*float64(info.Size()):
		return false, err
	}
	if err := v.space.Require(max(info.Size()-garbage, 0)); err != nil {
		return false, err
	}
	// Badger copies a file only as far as its first bad checksum, and then deletes all of it.
	sound, err := v.isSafeToCollect(file, path)
	if err != nil {
		return false, err
	}
	if !sound {
		v.logger.log.Error("a file of the value log is damaged; its space comes back at the first start after its last message has left", "file", path)
		return true, v.forgetGarbage(file)
	}
	v.writing.Lock()
	defer v.writing.Unlock()
	if now, _, err := v.mostGarbage(); now != file {
		return true, err // a compaction has changed the counts meanwhile
	}
	err = v.db.RunValueLogGC(share)
	if errors.Is(err, badger.ErrNoRewrite) {
		return false, nil
	}
	return err == nil, errors.Join(err, v.logger.syncFailure(), disk.SyncDir(v.dir))
}

func (v *Vault) isSafeToCollect(file uint32, path string) (bool, error) {
	if v.unused[file] {
		return true, nil
	}
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return false, err
	}
	content, err := unix.Mmap(int(f.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED) // which keeps it off the heap
	if err != nil {
		return false, err
	}
	defer unix.Munmap(content) //nolint:errcheck // it was mapped just now
	return isSound(content[:min(size, cmp.Or(v.indexedTo[file], size))]), nil
}

// forgetGarbage makes Badger's collector go on to other files.
func (v *Vault) forgetGarbage(file uint32) error {
	return v.changeGarbage(file, func(int64) int64 { return 0 })
}
