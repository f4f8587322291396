package xmitq

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// Search is the ids that a reader wants. A zero one matches any message.
//
// On a local queue, a read with a Search does not read the other messages. A Search also remembers how
// far it has looked in vain, so a reader that waits should keep it. Its ids must not change once it is used.
type Search struct {
	MsgID, CorrelID [24]byte
	Token           [16]byte

	lacking [mq.MaxPriority + 1]ref // for each priority: no message of that lane before that one has the ids
}

// pageIDs holds a short hash of each message's ids, 8 bytes in all, which outlasts the message's stay in memory.
// Nobody gets from a transmission queue by id, so its pages have none.
type pageIDs struct{ msg, correl [pageSlots]uint32 }

var idSeed = maphash.MakeSeed()

func hashID(id []byte) uint32 { return uint32(maphash.Bytes(idSeed, id)) }

// noteIDs must be called for all of a page's messages while Store.mu is held, or for each as it is added.
func (p *page) noteIDs(index int, s *slot) {
	const msgIDAt, length = frameHeader + 48, len(mq.ID{}) // in an MQMD, the CorrelId follows it
	if p.lane.key.address != (Address{}) || len(s.record) < msgIDAt+2*length {
		return
	}
	if p.ids == nil {
		p.ids = &pageIDs{}
	}
	ids := s.record[msgIDAt:]
	p.ids.msg[index], p.ids.correl[index] = hashID(ids[:length]), hashID(ids[length:2*length])
}

// finds is true of every message if s is nil.
func (s *Search) finds(m *Message) bool {
	has := func(want, have mq.ID) bool { return want == mq.ID{} || want == have }
	return s == nil || has(s.MsgID, m.Descriptor.MsgID) && has(s.CorrelID, m.Descriptor.CorrelID) && (s.Token == [16]byte{} || s.Token == m.Token())
}

// firstFree is [lane.firstFree] among the messages that may have the ids.
func (s *Search) firstFree(l *lane, seq uint64) (*page, int) {
	switch {
	case s == nil:
	case s.Token != [16]byte{}:
		wanted := ref{binary.BigEndian.Uint64(s.Token[:]), binary.BigEndian.Uint64(s.Token[8:])}
		if p, index := l.find(wanted.seq); wanted.lane == l.id && p != nil && p.freeFrom(seq)>>index&1 != 0 {
			return p, index
		}
		return nil, 0
	case s.MsgID != mq.ID{}:
		return s.firstWith(l, seq, hashID(s.MsgID[:]), func(ids *pageIDs) *[pageSlots]uint32 { return &ids.msg })
	case s.CorrelID != mq.ID{}:
		return s.firstWith(l, seq, hashID(s.CorrelID[:]), func(ids *pageIDs) *[pageSlots]uint32 { return &ids.correl })
	}
	return l.firstFree(seq)
}

func (s *Search) firstWith(l *lane, seq uint64, hash uint32, column func(*pageIDs) *[pageSlots]uint32) (*page, int) {
	lacking := &s.lacking[l.key.priority]
	if lacking.lane != l.id {
		*lacking = ref{lane: l.id}
	}
	// A message that is taken, or behind the cursor, may be wanted by a later read, so the memory stops before it.
	noneSoFar := seq <= lacking.seq
	for _, p := range l.pages[l.search(max(seq, lacking.seq)):] {
		likely := p.live
		if p.ids != nil {
			likely &= equalTo(column(p.ids), hash)
		}
		if free := likely & p.freeFrom(seq); free != 0 {
			return p, bits.TrailingZeros64(free)
		}
		if noneSoFar = noneSoFar && likely == 0; noneSoFar {
			lacking.seq = p.end()
		}
	}
	return nil, 0
}

func equalTo(hashes *[pageSlots]uint32, hash uint32) (set uint64) {
	for index, each := range hashes {
		if each == hash {
			set |= 1 << index
		}
	}
	return set
}
