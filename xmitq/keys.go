package xmitq

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/zmqdr/zmqdr/xmitq/internal/sealed"
)

// Keys are those of a key file. With them a store is encrypted: by the first, to which it is
// rotated from any of the rest.
type Keys = sealed.Keys

// ErrKeyMissing is in the error for a store whose key was not given.
var ErrKeyMissing = sealed.ErrKeyMissing

// NewKey returns a line for a key file.
func NewKey() string { return sealed.NewKey() }

// ReadKeys reads a key file. With no path, there are no keys.
func ReadKeys(path string) (*Keys, error) {
	if path == "" {
		return nil, nil
	}
	const most = 64 << 10
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the key file: %w", err)
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), most))
	if err != nil {
		return nil, fmt.Errorf("key file %s: %w", path, err)
	}
	keys, err := sealed.ParseKeys(content)
	if err != nil {
		return nil, fmt.Errorf("key file %s: %w", path, err)
	}
	return keys, nil
}

// Keys returns those that the store was opened with.
func (s *Store) Keys() *Keys { return s.backend.Keys() }

// Encryption is how far a store is encrypted.
type Encryption struct {
	Key string `json:"key"` // an id, which gives nothing away
	// PlainLeft says what may still hold data from before the store had a key, or is empty.
	PlainLeft string `json:"plain_left"`
}

// Encryption is nil for a store that has no key.
func (s *Store) Encryption() *Encryption {
	e := &Encryption{Key: s.backend.Key()}
	files, listed := s.backend.Residue()
	switch {
	case e.Key == "":
		return nil
	case !listed:
		e.PlainLeft = "messages from before the key, until they have been delivered"
	case len(files) > 0:
		e.PlainLeft = fmt.Sprintf("%s and %d more of the store's files; they go as space is reclaimed, or at a restart, but for those in damaged/", files[len(files)-1], len(files)-1)
	}
	return e
}
