// Package seam is what a store needs of the place where it is kept: a journal, a vault and a lease.
// The index, units of work and stored formats above these do not depend on that place.
package seam

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"time"
)

// Errors that the store tells apart.
var (
	// ErrNoSpace means that a write was refused before it began.
	ErrNoSpace = errors.New("not enough disk space")
	// ErrLocked means that another process holds the lease.
	ErrLocked = errors.New("is in use")
	// ErrAway means that the place does not answer now. A put that is refused with it was not stored.
	ErrAway = errors.New("the database is away")
	// ErrLeaseLost means that this process can never write the store again.
	ErrLeaseLost = errors.New("the store's lease is lost")
	// ErrUnreadable means that a value cannot be reached now. It may be whole, so nothing is given
	// up for that.
	ErrUnreadable = errors.New("part of the store cannot be read")
)

// Backend is one store's place. It starts out unchanged and read-only, until its lease is claimed.
type Backend interface {
	Lease
	Room
	Journal() Journal
	Vault() Vault
	Identity() Identity
	// Findings lists what was found missing or damaged when the place was opened.
	Findings() []error
	// MarkTakenOver bars the store from opening for any but the store with that id.
	MarkTakenOver(by string) error
	// KeepDamaged saves what fill writes, for a person to look at, and says where.
	KeepDamaged(name string, fill func(io.Writer) error) (where string, err error)
	// Files names the files that can hold deleted values, or what was set aside. A name is never
	// used again.
	Files() []string
}

// Identity names a store.
type Identity struct {
	ID      string
	Created time.Time
	Salt    uint64 // random, and part of every checksum
}

// Lease makes this process the store's only writer. A backend holds it from its opening.
type Lease interface {
	// Claim makes the backend writable. The store calls it once it has found nothing wrong.
	Claim() error
	// Release closes the backend.
	Release() error
}

// Room is the space that a store may grow into.
type Room interface {
	// Admit fails with [ErrNoSpace] unless the store may take on more, given the bytes that it has
	// yet to write to the vault. A replacement frees as much as it adds, so it is allowed for
	// longer.
	Admit(owed int64, replacement bool) error
	Free() int64
	// Refresh measures again. It fails with [ErrLeaseLost] once that is so.
	Refresh() error
}

// Journal acknowledges commits. It is written in generations: the store saves one
// generation's effects to the vault while it writes the next, and starts no third until then.
type Journal interface {
	// Read returns, in order, the groups of the generations after saved.
	Read(saved uint64) (Replay, error)
	// Append durably adds one group of records. An empty group ends its generation.
	// After an error the group may or may not be there. There is one caller at a time.
	Append(generation uint64, records []byte) error
	// Cost is how much of a generation's Capacity a group of that size takes.
	Cost(size int) int64
	Capacity() int64
	// Saved says that the vault holds all of a generation.
	Saved(generation uint64) error
	// Wipe erases every group. All must have been saved, and none appended since the lease was claimed.
	Wipe() error
}

// RemoteJournal is one that sends and copies every byte, so that its groups are worth compressing.
type RemoteJournal interface {
	Journal
	Remote()
}

// Written is a group on its way to a journal.
type Written struct {
	Generation uint64
	Records    []byte
}

// Replay is what a journal holds.
type Replay struct {
	Groups []Group
	// Torn is a last write that was cut short, and so never acknowledged.
	Torn []byte
	// Newest is the last generation that is known to have been written.
	Newest uint64
}

// Group is the records that one sync covered.
type Group struct {
	Records []byte // which may be damaged
	Missing bool   // one or more groups were here and cannot be found, and Records is what lies in their place
}

// Vault holds the backlog. Records are small values by key. Blobs are runs of chunks, which never change.
// A deleted blob may come back, so one means nothing unless a record names it.
type Vault interface {
	// Get returns nil for a key that is not there, and may return anything for a value that is damaged.
	Get(key []byte) ([]byte, error)
	// Records visits, in key order, the records under prefix. visit must not keep its arguments.
	Records(prefix []byte, visit func(key, value []byte) error) error
	// Reach says why a blob cannot be read, without reading it. It is asked only before the lease
	// is claimed.
	Reach(blob uint64) error

	// Write applies changes durably and in order, though not atomically.
	Write(changes ...Change) error
	// DeleteBlobs returns the bytes that they held.
	DeleteBlobs(ids []uint64) (freed int64, err error)
	// DeleteUnknownBlobs deletes those that known denies.
	DeleteUnknownBlobs(known func(id uint64) bool) error
	// Reclaim turns deleted values into free space. Before each step it asks what share
	// of the bytes that the step rewrites must be garbage, and it stops when no step has that share.
	Reclaim(ctx context.Context, share func() float64) error
}

// Change sets a record, or deletes it when Value is nil. A record of over 1,023 bytes must be
// overwritten, never deleted.
type Change struct{ Key, Value []byte }

// BlobPrefix starts the key of every chunk, and no record's.
const BlobPrefix = 'b'

// BlobKey is the prefix of one blob's chunks.
func BlobKey(id uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 13), BlobPrefix), id)
}

// ChunkKey names one chunk of a blob.
func ChunkKey(id uint64, chunk int) []byte {
	return binary.BigEndian.AppendUint32(BlobKey(id), uint32(chunk))
}

// BlobOf returns the blob that a chunk's key belongs to.
func BlobOf(key []byte) uint64 { return binary.BigEndian.Uint64(key[1:]) }

// ChunkOf returns which of its blob's chunks a key names.
func ChunkOf(key []byte) int { return int(binary.BigEndian.Uint32(key[9:])) }

// RandomSalt is for a new [Identity].
func RandomSalt() uint64 {
	var random [8]byte
	_, _ = rand.Read(random[:]) // never fails
	return binary.BigEndian.Uint64(random[:])
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum is the CRC-32C that guards everything stored. A seed other than 0 ties it to one place.
func Checksum(seed uint32, b []byte) uint32 { return crc32.Update(seed, castagnoli, b) }
