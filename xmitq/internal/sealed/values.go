package sealed

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// The kinds of place.
const inVault, inJournal = 'v', 'j'

type vault struct {
	seam.Vault
	backend *Backend
}

// Get spells out a value that does not open, in hexadecimal. So it can be set aside, and can never
// pass for a message.
func (v vault) Get(key []byte) ([]byte, error) {
	value, err := v.Vault.Get(key)
	if value == nil || v.backend.isPlain(key) {
		return value, err
	}
	if plain, ok := v.backend.unseal(value, inVault, key); ok {
		return plain, nil
	}
	return hex.AppendEncode([]byte{}, value), nil
}

func (v vault) Records(prefix []byte, visit func(key, value []byte) error) (failure error) {
	err := v.Vault.Records(prefix, func(key, value []byte) error {
		if v.backend.isPlain(key) {
			return visit(key, value)
		}
		if plain, ok := v.backend.unseal(value, inVault, key); ok {
			return visit(key, plain)
		}
		if v.backend.converting {
			return visit(key, value)
		}
		failure = fmt.Errorf("record %x has been changed, or is another's", key)
		return nil
	})
	return errors.Join(err, failure)
}

func (v vault) Write(changes ...seam.Change) error {
	if v.backend.wrappedBy != "" {
		changes = slices.Clone(changes)
	}
	for i, c := range changes {
		if c.Value != nil && !v.backend.isPlain(c.Key) {
			changes[i].Value = v.backend.seal(nil, c.Value, inVault, c.Key)
		}
	}
	return v.Vault.Write(changes...)
}

// journal starts each group with its generation and its number there. A group that is replayed,
// dropped or moved is then out of sequence.
type journal struct {
	seam.Journal
	backend *Backend
	last    groupPlace
	buffer  []byte
	packs   bool // it compresses groups, with or without a key
	packed  []byte
}

type groupPlace struct{ generation, number uint64 }

const groupPlaceSize = 16

func (p groupPlace) nextIn(generation uint64) groupPlace {
	if generation != p.generation {
		return groupPlace{generation, 0}
	}
	return groupPlace{generation, p.number + 1}
}

// SealGroup returns what is to be appended for the journal's next group. That is valid until the
// next call.
func (b *Backend) SealGroup(g seam.Written) seam.Written {
	j := &b.journal
	if j.packs {
		g.Records = j.pack(g.Records)
	}
	if b.wrappedBy == "" || len(g.Records) == 0 { // an empty one ends its generation
		return g
	}
	j.last = j.last.nextIn(g.Generation)
	place := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(reuse(j.buffer), j.last.generation), j.last.number)
	j.buffer = b.seal(place, g.Records, inJournal, place)
	return seam.Written{Generation: g.Generation, Records: j.buffer}
}

func (j *journal) Append(generation uint64, records []byte) error {
	return j.Journal.Append(generation, j.backend.SealGroup(seam.Written{Generation: generation, Records: records}).Records)
}

func (j *journal) Cost(size int) int64 {
	const overhead = groupPlaceSize + 2 + 24 + 16
	if j.backend.wrappedBy != "" {
		size += overhead
	}
	return j.Journal.Cost(size)
}

func (j *journal) Read(saved uint64) (seam.Replay, error) {
	replay, err := j.Journal.Read(saved)
	if j.backend.wrappedBy != "" {
		replay.Groups = j.unseal(replay.Groups, saved)
	}
	for i, g := range replay.Groups {
		replay.Groups[i].Records = unpack(g.Records)
	}
	return replay, err
}

func (j *journal) unseal(stored []seam.Group, saved uint64) (groups []seam.Group) {
	last := groupPlace{generation: saved}
	for _, g := range stored {
		head := min(len(g.Records), groupPlaceSize)
		plain, ok := j.backend.unseal(g.Records[head:], inJournal, g.Records[:head])
		if !ok {
			groups = append(groups, seam.Group{Records: g.Records, Missing: g.Missing || len(g.Records) > 0 && !j.backend.converting})
			continue
		}
		at := groupPlace{binary.BigEndian.Uint64(g.Records), binary.BigEndian.Uint64(g.Records[8:])}
		isLater := at.generation > saved && (at.generation > last.generation || at.generation == last.generation && at.number > last.number)
		if !isLater || at != last.nextIn(at.generation) {
			groups = append(groups, seam.Group{Missing: true})
		}
		if isLater {
			groups = append(groups, seam.Group{Records: plain})
			last = at
		}
	}
	return groups
}
