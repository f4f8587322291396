// Package sealed encrypts a store, above its journal and its vault, so that it serves wherever those are.
// The cipher is XChaCha20-Poly1305, and each value is bound to its store and to its place there.
package sealed

import (
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/chacha20poly1305"
)

const keyPrefix = "zmqdr-key-"

// Keys are those of a key file. The first is in use, and the rest open what they wrapped before.
type Keys struct{ all []key }

type key struct {
	id   string // says nothing of the key
	aead cipher.AEAD
}

func randomKey() []byte {
	secret := make([]byte, chacha20poly1305.KeySize)
	_, _ = rand.Read(secret) // never fails
	return secret
}

// NewKey returns a line for a key file.
func NewKey() string { return keyPrefix + hex.EncodeToString(randomKey()) }

// ParseKeys reads a key file: a key on each line, and comments that start with #. An error never
// quotes it.
func ParseKeys(content []byte) (*Keys, error) {
	keys := &Keys{}
	for number, line := range strings.Split(string(content), "\n") {
		line, _, _ = strings.Cut(line, "#")
		if strings.TrimSpace(line) == "" {
			continue
		}
		text, named := strings.CutPrefix(strings.ToLower(strings.TrimSpace(line)), keyPrefix)
		secret, err := hex.DecodeString(text)
		aead, badSize := chacha20poly1305.NewX(secret)
		if !named || err != nil || badSize != nil {
			return nil, fmt.Errorf("line %d is not a key; write one on each line, just as zmqdr keygen prints it", number+1)
		}
		keys.all = append(keys.all, key{fmt.Sprintf("%.4x", sha256.Sum256([]byte(keyPrefix+text))), aead})
	}
	if len(keys.all) == 0 {
		return nil, errors.New("it holds no key; make one with zmqdr keygen")
	}
	return keys, nil
}

// seal appends a random nonce and the ciphertext. The nonce has 192 bits, so it needs no state, and
// is safe through crashes and restored copies.
func seal(aead cipher.AEAD, dst, plain, place []byte) []byte {
	dst = slices.Grow(dst, aead.NonceSize()+len(plain)+aead.Overhead())
	nonce := dst[len(dst) : len(dst)+aead.NonceSize()]
	_, _ = rand.Read(nonce) // never fails
	return aead.Seal(dst[:len(dst)+len(nonce)], nonce, plain, place)
}

func unseal(aead cipher.AEAD, sealed, place []byte) (plain []byte, ok bool) {
	if len(sealed) < aead.NonceSize() {
		return nil, false
	}
	plain, err := aead.Open([]byte{}, sealed[:aead.NonceSize()], sealed[aead.NonceSize():], place)
	return plain, err == nil
}

// ErrKeyMissing means that what is to be opened needs a key that was not given.
var ErrKeyMissing = errors.New("it is encrypted")

// wrapped is a secret that is sealed with a key of the file.
type wrapped struct {
	By     string `json:"by"`
	Sealed []byte `json:"sealed"`
}

func (k *Keys) wrap(secret, place []byte) wrapped {
	return wrapped{k.all[0].id, seal(k.all[0].aead, nil, secret, place)}
}

func (k *Keys) unwrap(w wrapped, place []byte) ([]byte, error) {
	if k == nil {
		return nil, fmt.Errorf("%w; give --key-file", ErrKeyMissing)
	}
	for _, each := range k.all {
		if secret, ok := unseal(each.aead, w.Sealed, place); ok {
			return secret, nil
		}
		if each.id == w.By {
			return nil, fmt.Errorf("key %s is the right one, but the record that it protects is damaged; restore a copy", w.By)
		}
	}
	return nil, fmt.Errorf("%w with key %s, which is not in the key file; add that key on a line of its own", ErrKeyMissing, w.By)
}
