package xmitq

import (
	"github.com/zmqdr/zmqdr/xmitq/internal/format"
	"github.com/zmqdr/zmqdr/xmitq/note"
)

// Takeovers remembers what is unfinished of a store's takeovers of others. Each change is durable.
type Takeovers struct {
	own, shared note.Book
	order       *Order
}

// SetUnderWay records that a takeover of the store with a name has begun, or has ended. Meanwhile
// this store cannot be retired, since the other opens for no third.
func (t Takeovers) SetUnderWay(name string, on bool) error {
	err := format.TakingNotes.Set(t.own, name, on)
	t.order.setTakingOver(len(format.TakingNotes.Names(t.own)) > 0)
	return err
}

// IsUnderWay reports what [Takeovers.SetUnderWay] last recorded.
func (t Takeovers) IsUnderWay(name string) bool { return format.TakingNotes.Has(t.own, name) }

// SetAwaited records whether the store with an id has prepared units that are yet to be taken over.
func (t Takeovers) SetAwaited(id string, on bool) error {
	return format.AwaitedNotes.Set(t.shared, id, on)
}

// Awaited names the stores that may hold prepared units which are this one's, or its pool's, to decide.
func (t Takeovers) Awaited() []string { return format.AwaitedNotes.Names(t.shared) }
