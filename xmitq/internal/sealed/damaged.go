package sealed

import (
	"crypto/cipher"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/crypto/chacha20poly1305"
)

// A file that is set aside stands alone. It is lines of JSON: a key of its own, wrapped, and then
// its parts, each sealed with its number.

var inDamaged = []byte("damaged")

// KeepDamaged is part of [seam.Backend].
func (b *Backend) KeepDamaged(name string, fill func(io.Writer) error) (string, error) {
	if b.wrappedBy == "" {
		return b.Backend.KeepDamaged(name, fill)
	}
	return b.Backend.KeepDamaged(name+".sealed", func(w io.Writer) error {
		secret, out := randomKey(), json.NewEncoder(w)
		aead, _ := chacha20poly1305.NewX(secret) // it has that size
		return errors.Join(out.Encode(b.keys.wrap(secret, inDamaged)), fill(&partWriter{out: out, aead: aead}))
	})
}

type partWriter struct {
	out   *json.Encoder
	aead  cipher.AEAD
	parts uint64
}

func (w *partWriter) Write(p []byte) (int, error) {
	w.parts++
	return len(p), w.out.Encode(seal(w.aead, nil, p, binary.BigEndian.AppendUint64(nil, w.parts)))
}

// Decrypt copies out what such a file holds.
func (k *Keys) Decrypt(w io.Writer, r io.Reader) error {
	var head wrapped
	in := json.NewDecoder(r)
	if in.Decode(&head) != nil {
		return errors.New("it is not a file that the gateway has sealed")
	}
	secret, err := k.unwrap(head, inDamaged)
	if err != nil {
		return err
	}
	aead, err := chacha20poly1305.NewX(secret)
	for number := uint64(1); err == nil && in.More(); number++ {
		var part []byte
		_ = in.Decode(&part) // it then does not open
		if part, ok := unseal(aead, part, binary.BigEndian.AppendUint64(nil, number)); ok {
			_, err = w.Write(part)
		} else {
			err = fmt.Errorf("its part %d has been changed", number)
		}
	}
	return err
}
