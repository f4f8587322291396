package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
)

// Notes by which a restored copy of a store is kept from sending, by itself, what its original has delivered.
const (
	placeNote = "place" // where the store's files were when it was last served
	// maybeCopyNote, with a transmission queue's name, lists the keys of its markers, one a line,
	// that have not been found since the first sign of a copy.
	maybeCopyNote = "maybe-copy/"
)

// findMarker makes sure of the marker that the next batch will get. A first one is
// made only where none is recorded: a missing one may mean that this store is a stale copy.
func (s *session) findMarker() error {
	syncQueue := s.config.SyncQueue
	key := s.markerKey(s.target.Identity().QMgrID, syncQueue)
	recorded := s.store.Note(key)
	if s.missing.Store(nil); recorded == nil {
		if err := s.awaitOtherMarkers(); err != nil {
			return err
		}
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
	switch err := s.askFor(syncQueue, mq.ID(recorded)); {
	case mq.ReasonOf(err) == mq.NoMsgAvailable:
		s.missing.Store(&key)
		return errors.Join(s.markerIsMissing(key), fmt.Errorf(
			"%w: marker %s is not on %s; the target may still hold an old connection, or this store is a copy; see zmqdr resolve",
			errHeldUp, mq.ID(recorded), syncQueue))
	case err != nil:
		return fmt.Errorf("get from sync queue %s: %w", syncQueue, err)
	}
	if err := s.markerIsThere(key); err != nil {
		return err
	}
	return s.awaitOtherMarkers()
}

// awaitOtherMarkers holds back a copy's backlog while the original may have delivered it at another of the channel's addresses.
func (s *session) awaitOtherMarkers() error {
	keys := s.unproven()
	if len(keys) == 0 {
		return nil
	} else if s.Queue.Depth() == 0 {
		return s.setUnproven(nil)
	}
	s.missing.Store(&keys[0])
	return fmt.Errorf("%w: this store may be a copy, and its marker on %s has not been seen; see zmqdr resolve", errHeldUp, s.MissingMarker())
}

// expectNone judges the get of a marker that must not be there.
func expectNone(err error) error {
	if mq.ReasonOf(err) == mq.NoMsgAvailable {
		return nil
	}
	return cmp.Or(err, errors.New("it gave a message that should not be there"))
}

func (c *Channel) unproven() []string {
	return strings.FieldsFunc(string(c.store.Note(maybeCopyNote+c.Name())), func(r rune) bool { return r == '\n' })
}

func (c *Channel) setUnproven(keys []string) error {
	if slices.Equal(keys, c.unproven()) {
		return nil
	}
	return c.store.SetNote(maybeCopyNote+c.Name(), []byte(strings.Join(keys, "\n")))
}

func (c *Channel) markerIsThere(key string) error {
	c.sawMarker.Store(true)
	return c.setUnproven(slices.DeleteFunc(c.unproven(), func(other string) bool { return other == key }))
}

// markerIsMissing takes that for a sign of a copy, unless this process has seen the marker. Its own broken connection is then the likely holder.
func (c *Channel) markerIsMissing(key string) error {
	if c.sawMarker.Load() || slices.Contains(c.unproven(), key) {
		return nil
	}
	return c.setUnproven(append(c.unproven(), key))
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
		keys := map[string][]string{}
		for _, key := range s.store.NoteKeys(markerNote) {
			name, _, _ := strings.Cut(key, " ")
			keys[name] = append(keys[name], markerNote+key)
		}
		for name, each := range keys {
			unit.SetNote(maybeCopyNote+name, []byte(strings.Join(each, "\n")))
		}
	}
	unit.SetNote(placeNote, []byte(s.store.Place()))
	return unit.Commit()
}

// distrusted is the value of a stop that a salvage has made.
const distrusted = "salvaged"

// CarryDistrust keeps such a stop in force for the queue that adopts a backlog.
func CarryDistrust(from, to *xmitq.Store, name, adopted string) error {
	if string(from.Note(stoppedNote+name)) != distrusted {
		return nil
	}
	return to.SetSharedNote(stoppedNote+adopted, []byte(distrusted))
}

// StopAll stops every channel of a store that is not being served, until an operator starts it.
func StopAll(store *xmitq.Store) error {
	unit := store.Begin()
	for _, q := range store.Queues() {
		// Only a transmission queue's messages have an address. One that holds just a doubt gives none here.
		m, err := q.Browse(xmitq.Selector{})
		if err != nil {
			return err
		} else if m == nil || m.Address != (xmitq.Address{}) {
			unit.SetNote(stoppedNote+q.Name(), []byte(distrusted))
		}
	}
	return unit.Commit()
}

// ClearMarkers removes the markers of a store that is retired from their targets. The set must not be running.
func (s *Set) ClearMarkers(ctx context.Context) (failure error) {
	for _, key := range s.store.NoteKeys(markerNote) {
		name, place, _ := strings.Cut(key, " ")
		last := strings.LastIndexByte(place, ' ')
		err := s.Add(name).clearMarker(ctx, place[:last], place[last+1:], mq.ID(s.store.Note(markerNote+key)))
		if err == nil {
			err = s.store.SetNote(markerNote+key, nil)
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

func (c *Channel) clearMarker(ctx context.Context, qmgrID, syncQueue string, id mq.ID) error {
	def := c.Definition()
	if def == nil || def.Channel.IsAMQP() {
		return nil // its target can no longer be reached, and a stray marker does no harm
	}
	target, _, err := c.connect(ctx, &def.Channel, &Doubt{Target: identity{QMgrID: qmgrID}, Connection: connectionOf(&def.Channel)})
	if err != nil {
		return err
	}
	defer target.Close()
	defer context.AfterFunc(ctx, target.Cut)()
	if err := target.(queueManager).GetMarker(syncQueue, id); err != nil && mq.ReasonOf(err) != mq.NoMsgAvailable {
		return err
	}
	return target.Commit()
}
