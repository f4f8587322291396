package channel

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
)

// batch is the messages of one unit of work on the target, on their way through batch.go's steps.
type batch struct {
	messages []*xmitq.Message // nil for one found in doubt
	doubt    Doubt
	careful  bool // every put waits for its answer, so a refusal is known to be that put's

	at       step // where it stopped
	accepted int
	err      error
}

// carry takes b from a step to an end, and acts on that.
func (s *session) carry(b *batch, from step) (end step, err error) {
	for end = from; !end.isEnd(); {
		b.at, b.err = end, s.perform(end, b)
		switch {
		case b.err == nil:
			end = end.next(done)
		case mq.ReasonOf(b.err) == mq.NoMsgAvailable:
			end = end.next(absent)
		default:
			end = end.next(failed)
		}
	}
	defer s.committing.Store(false)
	switch end {
	case deleteBatch:
		return end, s.delete(b)
	case requeue:
		return end, s.Queue.Doubt().Settle(false, nil)
	}
	s.unit.Release()
	// Only a refusal leaves a connection to back out on.
	if mq.ReasonOf(b.err) == mq.OK {
		return end, b.err
	}
	return end, s.target.Backout()
}

func (s *session) perform(at step, b *batch) (err error) {
	switch at {
	case swapMarkers:
		if err := s.qmgr.GetMarker(b.doubt.SyncQueue, b.doubt.Previous); err != nil {
			return err
		}
		return s.qmgr.PutMarker(b.doubt.SyncQueue, b.doubt.New, s.markerText(), b.careful)
	case putMessages:
		for _, m := range b.messages {
			if err := s.target.Put(m, b.careful); err != nil {
				return err
			}
			b.accepted++
		}
		return nil
	case checkPuts:
		b.accepted, err = s.target.Check()
		return err
	case recordDoubt:
		note, _ := json.Marshal(b.doubt) // plain data
		s.committing.Store(true)
		_, err = s.unit.Prepare(s.Queue, note)
		return err
	case askForNew:
		return s.askFor(b.doubt.SyncQueue, b.doubt.New)
	case askForPrevious:
		return s.askFor(b.doubt.SyncQueue, b.doubt.Previous)
	case putAgain:
		if err := s.Queue.Doubt().Each(func(m *xmitq.Message) error { return s.target.Put(m, false) }); err != nil {
			return err
		}
		_, err = s.target.Check()
		return err
	default:
		return s.target.Commit()
	}
}

// askFor must get, not browse: only a get shows that no other unit of work holds the marker.
func (s *session) askFor(syncQueue string, id mq.ID) error {
	if err := s.qmgr.GetMarker(syncQueue, id); err != nil {
		return err
	}
	return s.target.Backout()
}

func (s *session) markerText() string {
	return fmt.Sprintf("zmqdr marker for %s of store %s. Do not remove it.", s.Name(), s.store.ID())
}

// delete removes the batch, its doubt and the previous marker's id in one write.
func (s *session) delete(b *batch) error {
	var notes map[string][]byte
	if b.doubt.SyncQueue != "" {
		notes = map[string][]byte{s.markerKey(b.doubt.Target.QMgrID, b.doubt.SyncQueue): b.doubt.New[:]}
	}
	stored := s.Queue.Doubt()
	s.Messages.Add(int64(stored.Len()))
	s.Batches.Add(1)
	return stored.Settle(true, notes)
}

// settle ends a doubt that an earlier connection left, or says why it must stay.
func (s *session) settle(doubt *Doubt) error {
	b, messages := &batch{doubt: *doubt}, s.Queue.Doubt().Len()
	end, err := s.carry(b, firstStep(true, doubt.SyncQueue != ""))
	switch {
	case err != nil:
		return err
	case end != stayInDoubt:
		s.log.Info("a batch in doubt is settled", "messages", messages, "had_been_committed", b.at == askForNew, "maybe_repeated", b.at == commitAgain)
		return nil
	case mq.ReasonOf(b.err) == mq.NoMsgAvailable:
		return fmt.Errorf("%w: neither marker of the batch in doubt is on %s; the target may still hold the old connection", errHeldUp, doubt.SyncQueue)
	}
	return fmt.Errorf("%w: the batch in doubt cannot be settled: %w", errHeldUp, b.err)
}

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
		return s.store.SetNote(key, first[:])
	}
	s.missing.Store(nil)
	switch err := s.askFor(syncQueue, mq.ID(recorded)); {
	case mq.ReasonOf(err) == mq.NoMsgAvailable:
		s.missing.Store(&key)
		return fmt.Errorf("%w: marker %s is not on %s; the target may still hold an old connection, or this store is a copy; see zmqdr resolve",
			errHeldUp, mq.ID(recorded), syncQueue)
	case err != nil:
		return fmt.Errorf("get from sync queue %s: %w", syncQueue, err)
	}
	return nil
}

// expectNone judges the get of a marker that was never put.
func expectNone(err error) error {
	if mq.ReasonOf(err) == mq.NoMsgAvailable {
		return nil
	}
	return cmp.Or(err, errors.New("it gave a marker that was never put"))
}

func (s *session) newBatch(messages []*xmitq.Message, careful bool) *batch {
	b := &batch{messages: messages, careful: careful, doubt: Doubt{
		Since: time.Now(), Target: s.target.Identity(), SyncQueue: s.config.SyncQueue, Connection: connectionOf(s.config),
	}}
	if b.doubt.SyncQueue != "" {
		b.doubt.New = mq.RandomID()
		copy(b.doubt.Previous[:], s.store.Note(s.markerKey(b.doubt.Target.QMgrID, b.doubt.SyncQueue)))
	}
	return b
}
