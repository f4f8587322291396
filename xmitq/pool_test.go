package xmitq

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zmqdr/zmqdr/test/rig/postgres"
)

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// startDatabase is for a test that kills its server, or changes its settings.
func startDatabase(t *testing.T) *postgres.Server {
	postgres.Need(t)
	return postgres.Start(t, freeAddress(t))
}

func newDatabase(t *testing.T) *postgres.Server { return postgres.Shared(t, freeAddress(t)) }

func join(t *testing.T, url string) *Pool {
	p, err := OpenPool(t.Context(), url, PoolOptions{Name: "POOL", logSize: 256 << 10, DataDir: t.TempDir(), MaxBytes: 256 << 20, Lease: 2 * time.Second})
	must(t, err)
	t.Cleanup(p.Close)
	return p
}

// create returns a store that is let go of, unsaved, when the test ends.
func create(t *testing.T, p *Pool) *Store {
	s, err := p.Create(t.Context())
	must(t, err)
	t.Cleanup(func() { s.stop(); _ = s.release() })
	return s
}

func tryClaim(p *Pool, id string) (*Store, error) {
	l, err := p.Choose(context.Background(), "", id)
	if err != nil {
		return nil, err
	}
	return p.Claim(context.Background(), l, false, Options{})
}

// seize claims a store whatever its lease, as if its owner had been frozen for longer.
func seize(t *testing.T, db *postgres.Server, id string) (s *Store) {
	p := join(t, db.URL())
	await(t, "a claim", func() bool {
		db.Do("UPDATE zmqdr_stores SET expires = now(), owner = '' WHERE id = '" + id + "'")
		var err error
		if s, err = tryClaim(p, id); !errors.Is(err, ErrLocked) {
			must(t, err)
		}
		return s != nil
	})
	t.Cleanup(func() { crash(t, s) })
	return s
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited for", what)
		}
	}
}

// onBothBackends gives a test a maker of places. A place opens the same store each time.
func onBothBackends(t *testing.T, test func(t *testing.T, newPlace func() func(fataler) *Store)) {
	t.Run("local", func(t *testing.T) {
		dir := t.TempDir()
		test(t, func() func(fataler) *Store {
			must(t, os.RemoveAll(dir))
			return func(t fataler) *Store { return open(t, dir) }
		})
	})
	t.Run("postgres", func(t *testing.T) {
		p := join(t, newDatabase(t).URL())
		test(t, func() func(fataler) *Store {
			s, err := p.Create(t.Context())
			must(t, errors.Join(err, s.Close()))
			return func(t fataler) *Store {
				again, err := tryClaim(p, s.ID())
				must(t, err)
				return again
			}
		})
	})
}

func commitOne(s *Store, id, size int) error {
	u := s.Begin()
	if err := tryPut(u, Target{Queue: s.Queue("Q")}, id, size, 0); err != nil {
		return err
	}
	return u.Commit()
}

func fails(t *testing.T, what string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), postgres.Password) {
		t.Fatalf("%s: got %v, want %q and no password", what, err, want)
	}
}

func TestOpeningAPool(t *testing.T) {
	t.Parallel()
	db := startDatabase(t)
	url := postgres.URL(freeAddress(t), db.Address)
	try := func(url, name string) error {
		p, err := OpenPool(t.Context(), url, PoolOptions{Name: name})
		if err == nil {
			p.Close()
		}
		return err
	}
	fails(t, "looking at an empty database", try(url, ""), "holds no store")
	var starting errgroup.Group
	for range 10 {
		starting.Go(func() error { return try(url, "POOL") })
	}
	must(t, starting.Wait())
	fails(t, "a URL with a slip", try(strings.Replace(url, "@", "@[%", 1), "POOL"), "cannot be read")
	wrong := try(strings.Replace(url, "@", "x@", 1), "POOL")
	fails(t, "a wrong password", wrong, "password authentication failed")
	same(t, "worth a wait: that, and no server", []bool{errors.Is(wrong, ErrAway), errors.Is(try(postgres.URL(freeAddress(t)), "POOL"), ErrAway)}, []bool{false, true})
	db.Do("UPDATE zmqdr_schema SET version = version + 1")
	fails(t, "a newer schema", try(url, "POOL"), "newer zmqdr")
	db.Set("fsync", "off")
	fails(t, "fsync off", try(url, "POOL"), "fsync = off")
}

func TestALostLeaseWritesNothing(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	p := join(t, db.URL())
	for name, size := range map[string]int{"journal": 10, "vault": 300_000} {
		old := create(t, p)
		must(t, commitOne(old, 1, size))
		_, err := tryClaim(join(t, db.URL()), old.ID())
		same(t, "a claim while it is held", errors.Is(err, ErrLocked), true)
		// Only the fence is moved on, so the renewal cannot be what stops the write.
		db.Do("UPDATE zmqdr_fences SET epoch = epoch + 1 WHERE stream = '" + name + "' AND store = '" + old.ID() + "'")
		fails(t, name, commitOne(old, 2, size), "lease is lost")
		same(t, "what the next owner has", readable(t, seize(t, db, old.ID()).Queue("Q"), Selector{}), []int{1})
	}
	idle, deleted := create(t, p), create(t, p)
	seize(t, db, idle.ID())
	await(t, "an idle owner to notice", func() bool { return idle.Err() != nil })
	db.Do("DELETE FROM zmqdr_stores WHERE id = '" + deleted.ID() + "'")
	fails(t, "a missing row", commitOne(deleted, 1, 10), "lease is lost")
}

func TestOfSeveralExactlyOneClaims(t *testing.T) {
	t.Parallel()
	p := join(t, newDatabase(t).URL())
	s, err := p.Create(t.Context())
	must(t, errors.Join(err, s.Close()))
	listed, err := p.Choose(t.Context(), "POOL", "")
	must(t, err)
	var claims errgroup.Group
	won := make(chan *Store, 8)
	for range cap(won) {
		claims.Go(func() error {
			s, err := p.Claim(t.Context(), listed, true, Options{})
			if errors.Is(err, ErrLocked) {
				return nil
			}
			won <- s
			return err
		})
	}
	must(t, claims.Wait())
	same(t, "winners, at once after a clean stop", len(won), 1)
	must(t, (<-won).Close())
}

func TestALostAnswerIsRepeatedUnderItsNumber(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	link := postgres.NewLink(t, db.Address)
	s := create(t, join(t, db.URL(link.Address)))
	for id := range 6 {
		link.LoseAnAnswer()
		must(t, commitOne(s, id, []int{10, 300_000}[id%2]))
	}
	same(t, "stored", readable(t, seize(t, db, s.ID()).Queue("Q"), Selector{}), every(0, 6, 1))
}

// The first try is visible once its wait is cancelled, so a repeat that wrote nothing would be
// confirmed at once.
func TestACommitIsConfirmedOnlyByItsStandby(t *testing.T) {
	t.Parallel()
	db := startDatabase(t)
	standby := db.Standby(freeAddress(t))
	db.Set("synchronous_standby_names", "ANY 1 (*)")
	db.Do("ALTER ROLE zmqdr SET synchronous_commit = off")
	s := create(t, join(t, db.URL()))
	await(t, "two copies to be shown", func() bool { return s.Standing().Copies == 2 })
	u, answers := s.Begin(), make(chan error, 2)
	put(t, u, Target{Queue: s.Queue("Q")}, 1, 10, 0)
	standby.Kill()
	go func() { answers <- u.Commit() }()
	go func() { _, err := s.PoolBranches().Decide("no such branch", "", "commit", 0); answers <- err }()
	for _, statement := range []string{"zmqdr_append(", "WITH confirmed"} {
		waiting := "FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE '%" + statement + "%'"
		db.Await("EXISTS (SELECT " + waiting + ")")
		first := db.Ask("SELECT pid " + waiting)
		db.Ask("pg_cancel_backend(" + first + ")")
		db.Await("EXISTS (SELECT " + waiting + " AND pid <> " + first + ")")
	}
	same(t, "answers, and groups that are visible", []any{len(answers), db.Ask("SELECT count(*) FROM zmqdr_journal")}, []any{0, "1"})
	standby.Restart()
	must(t, errors.Join(<-answers, <-answers))
	db.Kill()
	standby.Set("synchronous_standby_names", "")
	standby.Promote()
	same(t, "on the standby", readable(t, seize(t, standby, s.ID()).Queue("Q"), Selector{}), []int{1})
}

func TestADatabaseThatHasGoneBackStopsTheStore(t *testing.T) {
	t.Parallel()
	db := startDatabase(t)
	behind := db.Standby(freeAddress(t))
	p := join(t, db.URL(db.Address, behind.Address))
	appended, spilled := create(t, p), create(t, p)
	behind.Await("pg_last_wal_replay_lsn() >= '" + db.Ask("pg_current_wal_lsn()") + "'")
	behind.Kill()
	must(t, commitOne(appended, 1, 10))
	u := spilled.Begin()
	put(t, u, Target{Queue: spilled.Queue("Q")}, 1, 300_000, 0)
	db.Kill()
	behind.Restart()
	behind.Promote()
	fails(t, "after a lost append", commitOne(appended, 2, 10), "lost writes that it had confirmed")
	fails(t, "after a lost body", u.Commit(), "lost writes that it had confirmed")
}

func TestWhileTheDatabaseIsAway(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	link := postgres.NewLink(t, db.Address)
	s, rival := create(t, join(t, db.URL(link.Address))), join(t, db.URL(link.Address))
	u, answer := s.Begin(), make(chan error, 1)
	put(t, u, Target{Queue: s.Queue("Q")}, 1, 10, 0)
	link.Cut()
	go func() { answer <- u.Commit() }()
	await(t, "the store to notice", func() bool { return s.Writable() != nil })
	_, _ = rival.Stores(t.Context())
	same(t, "a new put is refused, and the old commit waits", []any{s.Writable(), len(answer), s.Err()}, []any{ErrAway, 0, nil})
	db.Do("UPDATE zmqdr_stores SET expires = now()")
	link.Heal()
	_, err := tryClaim(rival, s.ID())
	same(t, "its expired lease is left for it to renew", errors.Is(err, ErrLocked), true)
	must(t, errors.Join(<-answer, commitOne(s, 3, 10)))
	same(t, "stored", readable(t, s.Queue("Q"), Selector{}), []int{1, 3})
}

// pull moves up to 1,000 messages to another store.
func pull(to *Store, q *Queue) error {
	taking, putting := q.store.Begin(), to.Begin()
	defer taking.Release()
	defer putting.Release()
	for range 1000 {
		m, err := taking.Take(q, Selector{})
		if m == nil {
			return errors.Join(err, putting.CommitWith(taking))
		}
		if err := putting.Copy(m, Target{Queue: to.Queue(q.name)}); err != nil {
			return err
		}
	}
	return putting.CommitWith(taking)
}

func TestMessagesChangeStoreInOneTransaction(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	p := join(t, db.URL())
	from, to, loser := create(t, p), create(t, p), create(t, p)
	fill(t, from.Queue("Q"), 0, 1500, 100)
	must(t, commitOne(from, 1500, 300_000))
	err := pull(to, from.Queue("Q"))
	must(t, err)
	retired, err := from.Retire()
	same(t, "retired with messages", []any{retired, err}, []any{false, nil})
	db.Do("UPDATE zmqdr_fences SET epoch = epoch + 1 WHERE stream = 'journal' AND store = '" + from.ID() + "'")
	err = pull(loser, from.Queue("Q"))
	fails(t, "a pull from a store that is lost", err, "lease is lost")
	same(t, "what that left with the puller", seize(t, db, loser.ID()).Queue("Q").Depth(), 0)
	same(t, "moved", readable(t, seize(t, db, to.ID()).Queue("Q"), Selector{}), every(0, 1000, 1))
	same(t, "left", readable(t, seize(t, db, from.ID()).Queue("Q"), Selector{}), every(1000, 1501, 1))
}

func TestTheLimitOnStoredBytes(t *testing.T) {
	t.Parallel()
	p, err := OpenPool(t.Context(), newDatabase(t).URL(), PoolOptions{Name: "POOL", MaxBytes: 1 << 20})
	must(t, err)
	t.Cleanup(p.Close)
	s := create(t, p)
	for id := 0; err == nil; id++ {
		err = commitOne(s, id, 300_000)
	}
	same(t, "refused, at a depth", []any{errors.Is(err, ErrNoSpace), s.Queue("Q").Depth()}, []any{true, 4})

	move(t, s.Queue("Q"), func(int) *Queue { return nil })
	await(t, "room", func() bool { return s.Writable() == nil })
}

func TestMissingRowsAreRefusedAndSalvaged(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	p := join(t, db.URL())
	for _, damage := range []string{"zmqdr_journal WHERE number = 1", "zmqdr_journal WHERE number = 2", "zmqdr_journal WHERE number = 3", "zmqdr_vault WHERE key > 'b' AND key < 'c'"} {
		s, err := p.Create(t.Context())
		must(t, errors.Join(err, commitOne(s, 0, 10), commitOne(s, 1, 300_000), commitOne(s, 2, 10)))
		crash(t, s)
		db.Do("DELETE FROM " + damage)
		_, err = tryClaim(p, s.ID())
		fails(t, damage, err, "is not whole")
		listed := func() Listing { l, err := p.Choose(t.Context(), "", s.ID()); must(t, err); return l }
		report, err := p.Verify(t.Context(), listed(), nil)
		same(t, "verified", []any{report.Whole(), report.Queues[0].Whole, err}, []any{false, 2, nil})
		fails(t, "deleting it", p.Delete(t.Context(), s.ID()), "may hold messages")
		dir := t.TempDir()
		_, err = p.Salvage(t.Context(), listed(), dir, nil, func(*Store) error { return nil })
		must(t, err)
		saved := open(t, dir)
		same(t, "salvaged, and the old store's state", []any{len(readable(t, saved.Queue("Q"), Selector{})), listed().State}, []any{2, "taken over"})
		must(t, errors.Join(saved.Close(), p.Delete(t.Context(), s.ID())))
	}
	same(t, "rows left", db.Ask("(SELECT count(*) FROM zmqdr_vault) + (SELECT count(*) FROM zmqdr_journal)"), "0")
}

func TestOnlyAStoreThatIsDoneWithIsDeletedAndNeverServed(t *testing.T) {
	t.Parallel()
	p := join(t, newDatabase(t).URL())
	s, err := p.Create(t.Context())
	must(t, err)
	retired, err := s.Retire()
	must(t, errors.Join(err, s.Close()))
	_, err = tryClaim(p, s.ID())
	same(t, "retired, and refused", []bool{retired, errors.Is(err, ErrLocked)}, []bool{true, true})
	listed, _ := p.Choose(t.Context(), "", s.ID())
	s, err = p.Claim(t.Context(), listed, true, Options{TakeOverFor: "another"})
	must(t, errors.Join(err, s.Close()))
	fails(t, "deleting it in the middle of a takeover", p.Delete(t.Context(), s.ID()), "may hold messages")
}

func tryOpen(t *testing.T, url string) error {
	p, err := OpenPool(t.Context(), url, PoolOptions{Name: "POOL"})
	if err == nil {
		p.Close()
	}
	return err
}

func TestCommitsAreDurableThroughAPooler(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	must(t, tryOpen(t, db.URL()))
	name := db.Ask("current_database()")
	db.Do("ALTER DATABASE "+name+" SET synchronous_commit = off", "ALTER DATABASE "+name+" SET default_transaction_isolation = serializable")
	for _, table := range []string{"stores", "journal", "vault", "notes"} {
		db.Do("ALTER TABLE zmqdr_" + table + " ADD CHECK (current_setting('synchronous_commit') = 'on' AND current_setting('transaction_isolation') = 'read committed')")
	}
	for _, url := range []string{db.URL(), db.Pooler(t, freeAddress(t), "session"), db.Pooler(t, freeAddress(t), "transaction")} {
		p := join(t, url)
		s, err := p.Create(t.Context())
		must(t, err)
		must(t, errors.Join(commitOne(s, 0, 10), commitOne(s, 1, 300_000), s.Shared().SetNote("key", []byte("value")), s.Close()))
		s, err = tryClaim(p, s.ID())
		must(t, err)
		same(t, "stored", readable(t, s.Queue("Q"), Selector{}), []int{0, 1})
		must(t, s.Close())
	}
	err := tryOpen(t, db.Pooler(t, freeAddress(t), "statement"))
	fails(t, "statement mode", err, "pool_mode")
	same(t, "worth a wait", errors.Is(err, ErrAway), false)
}

func TestAnotherSearchPathGetsNoSecondPool(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	db.Do("CREATE SCHEMA first AUTHORIZATION zmqdr", "CREATE SCHEMA second AUTHORIZATION zmqdr")
	must(t, tryOpen(t, db.URL()+"&search_path=first"))
	fails(t, "the default path", tryOpen(t, db.URL()), "in the schema first")
	must(t, tryOpen(t, db.URL()+"&search_path=second"))
	for _, parameter := range []string{"hostaddr", "keepalives", "sslcrl", "gssencmode", "requirepeer", "ssl_min_protocol_version"} {
		fails(t, parameter, tryOpen(t, db.URL()+"&"+parameter+"=1"), parameter)
	}
}

func TestASilentHostIsTriedOnce(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	silent, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer silent.Close()
	link := postgres.NewLink(t, db.Address)
	p := join(t, db.URL(silent.Addr().String(), link.Address)+"&connect_timeout=1")
	link.Cut()
	link.Heal()
	await(t, "a new connection", func() bool { _, err := p.Stores(t.Context()); return err == nil })
	must(t, silent.SetDeadline(time.Now().Add(time.Second)))
	tries := 0
	for conn, err := silent.Accept(); err == nil; conn, err = silent.Accept() {
		tries++
		must(t, conn.Close())
	}
	same(t, "connections to it", tries, 1)
}

func TestAStallOrAStepOfTheClockOustsNoOne(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	s, rival := create(t, join(t, db.URL())), join(t, db.URL())
	l, err := rival.Choose(t.Context(), "", s.ID())
	must(t, err)
	l.Owned = false
	for _, fault := range []string{
		"UPDATE zmqdr_stores SET expires = now() - interval '1 hour'",
		// The renewal that waits here has reckoned its expiry before the stall.
		"DO $$ BEGIN PERFORM FROM zmqdr_stores FOR UPDATE; PERFORM pg_sleep(2.7); END $$",
	} {
		db.Do(fault)
		_, err := rival.Claim(t.Context(), l, false, Options{})
		same(t, "refused after "+fault, errors.Is(err, ErrLocked), true)
	}
	must(t, commitOne(s, 1, 10))
}

func TestPutsAreRefusedWhileOnlyRenewalsGetThrough(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	s := create(t, join(t, db.URL()))
	db.Do("CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$")
	for table, size := range map[string]int{"zmqdr_journal": 10, "zmqdr_vault": 300_000} {
		db.Do("CREATE TRIGGER full_disk BEFORE INSERT ON " + table + " EXECUTE FUNCTION full_disk()")
		answer := make(chan error, 1)
		go func() { answer <- commitOne(s, size, size) }()
		await(t, "the wait to be noticed", func() bool { return s.Writable() != nil && strings.Contains(s.Writable().Error(), "full disk") })
		db.Do("DROP TRIGGER full_disk ON " + table)
		must(t, <-answer)
		await(t, "puts to be admitted", func() bool { return s.Writable() == nil })
	}
	same(t, "stored", s.Queue("Q").Depth(), 2)
}

func TestAMemberKeepsItsConnectionsWhenThereAreNoMore(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	p := join(t, db.URL())
	s := create(t, p)
	db.Exec("postgres", "ALTER DATABASE "+db.Ask("current_database()")+" CONNECTION LIMIT 0")
	var calls errgroup.Group
	for id := range 8 {
		calls.Go(func() error {
			_, err := p.Stores(t.Context())
			return errors.Join(err, commitOne(s, id, 300_000))
		})
	}
	must(t, calls.Wait())
}

func TestAVacuumWaitsForItsLock(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	s := create(t, join(t, db.URL()))
	var holder errgroup.Group
	holder.Go(func() error {
		db.Do(`DO $$ BEGIN
			LOCK zmqdr_vault IN SHARE UPDATE EXCLUSIVE MODE;
			WHILE NOT EXISTS (SELECT FROM pg_locks WHERE relation = 'zmqdr_vault'::regclass AND NOT granted) LOOP PERFORM pg_sleep(0.05); END LOOP;
		END $$`)
		return nil
	})
	for id := range 17 {
		must(t, commitOne(s, id, 4<<20))
	}
	move(t, s.Queue("Q"), func(int) *Queue { return nil })
	must(t, holder.Wait())
}
