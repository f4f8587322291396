package xmitq

import (
	"errors"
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
