package xmitq

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"strings"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq/internal/disk"
	"github.com/zmqdr/zmqdr/xmitq/internal/recoverylog"
)

const epochShift = 40

// recover rebuilds the index from the vault and the log, saves the result, and
// returns a generation that the log has never used. A crash part-way only repeats it.
func (s *Store) recover(skipDamage bool) (generation uint64, err error) {
	saved, err := s.readPosition()
	if err != nil {
		return 0, err
	}
	// The new epoch is durable before any id of it is used.
	saved.epoch++
	s.lastID.Store(saved.epoch << epochShift)
	if err := s.save(&snapshot{position: saved}); err != nil {
		return 0, err
	}
	if err := s.loadVault(); err != nil {
		return 0, fmt.Errorf("read the index in %s: %w", s.dir, err)
	}
	if err := s.replay(saved.generation, skipDamage); err != nil {
		return 0, err
	}
	s.recount()
	if err := s.restoreDoubts(); err != nil {
		return 0, err
	}
	return saved.generation + 3, s.save(s.takeSnapshot(saved.generation + 2))
}

func (s *Store) readPosition() (p position, err error) {
	value, err := s.vault.Get(positionKey)
	if err == nil {
		_, err = field.Decode(value, stored, &p)
	}
	if err != nil {
		return p, fmt.Errorf("the badger folder in %s is missing or damaged; restore it from a copy: %w", s.dir, err)
	}
	return p, nil
}

func (s *Store) loadVault() error {
	err := s.vault.Records(pagePrefix, func(key, value []byte) error {
		var index pageIndex
		if _, err := field.Decode(value, stored, &index); err != nil {
			return err
		}
		if index.count > pageSlots || index.key.priority > mq.MaxPriority {
			return fmt.Errorf("page %x is out of range", key)
		}
		l := s.laneByID(binary.BigEndian.Uint64(key[1:]), index.key)
		p := &page{
			lane: l, first: binary.BigEndian.Uint64(key[9:]), count: int32(index.count),
			live: index.live, oldest: index.oldest, blob: index.blob, bodies: index.bodies,
		}
		l.pages, l.next = append(l.pages, p), p.end()
		l.queue.stored += bits.OnesCount64(p.live)
		s.blobs[p.blob] = 1
		return nil
	})
	if err != nil {
		return err
	}
	return s.vault.Records(notePrefix, func(key, value []byte) error {
		if len(value) > 0 {
			s.notes[string(key[1:])] = bytes.Clone(value)
		}
		return nil
	})
}

func (s *Store) replay(saved uint64, skipDamage bool) error {
	groups, torn, err := s.logFiles().Read(saved)
	if err != nil {
		return err
	}
	if len(torn) > 0 {
		s.logger.Warn("the recovery log ends in an incomplete write, as after a power cut; it is left out")
		if err := disk.WriteFile(s.damagePath(fmt.Sprintf("log-%d-tail", saved)), torn); err != nil {
			return err
		}
	}
	for i, group := range groups {
		if !group.Missing && s.replayGroup(group.Records) {
			continue
		}
		if !skipDamage {
			return fmt.Errorf("%w in %s: the messages that the damaged part covers could be lost or sent twice; "+
				"restore a copy, or accept that with serve --skip-damaged-log", recoverylog.ErrDamaged, s.dir)
		}
		path := s.damagePath(fmt.Sprintf("log-%d-%d", saved, i))
		s.logger.Error("a damaged part of the recovery log was skipped", "file", path)
		if err := disk.WriteFile(path, group.Records); err != nil {
			return err
		}
	}
	return nil
}

// replayGroup does not check message records. A damaged one is set aside when it is read.
func (s *Store) replayGroup(records []byte) bool {
	for len(records) > 0 {
		e, rest, err := parseEntry(records)
		if err != nil {
			return false
		}
		s.apply(&e)
		records = rest
	}
	return true
}

// recount derives depths and the holders of large bodies from the index.
func (s *Store) recount() {
	for _, l := range s.lanes {
		l.queue.depth.Store(int64(l.queue.stored))
		for _, p := range l.pages {
			for index, id := range p.bodies {
				if id != 0 && p.live&(1<<index) != 0 {
					s.blobs[id]++
				}
			}
		}
	}
}

func (s *Store) restoreDoubts() (err error) {
	for key, value := range s.notes {
		if name, ok := strings.CutPrefix(key, sentNote); ok {
			_, err = field.Decode(value, stored, &s.queue(name).sent)
		} else if name, ok := strings.CutPrefix(key, doubtNote); ok {
			q := s.queue(name)
			q.doubt = &Doubt{queue: q}
			_, err = field.Decode(value, stored, (*doubtRecord)(q.doubt))
			for _, t := range q.doubt.taken {
				s.lockMessage(t.ref)
				if l := s.lanes[t.lane]; l != nil {
					l.next = max(l.next, t.seq+1) // one that was set aside must not lend its number to a new message
				}
			}
		}
		if err != nil {
			return fmt.Errorf("read note %q: %w", key, err)
		}
	}
	return nil
}
