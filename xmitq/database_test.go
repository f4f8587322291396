package xmitq

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/zmqdr/zmqdr/test/rig/postgres"
)

// login is a session of the gateways' user.
func login(t *testing.T, db *postgres.Server) (run func(sql string) error) {
	c, err := pgx.Connect(t.Context(), db.URL())
	must(t, err)
	t.Cleanup(func() { _ = c.PgConn().Conn().Close() })
	return func(sql string) error {
		_, err := c.Exec(t.Context(), sql)
		return err
	}
}

// The old member is the calls that 0.2.0 makes.
func TestTheSchemaIsUpgradedUnderAnOldMember(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	old, backup := login(t, db), login(t, db)
	first, err := os.ReadFile("internal/postgres/schema/1.sql")
	must(t, err)
	must(t, old(string(first)))
	must(t, old("SELECT zmqdr_create('old', 'POOL', 1, 'OLD', '1 hour'), zmqdr_create('free', 'POOL', 1, '', '0')"))
	epoch := db.Ask("SELECT epoch FROM zmqdr_stores WHERE id = 'old'")
	must(t, old("SELECT zmqdr_append('old', "+epoch+", 1, 0, 1, 'a')"))

	_, err = OpenPool(t.Context(), db.URL(), PoolOptions{})
	fails(t, "a command", err, "has schema 1")
	must(t, backup("BEGIN; LOCK zmqdr_stores IN ACCESS SHARE MODE"))
	err = tryOpen(t, db.URL())
	same(t, "during a backup: worth a wait, and the version", []any{errors.Is(err, ErrAway), db.Ask("TABLE zmqdr_schema")}, []any{true, "1"})
	must(t, backup("COMMIT"))
	var starting errgroup.Group
	for range 4 {
		starting.Go(func() error { return tryOpen(t, db.URL()) })
	}
	must(t, starting.Wait())

	must(t, old("SELECT zmqdr_append('old', "+epoch+", 2, 0, 1, 'b')"))
	must(t, old("SELECT zmqdr_trim('old', "+epoch+", 1, 2, 2)"))
	same(t, "its last append", db.Ask("zmqdr_appended('old')"), "2")
	fails(t, "its claim", old("SELECT zmqdr_claim(id, epoch, 'OLD', '5 s', true) FROM zmqdr_stores WHERE id = 'free'"), "upgrade this gateway")
	fails(t, "its new store", old("SELECT zmqdr_create('another', 'POOL', 1, 'OLD', '5 s')"), "upgrade this gateway")
	made := create(t, join(t, db.URL()))
	seize(t, db, "free")
	must(t, commitOne(made, 1, 10))
	same(t, "the schemas of the old member's store, one claimed and one made",
		db.Ask("SELECT array_agg(schema ORDER BY id <> 'old') FROM zmqdr_stores"), "{1,2,2}")
}

func TestGroupsAreCompressedWithAKeyAndWithout(t *testing.T) {
	t.Parallel()
	const messages, size = 3000, 1000 // several pieces
	for _, keys := range []*Keys{nil, keysOf(t, NewKey())} {
		db := newDatabase(t)
		p, err := OpenPool(t.Context(), db.URL(), PoolOptions{Name: "POOL", Keys: keys, DataDir: t.TempDir()})
		must(t, err)
		t.Cleanup(p.Close)
		s, err := p.Create(t.Context())
		must(t, err)
		s.stop() // so that nothing is swept
		u := s.Begin()
		for range messages {
			put(t, u, Target{Queue: s.Queue("Q")}, 7, size, 0)
		}
		must(t, errors.Join(u.Commit(), s.release()))
		same(t, "under a fifth is stored", db.Ask(fmt.Sprint("SELECT sum(length(records)) < ", messages*size/5, " FROM zmqdr_journal")), "true")
		listed, err := p.Choose(t.Context(), "", s.ID())
		must(t, err)
		report, err := p.Verify(t.Context(), listed, nil)
		same(t, "whole", []any{report.Whole(), report.Queues[0].Whole, err}, []any{true, messages, nil})
		db.Do("UPDATE zmqdr_journal SET records = substr(records, 1, length(records) - 1)")
		_, err = tryClaim(p, s.ID())
		fails(t, "a group that is cut short", err, "recovery log is damaged")
	}
}

func TestAppendsLeaveNoVersionsForASnapshotToHold(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	s := create(t, join(t, db.URL()))
	const version = "SELECT xmin FROM zmqdr_fences WHERE stream = 'journal'"
	before := db.Ask(version)
	must(t, errors.Join(commitOne(s, 1, 10), commitOne(s, 2, 10)))
	same(t, "the fence's version, and the appends", []string{db.Ask(version), db.Ask("zmqdr_appended('" + s.ID() + "')")}, []string{before, "2"})
}

func TestAClaimAndAnAppendWaitForEachOther(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	must(t, tryOpen(t, db.URL()))
	first, second := login(t, db), login(t, db)
	race := func(underWay, later string) error {
		must(t, first("BEGIN; "+underWay))
		answer := make(chan error)
		go func() { answer <- second(later) }()
		db.Await("EXISTS (SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = '" + db.Ask("current_database()") + "')")
		must(t, first("COMMIT"))
		return <-answer
	}
	made := func(id string) (appending, claiming string) {
		store := "'" + id + "', " + db.Ask("SELECT held FROM zmqdr_make('"+id+"', 'POOL', 1, 'OWNER', '0')")
		return "SELECT zmqdr_append(" + store + ", 1, 0, 1, 'a')", "SELECT zmqdr_take(" + store + ", 'NEXT', '5 s', false)"
	}
	must(t, race(made("seen")))
	same(t, "the appends that the claim saw", db.Ask("SELECT writes FROM zmqdr_fences WHERE stream = 'journal'"), "1")
	appending, claiming := made("late")
	fails(t, "an append behind a claim", race(claiming, appending), "lease is lost")
	appending, _ = made("repeated")
	must(t, race(appending, appending))
}

func TestAnAppendNoticesEitherStreamGoingBack(t *testing.T) {
	t.Parallel()
	for _, loss := range []string{"DELETE FROM zmqdr_journal WHERE number = 2", "UPDATE zmqdr_fences SET writes = writes - 1 WHERE stream = 'vault'"} {
		db := newDatabase(t)
		s := create(t, join(t, db.URL()))
		s.stop() // so that only an append can notice
		must(t, errors.Join(commitOne(s, 1, 10), commitOne(s, 2, 10)))
		db.Do(loss)
		fails(t, loss, commitOne(s, 3, 10), "lost writes that it had confirmed")
	}
}

func TestADeletedNoteLeavesNoRow(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	notes := join(t, db.URL()).Notes(t.Context())
	must(t, errors.Join(notes.SetNote("kept", []byte("a")), notes.SetNote("gone", []byte("b")), notes.SetNote("gone", nil), notes.SetNote("never", nil)))
	same(t, "rows", db.Ask("SELECT array_agg(key ORDER BY key) FROM zmqdr_notes"), "{asked,kept}")
}
