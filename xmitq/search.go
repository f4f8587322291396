package xmitq

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq/internal/format"
)

// Search is the ids that a reader wants. A zero one matches any message.
//
// On a local queue, a read with a Search does not read the other messages. A Search also remembers
// how far it has looked in vain, so a reader that waits should keep it. Its ids must not change
// once it is used.
type Search struct {
	MsgID, CorrelID [24]byte
	Token           [16]byte

	lacking [mq.MaxPriority + 1]format.Ref // for each priority: no message of that lane before that one has the ids
}

// pageIDs holds a short hash of each message's ids, 8 bytes in all, which outlasts the message's
// stay in memory. Nobody gets from a transmission queue by id, so its pages have none.
type pageIDs struct{ msg, correl [format.PageCells]uint32 }

var idSeed = maphash.MakeSeed()

func hashID(id []byte) uint32 { return uint32(maphash.Bytes(idSeed, id)) }

// noteIDs is called for each message as it is added, or for all of a page's under one hold of the lock.
func (p *page) noteIDs(index int, cell *format.Cell) {
	msg, correl := cell.IDs()
	if p.lane.key.Address != (Address{}) || msg == nil {
		return
	}
	if p.ids == nil {
		p.ids = &pageIDs{}
	}
	p.ids.msg[index], p.ids.correl[index] = hashID(msg), hashID(correl)
}

// finds is true of every message if s is nil.
func (s *Search) finds(m *Message) bool {
	has := func(want, have mq.ID) bool { return want == mq.ID{} || want == have }
	return s == nil || has(s.MsgID, m.Descriptor.MsgID) && has(s.CorrelID, m.Descriptor.CorrelID) && (s.Token == [16]byte{} || s.Token == m.Token())
}

// firstFree is [lane.firstFree] among the messages that may have the ids.
func (s *Search) firstFree(l *lane, seq uint64, due bool) (*page, int) {
	switch {
	case s == nil:
	case s.Token != [16]byte{}:
		wanted := format.Ref{Lane: binary.BigEndian.Uint64(s.Token[:]), Seq: binary.BigEndian.Uint64(s.Token[8:])}
		if p, index := l.find(wanted.Seq); wanted.Lane == l.id && p != nil && p.freeFrom(seq)>>index&1 != 0 {
			return p, index
		}
		return nil, 0
	case s.MsgID != mq.ID{}:
		return s.firstWith(l, seq, hashID(s.MsgID[:]), func(ids *pageIDs) *[format.PageCells]uint32 { return &ids.msg })
	case s.CorrelID != mq.ID{}:
		return s.firstWith(l, seq, hashID(s.CorrelID[:]), func(ids *pageIDs) *[format.PageCells]uint32 { return &ids.correl })
	}
	return l.firstFree(seq, due)
}

func (s *Search) firstWith(l *lane, seq uint64, hash uint32, column func(*pageIDs) *[format.PageCells]uint32) (*page, int) {
	lacking := &s.lacking[l.key.Priority]
	if lacking.Lane != l.id {
		*lacking = format.Ref{Lane: l.id}
	}
	// A message that is taken, or behind the cursor, may be wanted by a later read, so the memory
	// stops before it.
	noneSoFar := seq <= lacking.Seq
	for _, p := range l.pages[l.search(max(seq, lacking.Seq)):] {
		likely := p.Live
		if p.ids != nil {
			likely &= equalTo(column(p.ids), hash)
		}
		if free := likely & p.freeFrom(seq); free != 0 {
			return p, bits.TrailingZeros64(free)
		}
		noneSoFar = noneSoFar && likely == 0
		if noneSoFar {
			lacking.Seq = p.end()
		}
	}
	return nil, 0
}

func equalTo(hashes *[format.PageCells]uint32, hash uint32) (set uint64) {
	for index, each := range hashes {
		if each == hash {
			set |= 1 << index
		}
	}
	return set
}
