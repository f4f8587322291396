package postgres

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// vacuumAfter is the bytes deleted after which the tables are vacuumed. Autovacuum looks only
	// once a minute, in which they can grow by gigabytes.
	vacuumAfter = 64 << 20
	// A full disk is tried ever more seldom, since each try takes all its room for a moment, and
	// the WAL may be on it.
	refillFirstAfter, refillAtLeastEvery = 5 * time.Second, time.Minute
)

// room keeps the database from growing, and lets a backlog drain from a disk that is full.
//
// For that it gives up the table zmqdr_reserve, so that the writes under way can finish and channels
// can go on. Puts are refused until the reserve fits again. Every store of the database keeps that
// one table filled, so each soon learns that another has found the disk full.
type room struct {
	db              *database
	garbage         atomic.Int64
	isFull          atomic.Bool
	fullAt, triedAt time.Time
}

// tend does not use [database.try], since a vacuum may take long and cannot be in a transaction,
// and a failure here does not mean that the database is away.
func (r *room) tend(ctx context.Context) {
	c, err := r.db.connect(ctx)
	if err != nil {
		return
	}
	defer r.db.keep(c)
	refused := r.db.refusedForRoom.Swap(false)
	pause := min(max(r.triedAt.Sub(r.fullAt)/2, refillFirstAfter), refillAtLeastEvery)
	if !refused && r.isFull.Load() && time.Since(r.triedAt) < pause {
		return
	}
	if !refused {
		err = fillReserve(ctx, c)
	}
	if refused || codeOf(err) == diskFull {
		r.giveUpReserve(ctx, c)
	} else if err == nil && r.isFull.Swap(false) {
		r.db.log.Info("the database's disk has room again")
	}
	r.vacuum(ctx, c)
	r.triedAt = time.Now()
}

func fillReserve(ctx context.Context, c *connection) (err error) {
	for whole := false; !whole && err == nil; {
		err = c.run(ctx, func(ctx context.Context, c *pgx.Conn) error {
			return c.QueryRow(ctx, "SELECT zmqdr_fill_reserve()").Scan(&whole)
		})
	}
	return err
}

func (r *room) giveUpReserve(ctx context.Context, c *connection) {
	if !r.isFull.Swap(true) {
		r.fullAt = time.Now()
		r.db.log.Error("the database's disk is full, so puts are refused while the backlog drains")
	}
	if err := c.run(ctx, exec("TRUNCATE zmqdr_reserve")); err != nil {
		r.db.log.Warn("the database's reserve could not be given up", "error", err)
	}
}

// vacuum waits for its lock, which makes a slower autovacuum give way. It shortens the tables' files
// only on a full disk, since that locks out appends.
func (r *room) vacuum(ctx context.Context, c *connection) {
	garbage, statement := r.garbage.Load(), "VACUUM (TRUNCATE false) zmqdr_journal, zmqdr_vault"
	if r.isFull.Load() {
		statement = "VACUUM zmqdr_journal, zmqdr_vault"
	} else if garbage < vacuumAfter {
		return
	}
	if _, err := c.Exec(ctx, statement); codeOf(err) != lockTimeout {
		r.garbage.Add(-garbage)
	}
}
