package xmitq

import (
	"errors"
	"fmt"
	"slices"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// Notes that the store keeps for itself, by queue name.
const (
	doubtNote = "\x00doubt/"
	sentNote  = "\x00sent/"
)

// Doubt is a batch that may or may not have been delivered. Its messages stay
// hidden, across restarts, until it is settled. A queue has at most one.
type Doubt struct {
	queue *Queue
	taken []taken
	note  []byte
}

type doubtRecord Doubt

func (d *doubtRecord) Fields(c *field.Codec) {
	field.List(c, &d.taken, func(t *taken) { t.Fields(c) })
	c.Blob(&d.note)
}

// sentMarks holds, for each priority, the newest binding with a message that has been in doubt.
type sentMarks [mq.MaxPriority + 1]uint64

func (m *sentMarks) Fields(c *field.Codec) {
	for i := range m {
		c.Uvarint(&m[i])
	}
}

// mayHaveOvertaken reports whether a later message of a binding may have been sent before its first, which has this priority.
// Only a higher priority can overtake, and ids only grow, so it can wrongly say yes but never wrongly say no.
func (m *sentMarks) mayHaveOvertaken(binding uint64, priority byte) bool {
	return slices.ContainsFunc(m[priority+1:], func(newest uint64) bool { return newest >= binding })
}

// Prepare durably puts in doubt what the unit took from q, with a note on how to settle it.
// The unit must hold nothing else, and is left empty.
func (u *Unit) Prepare(q *Queue, note []byte) (*Doubt, error) {
	s := u.store
	d := &Doubt{queue: q, taken: slices.Clone(u.taken), note: note}
	s.mu.Lock()
	if q.doubt != nil || len(u.puts) > 0 {
		s.mu.Unlock()
		return nil, fmt.Errorf("queue %s already has a batch in doubt, or the unit holds puts", q.name)
	}
	before := q.sent
	for _, t := range d.taken {
		if l := s.lanes[t.lane]; l != nil && t.binding&keySlotBit == 0 {
			q.sent[l.key.priority] = max(q.sent[l.key.priority], t.binding)
		}
	}
	if q.sent != before {
		u.SetNote(sentNote+q.name, field.Append(nil, stored, &q.sent))
	}
	q.doubt = d
	s.mu.Unlock()
	u.taken = u.taken[:0]
	u.SetNote(doubtNote+q.name, field.Append(nil, stored, (*doubtRecord)(d)))
	return d, u.Commit()
}

// Doubt returns the queue's batch in doubt, or nil.
func (q *Queue) Doubt() *Doubt {
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	return q.doubt
}

// Note returns what Prepare was given.
func (d *Doubt) Note() []byte { return d.note }

// Len counts the batch's messages.
func (d *Doubt) Len() int { return len(d.taken) }

// Each visits the batch's messages in the order that they were taken.
func (d *Doubt) Each(visit func(*Message) error) error {
	for _, t := range d.taken {
		m, err := d.queue.read(t.ref)
		if m != nil {
			m.age()
			err = visit(m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Settle deletes a delivered batch, or returns it to its queue, and stores notes, in one write.
// It does not wait for the disk: any later commit, or [Store.Sync], covers it.
func (d *Doubt) Settle(delivered bool, notes map[string][]byte) error {
	q, s := d.queue, d.queue.store
	u := s.Begin()
	u.SetNote(doubtNote+q.name, nil)
	for key, value := range notes {
		u.SetNote(key, value)
	}
	if err := s.lockForCommit(u); err != nil {
		return err
	}
	defer s.mu.Unlock()
	if q.doubt != d {
		return errors.New("that batch is no longer in doubt")
	}
	q.doubt = nil
	if delivered {
		u.taken = d.taken
	} else {
		s.unlock(d.taken, 0)
	}
	s.record(u, false)
	return nil
}
