package postgres

import "time"

// Branch is a prepared XA branch in the pool's table. Any gateway can write a decision there, and
// the store's owner applies it.
type Branch struct {
	ID, XID, Maker string
	Decision       string // "" until there is one
	Heuristic      int32  // the XA code of a decision that was not its transaction manager's
	Forgotten      bool
	// Stranded is set if its store has been taken over, so that nobody would apply a decision.
	Stranded bool
}

const (
	branchColumns = "b.id, b.xid, b.maker, b.decision, b.heuristic, b.forgotten, s.state <> 'open'"
	// confirmed adds a write to a statement that would only read. Its answer then waits for the
	// synchronous standbys, so a failover cannot take back what it has read.
	confirmed = "WITH confirmed AS (INSERT INTO zmqdr_notes VALUES ($1, 'asked', '') ON CONFLICT (pool, key) DO UPDATE SET value = '') "
)

// Branches is the pool's table, as one store uses it. It is safe for concurrent use.
type Branches struct{ store *Store }

// Branches returns the table.
func (s *Store) Branches() *Branches { return &Branches{s} }

// ask makes the store count as away while it waits long, since an application's call may wait for it.
func (t *Branches) ask(use call) error {
	s := t.store
	overdue := time.AfterFunc(s.pool.options.Lease/2, func() { s.stalled.Add(1) })
	err := s.db.ask(s.life, use)
	if !overdue.Stop() {
		s.stalled.Add(-1)
	}
	return err
}

func (t *Branches) query(sql string, args ...any) (found []Branch, err error) {
	err = t.ask(rowsInto(&found, sql, args...))
	return found, err
}

// Add lists a branch of this store. For one that is listed, it only records a heuristic outcome.
// An old owner adds nothing, and its prepare then fails.
func (t *Branches) Add(b Branch) error {
	return t.ask(exec(`
		INSERT INTO zmqdr_branches AS b (store, id, xid, maker, decision, heuristic) SELECT id, $2, $3, $4, $5, $6 FROM zmqdr_stores WHERE id = $1 AND epoch = $7
		ON CONFLICT (store, id) DO UPDATE SET heuristic = coalesce(nullif($6, 0), b.heuristic)`, t.store.identity.ID, b.ID, b.XID, b.Maker, b.Decision, b.Heuristic, t.store.epoch))
}

// Own returns this store's. Those with a decision are in the order of their decisions.
func (t *Branches) Own() ([]Branch, error) {
	return t.query("SELECT "+branchColumns+" FROM zmqdr_branches b JOIN zmqdr_stores s ON s.id = b.store WHERE b.store = $1 ORDER BY b.since", t.store.identity.ID)
}

// Drop removes branches of this store, which must have stored what was decided.
func (t *Branches) Drop(ids []string) error { return t.store.vault.write("zmqdr_drop_branches", ids) }

// Recover returns those of the pool that a transaction manager has yet to decide or forget.
func (t *Branches) Recover() ([]Branch, error) {
	return t.query(confirmed+"SELECT "+branchColumns+` FROM zmqdr_branches b JOIN zmqdr_stores s ON s.id = b.store
		WHERE s.pool = $1 AND s.state = 'open' AND (b.decision = '' OR b.heuristic <> 0 AND NOT b.forgotten) ORDER BY b.since`, t.store.pool.options.Name)
}

// Decide records a decision, unless there is one or the branch is another user's. With "" for a
// decision, it forgets a heuristic outcome. It returns the branch as it then stands, or nil.
func (t *Branches) Decide(xid, user, decision string, heuristic int32) (*Branch, error) {
	const statement = `
		changed AS (
			UPDATE zmqdr_branches b SET
				decision = CASE WHEN b.decision = '' AND b.maker IN ($3, '') AND s.state = 'open' THEN $4 ELSE b.decision END,
				heuristic = CASE WHEN b.decision = '' AND b.maker IN ($3, '') AND s.state = 'open' THEN $5 ELSE b.heuristic END,
				since = CASE WHEN b.decision = '' AND $4 <> '' THEN clock_timestamp() ELSE b.since END,
				forgotten = b.forgotten OR $4 = '' AND b.heuristic <> 0 AND b.maker IN ($3, '')
			FROM zmqdr_stores s WHERE s.id = b.store AND s.pool = $1 AND b.xid = $2 RETURNING b.*)
		SELECT ` + branchColumns + " FROM changed b JOIN zmqdr_stores s ON s.id = b.store ORDER BY s.state <> 'open', b.since DESC LIMIT 1"
	args := []any{t.store.pool.options.Name, xid, user, decision, heuristic}
	found, err := t.query("WITH "+statement, args...)
	if err == nil && len(found) == 0 { // so nothing was written, and the removal of its row may not be on a standby yet
		found, err = t.query(confirmed+", "+statement, args...)
	}
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], err
}
