package barrier

import "github.com/zmqdr/zmqdr/xmitq/internal/format"

// Gate is the messages of one lane that are held, by slot. A slot's later messages stay behind its
// first that is held, though they may have no cause of their own. A nil Gate holds none.
type Gate map[line]*Held

type line struct {
	class *format.KeyClass
	slot  int
}

// Held is the messages of one slot that a [Gate] holds.
type Held struct {
	First    Message // the one with the lowest ticket
	Messages int
	Arrived  uint64 // of the oldest, in Unix milliseconds
}

// Holds judges n messages that are alike and come next in the lane, and counts them if they must wait.
func (g *Gate) Holds(k *Keeper, m *Message, n int, arrived uint64) bool {
	h := (*g)[line{m.Class, m.Slot}]
	if h == nil || m.Ticket < h.First.Ticket {
		if k.Cause(m) == (Cause{}) {
			return false
		}
		if *g == nil {
			*g = Gate{}
		}
		if h == nil {
			h = &Held{Arrived: arrived}
			(*g)[line{m.Class, m.Slot}] = h
		}
		h.First = *m
	}
	h.Messages += n
	return true
}

// Drop forgets a held message that has left the lane.
func (g Gate) Drop(m *Message) {
	if h := g[line{m.Class, m.Slot}]; h != nil && h.Messages > 1 {
		h.Messages--
	} else {
		delete(g, line{m.Class, m.Slot})
	}
}

// CanOpen reports whether the first of any slot no longer has a cause to wait.
func (g Gate) CanOpen(k *Keeper) bool {
	for _, h := range g {
		if k.Cause(&h.First) == (Cause{}) {
			return true
		}
	}
	return false
}
