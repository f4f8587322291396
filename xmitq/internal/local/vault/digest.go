package vault

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// digestKey's record is rewritten in every transaction. Badger takes a damaged memtable for a torn
// write, and leaves out a table that fails its checksum, both without an error. The digest shows
// that records are gone, or have come back.
var digestKey = []byte{'d'}

type digest struct {
	revision uint64 // counts transactions
	sum      uint64 // of the hashes of all records
}

func (d *digest) Fields(c *field.Codec) { c.Uvarint(&d.revision, &d.sum) }

// isRecord leaves out blobs, this package's own keys, and Badger's.
func isRecord(key []byte) bool {
	return !slices.Contains([]byte{seam.BlobPrefix, digestKey[0], sentinelKey[0], '!'}, key[0])
}

func hashOf(key, value []byte) uint64 {
	if value == nil {
		return 0
	}
	sum := sha256.Sum256(slices.Concat(binary.AppendUvarint(nil, uint64(len(key))), key, value))
	return binary.BigEndian.Uint64(sum[:])
}
