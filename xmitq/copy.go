package xmitq

import (
	"slices"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

const foreignBit = 1 << 63

// foreignBinding keeps a store's binding ids in their order, and apart from ours and from any third store's. A key's slot stays one.
func foreignBinding(id uint64, from *Store) uint64 {
	return foreignBit | id&keySlotBit | (id+uint64(seam.Checksum(0, []byte(from.ID())))<<29)%keySlotBit
}

// Copy adds a message to a queue, of this store or another, keeping its arrival time and binding.
// It ignores the queue's greatest depth. Within one store, a message that is in the vault
// is not written again, so moving a backlog needs no room.
func (u *Unit) Copy(m *Message, to Target) (err error) {
	if u.memory > unitMemory {
		if err := u.spill(); err != nil {
			return err
		}
	}
	p := pendingPut{
		to: to, origin: m.Origin, priority: lanePriority(m.Descriptor.Priority), persistent: true, body: m.body,
		slot: slot{tag: tag{arrived: uint64(m.Arrived.UnixMilli()), binding: m.Binding, first: m.Opens}, record: m.record},
	}
	if m.queue.store == u.store {
		err = u.copyWithin(m, p)
	} else {
		err = u.copyAcross(m, p)
	}
	if err == nil {
		to.Queue.depth.Add(1)
		u.added, u.credit = u.added+1, u.credit-m.Size
	}
	return err
}

func (u *Unit) copyWithin(m *Message, p pendingPut) error {
	s := u.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.body != 0 && !s.holdBlob(m.body) {
		return errGone
	}
	if m.Binding != 0 {
		u.copied = append(u.copied, copied{m.Binding, p.to})
	}
	source, index := s.find(m.ref)
	if source == nil || source.blob == 0 || source.writing {
		u.add(p)
	} else if link := u.link(p, &source.contents, index); m.Opens != m.tag.first {
		link.flipped |= 1 << index
	}
	return nil
}

func (u *Unit) copyAcross(m *Message, p pendingPut) (err error) {
	if p.slot.binding != 0 {
		p.slot.binding = foreignBinding(p.slot.binding, m.queue.store)
	}
	if m.body != 0 {
		r := m.Open()
		defer r.Close()
		if p.body, err = u.store.writeBody(r, m.Size, false); err != nil {
			return err
		}
	}
	u.add(p)
	return nil
}

// link adds p as the message at index in another page's blob. It needs Store.mu.
// Where that keeps their order, messages of one blob that go the same way share a link.
func (u *Unit) link(p pendingPut, source *contents, index int) *contents {
	var link *contents
	for _, before := range slices.Backward(u.puts[max(len(u.puts)-pageSlots, 0):]) {
		if before.priority != p.priority || before.to != p.to && (p.binding == nil || before.binding != p.binding) {
			continue // p need not come after it
		}
		sameWay := before.to == p.to && before.binding == p.binding && before.persistent == p.persistent && before.origin == p.origin
		if sameWay && before.link != nil && before.link.blob == source.blob && before.link.count <= uint64(index) {
			link = before.link
		}
		break
	}
	if link == nil {
		link = &contents{blob: source.blob, packed: source.packed}
		u.store.blobs[link.blob]++
		u.add(pendingPut{to: p.to, binding: p.binding, origin: p.origin, priority: p.priority, persistent: p.persistent, link: link})
	}
	link.include(index, &p.slot, p.body)
	return link
}
