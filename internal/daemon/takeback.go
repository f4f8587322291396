package daemon

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/zmqdr/zmqdr/xmitq"
	"github.com/zmqdr/zmqdr/xmitq/note"
)

// A starting gateway takes back the store that it last had, so that what its applications put next
// queues behind what they put before.

const (
	lastStoreFile = "last-store.json"
	// giveBackTime is how long an adopter gets to finish its batches and close a store.
	giveBackTime = 15 * time.Second
)

// wantedNote asks a store's adopter to give it back. It holds the epoch of that adoption, so it
// lapses at the next claim.
var wantedNote = note.JSON[int64]("wanted/")

// lastStore is what the data directory remembers.
type lastStore struct {
	ID    string        `json:"id"`
	Lease time.Duration `json:"lease"`
}

// recall returns the zero value if the file is missing or torn. That can cost order, but no message.
func recall(dataDir string) (last lastStore) {
	content, _ := os.ReadFile(filepath.Join(dataDir, lastStoreFile))
	_ = json.Unmarshal(content, &last)
	return last
}

// remember writes nothing that is there already, so a crash cannot tear that.
func (c *claimer) remember(store *xmitq.Store) error {
	now := lastStore{store.ID(), c.Pool.Lease}
	if c.pool == nil || now == recall(c.DataDir) {
		return nil
	}
	content, _ := json.Marshal(now) // plain data
	return os.WriteFile(filepath.Join(c.DataDir, lastStoreFile), content, 0o600)
}

// takeBack claims the last store, and fails with [xmitq.ErrLocked] while that is worth waiting for.
// It returns nil if the store is gone, cannot be served, or has an owner who keeps it.
func (c *claimer) takeBack(ctx context.Context, stores []xmitq.Listing) (*xmitq.Store, error) {
	i := slices.IndexFunc(stores, func(l xmitq.Listing) bool { return l.ID == c.last.ID && l.IsOpen() })
	if i < 0 {
		return nil, nil
	}
	l := stores[i]
	if c.isFree(l) {
		store, err := c.claimToServe(ctx, l)
		if _, isLeft := c.left[l.ID]; store != nil || err != nil || isLeft {
			return store, err
		}
	}
	if l.Epoch != c.awaitedEpoch || c.awaitedSince.Before(c.awayAt) {
		c.awaitedEpoch = l.Epoch
		c.awaitedSince = time.Now()
	}
	// A lease that outlasts its term has been renewed, so its owner is alive: a standby that took
	// over, or the gateway whose data directory this is a copy of.
	patience := c.last.Lease + 2*poolPoll
	if l.Adopted {
		patience += giveBackTime
	}
	if l.Owned && time.Since(c.awaitedSince) > patience {
		return nil, nil
	}
	if l.Owned && l.Adopted && !c.isWanted(ctx, l) {
		if err := wantedNote.Set(c.pool.Notes(ctx), l.ID, l.Epoch); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("store %s, which this gateway last had, %w by %s", l.ID, xmitq.ErrLocked, l.Owner)
}

// isWanted reports whether a starting gateway has asked for a store since it was last claimed.
func (c *claimer) isWanted(ctx context.Context, l xmitq.Listing) bool {
	return wantedNote.Get(c.pool.Notes(ctx), l.ID) == l.Epoch
}
