package xmitq

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
)

func TestRowsThatLeaveTheJournalAreMissedByAnIdleOwnerAndByTheNext(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	p := join(t, db.URL())
	s, err := p.Create(t.Context())
	must(t, err)
	s.stop()
	must(t, errors.Join(commitOne(s, 1, 10), commitOne(s, 2, 10)))
	await(t, "a renewal", func() bool { return db.Ask("SELECT appends FROM zmqdr_stores") == "2" })
	db.Do("DELETE FROM zmqdr_journal WHERE number = 2")
	await(t, "the owner to notice", func() bool { return errors.Is(s.Writable(), ErrLeaseLost) })
	must(t, s.release())
	_, err = tryClaim(p, s.ID())
	same(t, "the next owner refuses it", errors.Is(err, errDamagedLog), true)
}

func TestACommandEndsWhenItsCallerCannotBeHeard(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	asker, holder := create(t, join(t, db.URL())), create(t, join(t, db.URL()))
	taken := make(chan context.Context, 1)
	answering(t, holder, func(ctx context.Context, _ []byte) []byte {
		taken <- ctx
		<-ctx.Done() // as behind another command
		return nil
	})
	var asking sync.WaitGroup
	asking.Go(func() { _, _ = asker.Ask(t.Context(), listed(holder), nil) })
	t.Cleanup(asking.Wait)
	work := <-taken
	defer db.Hold("LOCK zmqdr_commands")()
	await(t, "its end", func() bool { return work.Err() != nil })
}

func TestAFullDatabaseStillTakesDeadLetters(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	s := create(t, join(t, db.URL()))
	db.Do("CREATE OR REPLACE FUNCTION zmqdr_fill_reserve() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$")
	await(t, "a full disk", func() bool { return errors.Is(s.Writable(), ErrNoSpace) })
	must(t, s.room.admit(true))
}

func TestABlockedBranchCountsAsAway(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	s := create(t, join(t, db.URL()))
	unlock, done := db.Hold("LOCK zmqdr_branches IN SHARE MODE"), make(chan error)
	go func() { done <- s.PoolBranches().Add(PoolBranch{ID: "a", XID: "a"}) }()
	await(t, "the cause", func() bool { return strings.Contains(fmt.Sprint(s.Writable()), "zmqdr_branches is unanswered") })
	unlock()
	must(t, <-done)
	await(t, "puts to be taken", func() bool { return s.Writable() == nil })
}
