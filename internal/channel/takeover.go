package channel

import (
	"strings"

	"github.com/zmqdr/zmqdr/xmitq"
	"github.com/zmqdr/zmqdr/xmitq/note"
)

// TakenOver names the queue that holds what another store had on xmitq. It has its own markers
// and doubt, uses the channel definition of xmitq, and stops when that does.
func TakenOver(xmitq, storeID string) string { return xmitq + "@" + storeID }

// IsTakenOver reports whether a name is from [TakenOver].
func IsTakenOver(name string) bool { return strings.Contains(name, "@") }

// Namesake returns the transmission queue of the routing file that a stored queue goes by.
func Namesake(name string) string {
	xmitq, _, _ := strings.Cut(name, "@")
	return xmitq
}

// CarryNotes adds to unit what another store knows of a transmission queue's channel, under the name
// that it has here. A stop that a salvage made stays in force.
func CarryNotes(from, to *xmitq.Store, name string, unit *xmitq.Unit) error {
	theirs, ours := markers{from, name}, markers{to, TakenOver(name, from.ID())}
	places, latest := theirs.places(connection{})
	for _, at := range places {
		unit.SetNotes(ours.change(at, theirs.at(at)))
	}
	unit.SetNotes(latestNote.Is(ours.xmitq, latest))
	q, known := from.Queue(name), startsNote.Get(from, name)
	if known.Blurred || startsNote.Has(from, name) && q.CountBefore(known.oldest(q)) < q.Depth() {
		unit.SetNotes(startsNote.Is(ours.xmitq, starts{Blurred: true}))
	}
	if stoppedNote.Get(from, name) != bySalvage {
		return nil
	}
	return stoppedNote.Set(to.Shared(), ours.xmitq, bySalvage)
}

// StopAll stops every channel of a store that has been salvaged, until an operator starts it.
func StopAll(store *xmitq.Store) error {
	unit := store.Begin()
	for _, q := range store.Queues() {
		// Only a transmission queue's messages have an address. One that holds just a doubt gives
		// none here.
		m, err := q.Browse(xmitq.Selector{})
		if err != nil {
			return err
		}
		if m == nil || m.Address != (xmitq.Address{}) {
			unit.SetNotes(stoppedNote.Is(q.Name(), bySalvage))
		}
	}
	return unit.Commit()
}

// forget removes the notes of a queue that is empty for good, and more with them. Its markers stay.
func (c *Channel) forget(more note.Changes) error {
	name := c.Name()
	if IsTakenOver(name) && stoppedNote.Has(c.store.Shared(), name) {
		if err := stoppedNote.Delete(c.store.Shared(), name); err != nil {
			return err
		}
	}
	unit := c.store.Begin()
	for _, gone := range []note.Changes{more, startsNote.Gone(name), swungNote.Gone(name), c.Queue.SentGone()} {
		unit.SetNotes(gone)
	}
	return unit.Commit()
}
