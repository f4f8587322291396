package xmitq

// Notes of a takeover that has not finished.
const (
	// takingNote, with the name that the other store was given by, keeps this one from being retired: the other opens for no third.
	takingNote = "\x00taking/"
	// awaitedNote, with the other store's id, is there until its last prepared unit is adopted. It is shared with the pool.
	awaitedNote = "awaited/"
)

func noteOf(on bool) []byte { return map[bool][]byte{true: {1}}[on] }

// SetTakingOver durably records that a takeover of the store with a name has begun, or has ended.
func (s *Store) SetTakingOver(name string, on bool) error {
	return s.SetNote(takingNote+name, noteOf(on))
}

// IsTakingOver reports what [Store.SetTakingOver] last recorded.
func (s *Store) IsTakingOver(name string) bool { return s.Note(takingNote+name) != nil }

// MarkCopied says that all of a store which was opened with [Options.TakeOverFor] has been copied.
func (s *Store) MarkCopied() error {
	if s.member == nil {
		return nil
	}
	return s.member.MarkCopied()
}

// ExpectPrepared durably records that the prepared units of the store with an id are to be adopted, or that they all have been.
func (s *Store) ExpectPrepared(from string, expected bool) error {
	return s.SetSharedNote(awaitedNote+from, noteOf(expected))
}

// AwaitsPrepared names the stores that may hold prepared units which are this one's, or its pool's, to decide.
func (s *Store) AwaitsPrepared() []string {
	if s.member == nil {
		return s.NoteKeys(awaitedNote)
	}
	return s.pool.NoteKeys(awaitedNote)
}
