package vault

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/dgraph-io/badger/v4"
)

const blobPrefix = 'b'

// sentinelKey exists only to be dropped. No other key starts with it.
var sentinelKey = []byte{'z'}

func blobKey(id uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 13), blobPrefix), id)
}

// ChunkKey names one chunk of a blob.
func ChunkKey(id uint64, chunk int) []byte {
	return binary.BigEndian.AppendUint32(blobKey(id), uint32(chunk))
}

// DeleteBlobs deletes every chunk of the given blobs and returns the bytes that they held.
func (v *Vault) DeleteBlobs(ids []uint64) (freed int64, err error) {
	prefixes := make([][]byte, len(ids))
	for i, id := range ids {
		prefixes[i] = blobKey(id)
	}
	return v.deleteChunks(prefixes, func(uint64) bool { return true })
}

// DeleteStrayBlobs deletes the blobs that known denies: those whose writer
// crashed, and those that the collector brought back.
func (v *Vault) DeleteStrayBlobs(known func(id uint64) bool) (freed int64, err error) {
	return v.deleteChunks([][]byte{{blobPrefix}}, func(id uint64) bool { return !known(id) })
}

func (v *Vault) deleteChunks(prefixes [][]byte, doomed func(id uint64) bool) (freed int64, err error) {
	var deletions []Change
	for _, prefix := range prefixes {
		err := v.scan(prefix, func(item *badger.Item) error {
			if doomed(binary.BigEndian.Uint64(item.Key()[1:])) {
				deletions = append(deletions, Change{Key: item.KeyCopy(nil)})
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

// Compact tells the collector what has been deleted. It learns that only from
// compactions, which a queue's few keys never cause; dropping a prefix forces one.
func (v *Vault) Compact() error {
	if err := v.Write(Change{Key: sentinelKey, Value: []byte{1}}); err != nil {
		return err
	}
	v.writing.Lock()
	defer v.writing.Unlock()
	if err := v.db.DropPrefix(sentinelKey); err != nil {
		return fmt.Errorf("compact Badger: %w", err)
	}
	return v.db.Flatten(1)
}

// Collect rewrites one value-log file that is mostly garbage, and reports whether there was one.
func (v *Vault) Collect() (bool, error) {
	if err := v.space.Require(v.db.Opts().ValueLogFileSize / 2); err != nil {
		return false, err
	}
	v.writing.Lock()
	defer v.writing.Unlock()
	err := v.db.RunValueLogGC(0.5)
	if errors.Is(err, badger.ErrNoRewrite) {
		return false, nil
	}
	return err == nil, errors.Join(err, v.logger.syncFailure())
}
