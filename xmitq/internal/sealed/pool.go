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
