package sealed

import (
	"bytes"
	"crypto/cipher"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// ringKey is the vault's record of the data keys. With the store's position, it is all that is not
// sealed.
var ringKey = []byte{'k'}

// ring is part of the store's format.
type ring struct {
	// DataKeys are sealed with a key of the file. Each rotation adds one, and the last is used for
	// new values.
	DataKeys [][]byte `json:"data_keys"`
	// Blobs with lower ids than FirstSealed were written before the store had a key.
	FirstSealed uint64 `json:"first_sealed"`
	// Converting allows records and groups that are not sealed, until all have been.
	Converting bool `json:"converting,omitempty"`
	// Residue is the files that may hold data from before the key. It is listed once no message
	// depends on such data.
	Residue []string `json:"residue,omitempty"`
	Listed  bool     `json:"listed,omitempty"`
}

// Backend is a [seam.Backend] that seals what passes through it, once it has a key.
type Backend struct {
	seam.Backend
	keys    *Keys
	isPlain func(key []byte) bool
	place   []byte // the store's salt, with which every value's place begins

	// These change only before the store is in use.
	wrappedBy   string // "" if it is not encrypted
	dataKeys    []cipher.AEAD
	firstSealed uint64
	converting  bool

	mu   sync.Mutex
	ring ring

	journal journal
}

// Wrap reads a store's keys, and changes nothing. keys may be nil. plain names the one record that
// stays readable.
func Wrap(inner seam.Backend, keys *Keys, plain []byte) (*Backend, error) {
	b := &Backend{Backend: inner, keys: keys, place: binary.BigEndian.AppendUint64(nil, inner.Identity().Salt)}
	b.isPlain = func(key []byte) bool {
		return b.wrappedBy == "" || bytes.Equal(key, plain) || key[0] == seam.BlobPrefix && seam.BlobOf(key) < b.firstSealed
	}
	b.journal = journal{Journal: inner.Journal(), backend: b}
	_, b.journal.packs = inner.Journal().(seam.RemoteJournal)
	record, err := inner.Vault().Get(ringKey)
	if err != nil && keys != nil {
		return nil, fmt.Errorf("the record of its keys cannot be read; if it was never encrypted, leave out --key-file: %w", err)
	}
	if record == nil {
		return b, nil // a vault that cannot be read is reported when it is examined
	}
	var w wrapped
	if err = json.Unmarshal(record, &w); err == nil {
		record, err = keys.unwrap(w, b.place)
	}
	if err == nil {
		err = json.Unmarshal(record, &b.ring)
	}
	b.use(w.By)
	return b, err
}

func (b *Backend) use(wrappedBy string) {
	b.wrappedBy = wrappedBy
	b.firstSealed, b.converting = b.ring.FirstSealed, b.ring.Converting
	b.dataKeys = nil
	for _, secret := range b.ring.DataKeys {
		aead, _ := chacha20poly1305.NewX(secret) // it was made at that size
		b.dataKeys = append(b.dataKeys, aead)
	}
}

// saveRing is one write, so a rotation either has happened or has not.
func (b *Backend) saveRing() error {
	secret, _ := json.Marshal(b.ring) // plain data
	record, _ := json.Marshal(b.keys.wrap(secret, b.place))
	return b.Backend.Vault().Write(seam.Change{Key: ringKey, Value: record})
}

// TakeUpKey starts to encrypt a store that has been claimed, or rotates to the file's first key.
// firstID is below every blob that is yet to be made.
func (b *Backend) TakeUpKey(firstID uint64, isNew bool) error {
	if b.keys == nil || b.wrappedBy == b.keys.all[0].id {
		return nil
	}
	if b.wrappedBy == "" {
		b.ring = ring{FirstSealed: firstID, Converting: !isNew, Listed: isNew}
	}
	b.ring.DataKeys = append(b.ring.DataKeys, randomKey())
	b.use(b.keys.all[0].id)
	return b.saveRing()
}

// FinishConverting comes once the vault holds all of the journal. It seals the records under some
// prefixes, and wipes the journal.
func (b *Backend) FinishConverting(prefixes ...[]byte) error {
	if !b.converting {
		return nil
	}
	for _, prefix := range prefixes {
		var changes []seam.Change
		err := b.Vault().Records(prefix, func(key, value []byte) error {
			changes = append(changes, seam.Change{Key: bytes.Clone(key), Value: append([]byte{}, value...)})
			return nil
		})
		if err != nil {
			return err
		}
		if err := b.Vault().Write(changes...); err != nil {
			return err
		}
	}
	if err := b.journal.Wipe(); err != nil {
		return err
	}
	b.converting, b.ring.Converting = false, false
	return b.saveRing()
}

// Keys returns those that it was given.
func (b *Backend) Keys() *Keys { return b.keys }

// Key names the key of the file that the store is encrypted with, or is "".
func (b *Backend) Key() string { return b.wrappedBy }

// IsFromBeforeTheKey is true of a blob that is not sealed in a store that is.
func (b *Backend) IsFromBeforeTheKey(blob uint64) bool { return blob < b.firstSealed }

// ListResidue notes which files may hold data from before the key. The store calls it once it has
// deleted all such blobs.
func (b *Backend) ListResidue() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ring.Residue, b.ring.Listed = b.Files(), true
	return b.saveRing()
}

// Residue returns those of the files that are still there, if they have been listed.
func (b *Backend) Residue() (files []string, listed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.ring.Residue) > 0 {
		there := b.Files()
		b.ring.Residue = slices.DeleteFunc(b.ring.Residue, func(name string) bool { return !slices.Contains(there, name) })
	}
	return slices.Clone(b.ring.Residue), b.ring.Listed
}

// A sealed value starts with the number of its data key, in two bytes.
func (b *Backend) seal(dst, plain []byte, kind byte, place []byte) []byte {
	number := len(b.dataKeys) - 1
	return seal(b.dataKeys[number], binary.BigEndian.AppendUint16(dst, uint16(number)), plain, slices.Concat(b.place, []byte{kind}, place))
}

func (b *Backend) unseal(sealed []byte, kind byte, place []byte) (plain []byte, ok bool) {
	if len(sealed) < 2 || int(binary.BigEndian.Uint16(sealed)) >= len(b.dataKeys) {
		return nil, false
	}
	return unseal(b.dataKeys[binary.BigEndian.Uint16(sealed)], sealed[2:], slices.Concat(b.place, []byte{kind}, place))
}

// Journal is part of [seam.Backend].
func (b *Backend) Journal() seam.Journal { return &b.journal }

// Vault is part of [seam.Backend].
func (b *Backend) Vault() seam.Vault { return vault{b.Backend.Vault(), b} }
