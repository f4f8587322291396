package postgres

import "context"

// Epoch tells this holding of the store's lease from every other.
func (s *Store) Epoch() int64 { return s.epoch }

// Records returns what the pool's open stores have under one key of their vaults.
func (p *Pool) Records(ctx context.Context, key []byte) (values [][]byte, err error) {
	var rows []struct{ Value []byte }
	err = p.db.try(ctx, rowsInto(&rows, `
		SELECT (SELECT value FROM zmqdr_vault WHERE store = s.id COLLATE "C" AND key = $2)
		FROM zmqdr_stores s WHERE pool = $1 AND state = $3`, p.options.Name, key, stateOpen))
	for _, row := range rows {
		if row.Value != nil {
			values = append(values, row.Value)
		}
	}
	return values, err
}

// IsSpent reports whether the store's messages have all been delivered, or copied to another.
func (l *Listing) IsSpent() bool { return l.State == stateRetired || l.State == stateTakenOver }
