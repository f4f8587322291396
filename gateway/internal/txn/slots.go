package txn

import (
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
)

// A span in doubt may have been committed at home, and its application may have gone on, on another
// connection. So until it is settled, nothing else is committed to the slots of its keys.

// holdSlots needs Coordinator.mu, and the branch's turn.
func (c *Coordinator) holdSlots(b *branch) {
	for _, slot := range b.prepared.KeySlots() {
		if b.slots == nil {
			b.slots = map[uint64]bool{}
			c.holding.Store(new(append(slices.Clone(*c.holding.Load()), b)))
		}
		b.slots[slot] = true
	}
}

// freeSlots needs Coordinator.mu.
func (c *Coordinator) freeSlots(b *branch) {
	if b.slots != nil {
		c.holding.Store(new(slices.DeleteFunc(slices.Clone(*c.holding.Load()), func(other *branch) bool { return other == b })))
	}
}

func (c *Coordinator) putInDoubt(b *branch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holdSlots(b)
}

// isHeld leaves out a connection's own span, and what follows that, since the unit will wait behind those.
func (c *Coordinator) isHeld(u *xmitq.Unit, own *branch) bool {
	if len(*c.holding.Load()) == 0 {
		return false
	}
	slots := u.KeySlots()
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(*c.holding.Load(), func(b *branch) bool {
		isOwn := own != nil && (b == own || b.record.Follows == own.record.ID)
		return !isOwn && slices.ContainsFunc(slots, func(slot uint64) bool { return b.slots[slot] })
	})
}

// awaitSlots says why a unit cannot be committed, if that is still so after a wait.
func (w *Work) awaitSlots(u *xmitq.Unit) error {
	for waited := time.Duration(0); w.coordinator.isHeld(u, w.behind); waited += askEvery {
		if waited > askFor || w.life.Err() != nil {
			return mq.ResourceProblem.Because("an earlier message of its key's slot is in a unit of work that is in doubt at the home queue manager")
		}
		time.Sleep(askEvery)
	}
	return nil
}
