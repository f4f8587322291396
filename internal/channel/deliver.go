package channel

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq"
)

// batch is the messages of one unit of work on the target, on their way through batch.go's steps.
type batch struct {
	messages    []*xmitq.Message // nil for one found in doubt
	doubt       Doubt
	synchronous bool // every put waits for its answer, so a refusal is known to be that put's

	roundTrip time.Duration // the time that the get of its marker took
	at        step          // where it stopped
	accepted  int
	err       error
}

// attempt carries a new batch to its end. If that is a refusal, b.err holds it. An error ends the connection.
func (s *session) attempt(b *batch) (delivered bool, err error) {
	hasMarkers := b.doubt.SyncQueue != ""
	end, err := s.carry(b, firstStep(false, hasMarkers))
	s.lastHeard = time.Now()
	switch reason := mq.ReasonOf(b.err); {
	case err != nil:
	case end == stayInDoubt && hasMarkers: // the commit was refused, and the markers say what that meant
		if end, err = s.settle(&b.doubt); end == deleteBatch {
			b.err = nil
		}
	case end == stayInDoubt: // with no markers, a refusal is all that can be known
		err = s.Queue.Doubt().Settle(false, nil)
	case b.at == swapMarkers:
		if err = fmt.Errorf("swap markers on sync queue %s: %w", b.doubt.SyncQueue, b.err); reason == mq.NoMsgAvailable {
			s.sawMarker.Store(false) // someone else has taken it
			err = errors.Join(err, s.markerIsMissing(s.keyOf(&b.doubt)))
		}
	}
	return end == deleteBatch, err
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
		case isRefusal(b.err):
			end = end.next(refused)
		default:
			end = end.next(failed)
		}
	}
	defer s.committing.Store(false)
	switch end {
	case deleteBatch:
		return end, s.delete(b)
	case requeue:
		if isRefusal(b.err) {
			err = s.target.Backout()
		}
		return end, errors.Join(err, s.Queue.Doubt().Settle(false, nil))
	}
	s.unit.Release()
	// Only a refusal leaves a connection to back out on.
	if !isRefusal(b.err) {
		return end, b.err
	}
	return end, s.target.Backout()
}

func (s *session) perform(at step, b *batch) (err error) {
	switch at {
	case swapMarkers:
		began := time.Now()
		if err := s.qmgr.GetMarker(b.doubt.SyncQueue, b.doubt.Previous); err != nil {
			return err
		}
		b.roundTrip = time.Since(began)
		return s.qmgr.PutMarker(b.doubt.SyncQueue, b.doubt.New, s.markerText(), b.synchronous)
	case putMessages:
		for _, m := range b.messages {
			if err := s.target.Put(m, b.synchronous); err != nil {
				return err
			}
			b.accepted++
		}
		return nil
	case checkPuts:
		if !b.synchronous {
			b.accepted, err = s.target.Check()
		}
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
		return s.Queue.Doubt().Each(func(m *xmitq.Message) error { return s.target.Put(m, true) })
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
		notes = map[string][]byte{s.keyOf(&b.doubt): b.doubt.New[:]}
	}
	stored := s.Queue.Doubt()
	s.Messages.Add(int64(stored.Len()))
	s.Batches.Add(1)
	return stored.Settle(true, notes)
}

// settle ends a doubt, or says why it must stay.
func (s *session) settle(doubt *Doubt) (end step, err error) {
	b, messages := &batch{doubt: *doubt}, s.Queue.Doubt().Len()
	switch end, err = s.carry(b, firstStep(true, doubt.SyncQueue != "")); {
	case err != nil:
		return end, err
	case end != stayInDoubt:
		s.log.Info("a batch in doubt is settled", "messages", messages, "had_been_committed", b.at == askForNew, "maybe_repeated", doubt.SyncQueue == "")
		return end, s.markerIsThere(s.keyOf(doubt))
	case mq.ReasonOf(b.err) == mq.NoMsgAvailable:
		return end, errors.Join(s.markerIsMissing(s.keyOf(doubt)),
			fmt.Errorf("%w: neither marker of the batch in doubt is on %s; the target may still hold the old connection", errHeldUp, doubt.SyncQueue))
	}
	return end, fmt.Errorf("%w: the batch in doubt cannot be settled: %w", errHeldUp, b.err)
}

func (s *session) newBatch(messages []*xmitq.Message, synchronous bool) *batch {
	b := &batch{messages: messages, synchronous: synchronous, doubt: Doubt{
		Since: time.Now(), Target: s.target.Identity(), SyncQueue: s.config.SyncQueue, Connection: connectionOf(s.config),
	}}
	if b.doubt.SyncQueue != "" {
		b.doubt.New = mq.RandomID()
		copy(b.doubt.Previous[:], s.store.Note(s.keyOf(&b.doubt)))
	}
	return b
}
