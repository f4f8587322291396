package xmitq

import (
	"cmp"
	"errors"

	"github.com/zmqdr/zmqdr/xmitq/internal/groupcommit"
	"github.com/zmqdr/zmqdr/xmitq/internal/postgres"
	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// This file is what a store does as one of a pool. A local store is a pool of one.

// Standing is nil for a local store.
func (s *Store) Standing() *Standing {
	if s.member == nil {
		return nil
	}
	return s.member.Standing()
}

// PoolBranches is nil for a local store.
func (s *Store) PoolBranches() *PoolBranches {
	if s.member == nil {
		return nil
	}
	return s.member.Branches()
}

// SharedNote is [Store.Note] for what holds for the whole pool. Another gateway's change shows after the next [Pool.Stores].
func (s *Store) SharedNote(key string) []byte {
	if s.member == nil {
		return s.Note(key)
	}
	return s.pool.Note(key)
}

// SetSharedNote is [Store.SetNote] for what holds for the whole pool.
func (s *Store) SetSharedNote(key string, value []byte) error {
	if s.member == nil {
		return s.SetNote(key, value)
	}
	return s.pool.SetNote(s.failed, key, value)
}

// IsEmpty reports whether a pool's store holds no message, doubt, branch or unfinished takeover.
func (s *Store) IsEmpty() (bool, error) {
	// In this order, since a prepared unit's commit only turns it into messages.
	if len(s.NoteKeys(takingNote))+len(s.NoteKeys(preparedNote)) > 0 || len(s.Queues()) > 0 {
		return false, nil
	}
	branches, err := s.member.Branches().Own()
	return len(branches) == 0 && err == nil, err
}

// Retire bars a pool's store from being served again if it is empty, and reports whether it did. Nothing may be adding to the store.
func (s *Store) Retire() (bool, error) {
	if empty, err := s.IsEmpty(); !empty {
		return false, err
	}
	err := s.Sync()
	if err == nil {
		err = s.member.Retire()
	}
	return err == nil, err
}

// Pull moves some of the messages on another store's queue to the queue of that name here, in one database transaction, and counts them.
// Both stores must be of one [Pool], and only one Pull at a time may name either.
func (s *Store) Pull(q *Queue) (int, error) {
	const mostMessages, mostBytes = 1000, 1 << 20
	taking, putting := q.store.Begin(), s.Begin()
	defer taking.Release()
	defer putting.Release()
	for size, sel := 0, (Selector{After: &Cursor{}}); taking.Len() < mostMessages && size < mostBytes; {
		m, err := taking.Take(q, sel)
		if m != nil {
			size, err = size+m.Size, cmp.Or(s.Writable(), putting.Copy(m, Target{s.Queue(q.name), m.Address}))
		}
		if err != nil {
			return 0, err
		} else if m == nil {
			break
		}
	}
	count := taking.Len()
	if count == 0 {
		return 0, nil
	}
	// The wait for room in the log comes first, since making that room needs the log's writer.
	if err := q.store.Writable(); errors.Is(err, ErrAway) || errors.Is(err, seam.ErrLeaseLost) {
		return 0, err
	} else if err := s.lockForCommit(putting); err != nil {
		return 0, err
	}
	s.mu.Unlock()
	err := groupcommit.Together(s.log, q.store.log, func(seal func()) {
		s.mu.Lock()
		defer s.mu.Unlock()
		q.store.mu.Lock()
		defer q.store.mu.Unlock()
		s.record(putting, true)
		q.store.record(taking, true)
		seal()
	}, func(here, there seam.Written) error {
		return postgres.AppendBoth(s.member, q.store.member, s.backend.SealGroup(here), q.store.backend.SealGroup(there))
	})
	putting.finish()
	taking.finish()
	return count, err
}
