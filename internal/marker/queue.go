package marker

import (
	"cmp"
	"errors"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// Queue is a sync queue, on a connection with a unit of work.
type Queue interface {
	// Get removes a marker in the unit. See [IsAbsent].
	Get(id mq.ID) error
	Put(id mq.ID, text string) error
	Commit() error
	Backout() error
}

// Ask returns nil if a marker is there. It must get, and not browse: only a get shows
// that no other unit of work holds the marker.
func Ask(q Queue, id mq.ID) error {
	if err := q.Get(id); err != nil {
		return err
	}
	return q.Backout()
}

// ExpectAbsent judges the get of a marker that must not be there.
func ExpectAbsent(q Queue, id mq.ID) error {
	err := q.Get(id)
	if IsAbsent(err) {
		return nil
	}
	return cmp.Or(err, errors.New("it gave a message that should not be there"))
}

// First commits a first marker, alone. That is only for a place where the store records none,
// since a recorded one that is missing may mean that the store is a stale copy.
func First(q Queue, text string) (mq.ID, error) {
	id := mq.RandomID()
	if err := q.Put(id, text); err != nil {
		return id, err
	}
	// This comes before the commit, so that a queue which refuses gets collects no unused markers.
	if err := ExpectAbsent(q, mq.RandomID()); err != nil {
		return id, err
	}
	return id, q.Commit()
}

// Remove takes away a marker that no unit will swap again. One that has gone already is no error.
func Remove(q Queue, id mq.ID) error {
	if err := q.Get(id); err != nil && !IsAbsent(err) {
		return err
	}
	return q.Commit()
}
