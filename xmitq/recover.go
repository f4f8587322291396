package xmitq

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq/internal/groupcommit"
)

const epochShift = 40

// examination is what reading a store, with nothing changed, has found.
type examination struct {
	saved    position
	findings []error  // what bars a start
	torn     []byte   // the log's last write, which was never acknowledged
	skipped  [][]byte // the damaged parts of the log
}

// recover examines the store and, if it is whole, claims it and starts its log. A crash part-way only repeats that.
func (s *Store) recover(opts Options) error {
	e := s.examine()
	if len(e.findings) == 0 {
		e.findings = s.unreachable()
	}
	if err := s.refusal(&e, opts.SkipDamagedLog); err != nil {
		return err
	}
	if err := s.backend.Claim(); err != nil {
		return err
	}
	s.identity = s.backend.Identity() // a new store has only now got its place
	if opts.TakeOverFor == "" {
		if err := s.backend.TakeUpKey(s.lastID.Load(), e.saved.epoch == 1); err != nil {
			return err
		}
	}
	if err := s.saveRecovered(&e); err != nil {
		return err
	} else if err := s.backend.FinishConverting(pagePrefix, notePrefix); err != nil {
		return err
	}
	// The two generations after the saved one may have been written, so neither is used again.
	s.log = groupcommit.Start(s.backend.Journal(), e.saved.generation+3, s.fail)
	if opts.TakeOverFor != "" {
		return s.backend.MarkTakenOver(opts.TakeOverFor)
	}
	return nil
}

// examine rebuilds the index from the vault and the log, as far as they can be read.
func (s *Store) examine() (e examination) {
	e.findings = slices.Clone(s.backend.Findings())
	found := func(what string, err error) {
		if err != nil {
			e.findings = append(e.findings, fmt.Errorf("%s: %w", what, err))
		}
	}
	value, err := s.vault.Get(positionKey)
	if value != nil {
		_, err = field.Decode(value, stored, &e.saved)
	}
	found("the index cannot be read", errors.Join(err, s.loadVault()))
	replay, err := s.backend.Journal().Read(e.saved.generation)
	found("the recovery log cannot be read", err)
	// The position is a store's first write, so only one that was never used has none.
	if len(e.findings) == 0 && (replay.Newest > e.saved.generation+2 || value == nil && len(s.lanes)+len(s.notes) > 0) {
		found("the index is older than the recovery log", errors.New("its latest writes are lost"))
	}
	e.torn = replay.Torn
	for _, group := range replay.Groups {
		if group.Missing || !s.replayGroup(group.Records) {
			e.skipped = append(e.skipped, group.Records)
		}
	}
	s.recount()
	found("a note cannot be read", cmp.Or(s.restoreKeySlots(), s.restoreUndecided()))
	e.saved.epoch++
	e.saved.sealedFrom = cmp.Or(e.saved.sealedFrom, e.saved.epoch)
	s.lastID.Store(e.saved.epoch << epochShift)
	s.sealing = sealing{salt: s.identity.Salt, from: e.saved.sealedFrom}
	return e
}

// unreachable counts, for each cause, the messages whose blobs are not where the index says.
func (s *Store) unreachable() (findings []error) {
	counts := map[string]int{}
	check := func(p *page) {
		if err := s.reach(p.blob); err != nil {
			counts[err.Error()] += p.messages()
			return
		}
		for index, body := range p.bodies {
			if err := s.reach(body); err != nil && p.live>>index&1 != 0 {
				counts[err.Error()]++
			}
		}
	}
	for _, l := range s.lanes {
		for _, p := range l.pages {
			check(p)
		}
	}
	for _, p := range s.prepared {
		for _, put := range p.puts() {
			check(put.asPage())
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(counts)) {
		findings = append(findings, fmt.Errorf("%s, so %d of the messages cannot be read", cause, counts[cause]))
	}
	return findings
}

func (s *Store) reach(blob uint64) error {
	if blob == 0 {
		return nil
	}
	return s.vault.Reach(blob)
}

var errDamagedLog = errors.New("the recovery log is damaged, and the messages that the damaged part covers could be lost or sent twice")

func (s *Store) refusal(e *examination, skipDamagedLog bool) error {
	const advice = "Nothing was changed. Put back any file that was moved, or restore a copy. " +
		"zmqdr verify reports what is whole, and zmqdr salvage copies that to a new store"
	switch {
	case s.notes[salvagingNote] != nil:
		return fmt.Errorf("the store in %s is from a zmqdr salvage that did not finish; delete it and salvage again", s.name)
	case len(e.findings) > 0:
		return fmt.Errorf("the store in %s is not whole:\n%w\n%s", s.name, errors.Join(e.findings...), advice)
	case len(e.skipped) > 0 && !skipDamagedLog:
		return fmt.Errorf("the store in %s is not whole:\n%w\n%s; serve --skip-damaged-log accepts the loss", s.name, errDamagedLog, advice)
	}
	return nil
}

// saveRecovered empties the log into the vault. If the disk is too full for that, it first frees what an earlier run left.
func (s *Store) saveRecovered(e *examination) error {
	// The new epoch is durable before any id of it is.
	if err := s.save(&snapshot{position: e.saved}); err != nil {
		return err
	}
	if err := s.keepUnreplayed(e); err != nil {
		return err
	}
	snap := s.takeSnapshot(e.saved.generation + 2)
	err := s.save(snap)
	if errors.Is(err, ErrNoSpace) && s.reclaimOnce(context.Background(), func() float64 { return garbageWhenFull }) == nil {
		err = s.save(snap)
	}
	return err
}

func (s *Store) keepUnreplayed(e *examination) error {
	keep := func(name string, content []byte) (string, error) {
		return s.backend.KeepDamaged(fmt.Sprintf("log-%d-%s", e.saved.generation, name), func(w io.Writer) error {
			_, err := w.Write(content)
			return err
		})
	}
	for i, records := range e.skipped {
		path, err := keep(strconv.Itoa(i), records)
		if err != nil {
			return err
		}
		s.logger.Error("a damaged part of the recovery log was skipped", "file", path)
	}
	if len(e.torn) == 0 {
		return nil
	}
	s.logger.Warn("the recovery log ends in an incomplete write, as after a power cut; it is left out")
	_, err := keep("tail", e.torn)
	return err
}

// loadVault goes on past a record that it cannot read.
func (s *Store) loadVault() (failure error) {
	err := s.vault.Records(pagePrefix, func(key, value []byte) error {
		var index pageIndex
		if _, err := field.Decode(value, stored, &index); err != nil || len(key) != len(pageKey(0, 0)) || index.key.priority > mq.MaxPriority {
			failure = fmt.Errorf("page %x is damaged", key)
			return nil
		}
		l := s.laneByID(binary.BigEndian.Uint64(key[1:]), index.key)
		p := &page{contents: index.contents, lane: l, first: binary.BigEndian.Uint64(key[9:])}
		l.addPage(p)
		l.next = p.end()
		l.queue.stored += p.messages()
		s.blobs[p.blob]++
		s.expires, s.thinned = earlier(s.expires, p.expires), true
		return nil
	})
	return errors.Join(failure, err, s.vault.Records(notePrefix, func(key, value []byte) error {
		if len(value) > 0 {
			s.notes[string(key[1:])] = bytes.Clone(value)
		}
		return nil
	}))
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

func (s *Store) restoreUndecided() (err error) {
	for key, value := range s.notes {
		if name, ok := strings.CutPrefix(key, sentNote); ok {
			_, err = field.Decode(value, stored, &s.queue(name).sent)
		} else if name, ok := strings.CutPrefix(key, doubtNote); ok {
			q := s.queue(name)
			q.doubt = &Doubt{queue: q}
			_, err = field.Decode(value, stored, (*doubtRecord)(q.doubt))
			s.lockAgain(q.doubt.taken)
		} else if slot, ok := strings.CutPrefix(key, preparedNote); ok {
			err = s.restorePrepared(slot, value)
		}
		if err != nil {
			return fmt.Errorf("read note %q: %w", key, err)
		}
	}
	return nil
}

func (s *Store) lockAgain(messages []taken) {
	for _, t := range messages {
		s.lockMessage(t.ref)
		if l := s.lanes[t.lane]; l != nil {
			l.next = max(l.next, t.seq+1) // one that was set aside must not lend its number to a new message
		}
	}
}
