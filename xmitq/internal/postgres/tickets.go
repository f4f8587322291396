package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// This file carries the rounds and the reports by which a pool keeps keys in order.

func (s *Store) round(begin bool, round *uint64, decided *bool) call {
	return func(ctx context.Context, c *pgx.Conn) error {
		return c.QueryRow(ctx, "SELECT * FROM zmqdr_round($1, $2)", s.identity.ID, begin).Scan(round, decided)
	}
}

// BeginRound returns a round above all earlier ones, and whether any of the store's XA branches had
// a decision by then. It waits for a database that is away.
func (s *Store) BeginRound(ctx context.Context) (round uint64, decided bool, err error) {
	err = s.db.ask(ctx, s.round(true, &round, &decided))
	return round, decided, err
}

// LatestRound is [Store.BeginRound] for one that has begun already. It tries once.
func (s *Store) LatestRound(ctx context.Context) (round uint64, decided bool, err error) {
	err = s.db.try(ctx, s.round(false, &round, &decided))
	return round, decided, err
}

// Appended is the number of the journal's last confirmed group.
func (s *Store) Appended() int64 { return s.journal.writes.Load() }

// Report is what waited in a store when it had entered a round and appended so much.
type Report struct {
	Round    uint64
	Appended int64
	Waiting  []byte
}

// Publish replaces the store's report. One that arrives late, or from an earlier owner, changes nothing.
func (s *Store) Publish(ctx context.Context, r Report) error {
	return s.db.try(ctx, exec(`
		INSERT INTO zmqdr_reports AS old VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (store) DO UPDATE
		SET (epoch, number, round, appended, waiting) = ($2, $3, $4, $5, $6) WHERE (old.epoch, old.number) < ($2, $3)`,
		s.identity.ID, s.epoch, s.reports.Add(1), r.Round, r.Appended, r.Waiting))
}

// Other is the report of another store of the pool.
type Other struct {
	ID      string
	Version string // differs for each report
	Round   uint64
	Quiet   bool   // the store has appended nothing since, and has no decision to apply
	Waiting []byte // nil if it has no report, or its version was known
}

// Others lists the stores that may hold messages. It leaves out one that release 0.2.0 is serving,
// which would never report.
func (s *Store) Others(ctx context.Context, known []string) (others []Other, err error) {
	err = s.db.try(ctx, rowsInto(&others, `
		SELECT s.id, version, coalesce(r.round, 0),
			coalesce(r.appended = zmqdr_appended(s.id), false) AND NOT EXISTS (SELECT FROM zmqdr_branches WHERE store = s.id AND decision <> '' AND heuristic = 0),
			CASE WHEN version <> ALL (coalesce($4, '{}'::text[])) THEN r.waiting END
		FROM zmqdr_stores s LEFT JOIN zmqdr_reports r ON r.store = s.id, concat_ws(' ', s.id, r.epoch, r.number) version
		WHERE s.pool = $1 AND s.id <> $2 AND s.state = $3 AND (s.schema > 1 OR s.expires <= now()) ORDER BY s.id`,
		s.pool.options.Name, s.identity.ID, stateOpen, known))
	return others, err
}
