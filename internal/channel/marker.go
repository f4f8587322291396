package channel

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
)

// Notes by which a restored copy of a store is kept from sending, by itself, what its original has delivered.
const (
	placeNote = "place" // where the store's files were when it was last served
	// maybeCopyNote, with a transmission queue's name, stands from the first sign of a copy until that queue's marker is found.
	maybeCopyNote = "maybe-copy/"
)

// findMarker makes sure of the marker that the next batch will get. A first one is
// made only where none is recorded: a missing one may mean that this store is a stale copy.
func (s *session) findMarker() error {
	syncQueue := s.config.SyncQueue
	key := s.markerKey(s.target.Identity().QMgrID, syncQueue)
	recorded := s.store.Note(key)
	if recorded == nil {
		first := mq.RandomID()
		if err := s.qmgr.PutMarker(syncQueue, first, s.markerText(), true); err != nil {
			return fmt.Errorf("put a marker on sync queue %s: %w", syncQueue, err)
		}
		// Before the commit, so that a queue which refuses gets collects no strays.
		if err := expectNone(s.qmgr.GetMarker(syncQueue, mq.RandomID())); err != nil {
			return fmt.Errorf("get from sync queue %s: %w", syncQueue, err)
		}
		if err := s.target.Commit(); err != nil {
			return err
		}
		s.sawMarker.Store(true)
		return s.store.SetNote(key, first[:])
	}
	s.missing.Store(nil)
	switch err := s.askFor(syncQueue, mq.ID(recorded)); {
	case mq.ReasonOf(err) == mq.NoMsgAvailable:
		s.missing.Store(&key)
		return errors.Join(s.markerIsMissing(), fmt.Errorf(
			"%w: marker %s is not on %s; the target may still hold an old connection, or this store is a copy; see zmqdr resolve",
			errHeldUp, mq.ID(recorded), syncQueue))
	case err != nil:
		return fmt.Errorf("get from sync queue %s: %w", syncQueue, err)
	}
	return s.markerIsThere()
}

// expectNone judges the get of a marker that must not be there.
func expectNone(err error) error {
	if mq.ReasonOf(err) == mq.NoMsgAvailable {
		return nil
	}
	return cmp.Or(err, errors.New("it gave a message that should not be there"))
}

func (c *Channel) markerIsThere() error {
	if c.sawMarker.Store(true); !c.MayBeCopy() {
		return nil
	}
	return c.store.SetNote(maybeCopyNote+c.Name(), nil)
}

// markerIsMissing takes that for a sign of a copy, unless this process has seen the marker. Its own broken connection is then the likely holder.
func (c *Channel) markerIsMissing() error {
	if c.sawMarker.Load() || c.MayBeCopy() {
		return nil
	}
	return c.store.SetNote(maybeCopyNote+c.Name(), []byte{1})
}

// MayBeCopy reports whether the target may already have the backlog, from the store that this one was copied from.
func (c *Channel) MayBeCopy() bool { return c.store.Note(maybeCopyNote+c.Name()) != nil }

// MaySwing reports whether the backlog may go elsewhere with no operator's word. The first attempt to connect may show a copy, so it comes first.
func (c *Channel) MaySwing() bool {
	return (c.attempted.Load() || c.Status().State == Stopped) && !c.MayBeCopy()
}

func hasMoved(store *xmitq.Store) bool {
	last := store.Note(placeNote)
	return last != nil && string(last) != store.Place()
}

// NoticeCopy marks each channel that has a marker, if the store's files are not the ones last served.
// That covers the channels whose targets cannot be asked.
func (s *Set) NoticeCopy() error {
	unit := s.store.Begin()
	if hasMoved(s.store) {
		s.log.Warn("the store was copied or moved, so swing_after waits until each channel has found its marker")
		for _, key := range s.store.NoteKeys(markerNote) {
			name, _, _ := strings.Cut(key, " ")
			unit.SetNote(maybeCopyNote+name, []byte{1})
		}
	}
	unit.SetNote(placeNote, []byte(s.store.Place()))
	return unit.Commit()
}
