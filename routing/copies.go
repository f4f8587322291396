package routing

import (
	"sync/atomic"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq/selector"
)

// Copy is one entry of a queue's copy_to.
type Copy struct {
	conf.Copy
	*CopyHistory
	when *selector.Selector // or nil
}

// CopyHistory is what became of the committed puts that an entry applied to. It outlives a reload.
type CopyHistory struct {
	Made, Skipped Tally
	WhySkipped    atomic.Pointer[string] // the latest refusal
}

// Tally is a number of messages.
type Tally struct{ atomic.Int64 }

// Count adds committed messages.
func (t *Tally) Count(messages int) { t.Add(int64(messages)) }

// Matches reports whether a message is one to copy.
func (c *Copy) Matches(m Message) bool { return c.when == nil || c.when.Matches(m) }

func copiesOf(entries []conf.Copy, previous []*Copy) (copies []*Copy) {
	for _, entry := range entries {
		c := &Copy{Copy: entry, CopyHistory: &CopyHistory{}}
		if entry.When != "" {
			c.when, _ = selector.Parse(entry.When) // which the file's checks have done too
		}
		for _, old := range previous {
			if old.Queue == entry.Queue {
				c.CopyHistory = old.CopyHistory
			}
		}
		copies = append(copies, c)
	}
	return copies
}
