package sealed

import (
	"encoding/json"
	"fmt"
	"slices"
)

// CheckPool refuses keys that open none of a pool's encrypted stores. One is enough, since stores
// differ during a rotation. records returns what the stores have under a key of their vaults.
func (k *Keys) CheckPool(records func(key []byte) ([][]byte, error)) error {
	rings, refusal := records(ringKey)
	for _, ring := range rings {
		var w wrapped
		if json.Unmarshal(ring, &w) != nil {
			continue // whoever claims that store reports the damage
		}
		if k != nil && slices.ContainsFunc(k.all, func(each key) bool { return each.id == w.By }) {
			return nil
		}
		refusal = fmt.Errorf("this gateway cannot join the pool: %w with key %s; give --key-file a file that has that key", ErrKeyMissing, w.By)
	}
	return refusal
}

// What the members of a pool send each other starts with one of these.
const plainLetter, sealedLetter = 0, 1

// SealLetter seals what one member sends another, with the first key. With no keys it stays plain.
func (k *Keys) SealLetter(plain []byte, place string) []byte {
	if k == nil {
		return append([]byte{plainLetter}, plain...)
	}
	return seal(k.all[0].aead, []byte{sealedLetter}, plain, []byte(place))
}

// OpenLetter also returns the key to answer with, which is the one that the sender is known to have.
// A member that has keys takes no plain letter.
func (k *Keys) OpenLetter(letter []byte, place string) (plain []byte, answerWith *Keys, ok bool) {
	if len(letter) == 0 {
		return nil, nil, false
	}
	if k == nil {
		return letter[1:], nil, letter[0] == plainLetter
	}
	for i, each := range k.all {
		if plain, ok := unseal(each.aead, letter[1:], []byte(place)); ok {
			return plain, &Keys{k.all[i : i+1]}, true
		}
	}
	return nil, nil, false
}
