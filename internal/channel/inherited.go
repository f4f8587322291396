package channel

import (
	"context"
	"fmt"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/marker"
	"github.com/zmqdr/zmqdr/xmitq"
	"github.com/zmqdr/zmqdr/xmitq/note"
)

// Any start may be that of a restored copy of a store, whose original has since delivered what the
// copy still holds. Only the markers can tell. So until a channel has found its markers, the
// backlog that it started with is "inherited": it goes nowhere by itself, and an operator can drop
// it without touching what was put later.

// starts is what a store knows of its starts since a channel last found its markers. Any of them may be the
// copy's first: the original may have restarted before it was copied, and the copy may have since.
type starts struct {
	// Ends has the end of the backlog at each, oldest first. An operator judges one stretch at a time.
	Ends []*xmitq.Cursor `json:"ends"`
	// Suspect says that a marker was found missing, so no later start can be the original's.
	Suspect bool `json:"suspect,omitempty"`
	// Blurred says that the backlog was taken over from such a store, and the ends in it were lost.
	Blurred bool `json:"blurred,omitempty"`
}

// mostStarts bounds the ends in a note. Past it, the latest stretch grows.
const mostStarts = 32

var startsNote = note.JSON[starts]("inherited/")

// add returns the starts with one more, and without the stretches that hold no message now.
func (s starts) add(q *xmitq.Queue) starts {
	now, ends := q.End(), s.Ends
	if !s.Suspect {
		ends = append(ends[:min(len(ends), mostStarts-1)], now)
	}
	s.Ends = []*xmitq.Cursor{}
	before := 0
	for _, end := range ends {
		end.Limit(now)
		if count := q.CountBefore(end); count > before {
			s.Ends = append(s.Ends, end)
			before = count
		}
	}
	return s
}

// oldest returns the end of the first stretch that still holds a message.
func (s starts) oldest(q *xmitq.Queue) *xmitq.Cursor {
	for _, end := range s.Ends {
		if q.CountBefore(end) > 0 {
			return end
		}
	}
	return &xmitq.Cursor{}
}

// NoteBacklogs records what each channel inherits. It comes before the first put after a start.
func NoteBacklogs(store *xmitq.Store) error {
	unit := store.Begin()
	for _, name := range WithMarkers(store) {
		unit.SetNotes(startsNote.Is(name, startsNote.Get(store, name).add(store.Queue(name))))
	}
	return unit.Commit()
}

// InheritAll is for a queue that was filled from another store, which may be a copy too.
func (c *Channel) InheritAll() error {
	if before := c.inherited.Load(); before == nil || !c.inherited.CompareAndSwap(before, c.Queue.End()) {
		return nil
	}
	return startsNote.Set(c.store, c.Name(), starts{Blurred: startsNote.Get(c.store, c.Name()).Blurred}.add(c.Queue))
}

// suspectCopy follows a marker that is not where it should be.
func (c *Channel) suspectCopy() error {
	s := startsNote.Get(c.store, c.Name())
	if s.Suspect || c.inherited.Load() == nil {
		return nil
	}
	s.Suspect = true
	return startsNote.Set(c.store, c.Name(), s)
}

// Inherited returns the end of what was stored before this start. It is nil once the channel has
// found its markers, and if it keeps none.
func (c *Channel) Inherited() *xmitq.Cursor {
	if def := c.Definition(); def != nil && def.Channel.SyncQueue == "" {
		return nil
	}
	return c.inherited.Load()
}

// CountInherited counts the messages before [Channel.Inherited].
func (c *Channel) CountInherited() int {
	if end := c.Inherited(); end != nil {
		return c.Queue.CountBefore(end)
	}
	return 0
}

// Restored returns the end of the oldest messages that an original may have delivered.
// known is false if they cannot be told from those that were put to the copy.
func (c *Channel) Restored() (end *xmitq.Cursor, known bool) {
	if c.Inherited() == nil {
		return &xmitq.Cursor{}, true
	}
	s := startsNote.Get(c.store, c.Name())
	return s.oldest(c.Queue), !s.Blurred
}

// trust ends the suspicion of a copy, on the word of the markers or of an operator.
func (c *Channel) trust() error {
	c.missing.Store(nil)
	c.inherited.Store(nil)
	if !startsNote.Has(c.store, c.Name()) {
		return nil
	}
	return startsNote.Delete(c.store, c.Name())
}

// seekOtherMarkers holds an inherited backlog back while the original may have delivered it to
// another queue manager. The place where the channel last ran must answer. An earlier one may be
// gone for good, so it counts only if it does.
func (c *Channel) seekOtherMarkers(ctx context.Context, config *conf.Channel, here place, isFirst bool) error {
	if c.CountInherited() == 0 {
		return nil
	}
	places, latest := c.places(config)
	for _, other := range places {
		if other.is(here) || other.is(c.settledAt) {
			continue
		}
		err := c.visit(ctx, config, other, func(queue marker.Queue) error { return c.seekMarker(queue, other) })
		mustAnswer := other.is(latest) || !latest.hasMarkers() && isFirst
		switch {
		case marker.IsAbsent(err):
			return err
		case err != nil && mustAnswer:
			c.missing.Store(&other)
			return fmt.Errorf("%w: this store may be a copy, and its marker on %s cannot be sought: %s; see zmqdr resolve", errHeldUp, other, err.Error())
		}
	}
	return nil
}
