package session

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/zmqdr/zmqdr/internal/mq"
)

const (
	// callMemory is the most that the store holds of one message while it arrives.
	callMemory = 1280 << 10
	budgetWait = time.Second
	// wholeBudget is the weight of limits.receiving. Calls take shares of it, since a reload can change the limit.
	wholeBudget = 1 << 40
)

// Budget shares out memory for calls that span segments. Calls of one segment need none, so they never wait.
type Budget struct{ shares *semaphore.Weighted }

// NewBudget returns one of which nothing is taken.
func NewBudget() Budget { return Budget{semaphore.NewWeighted(wholeBudget)} }

// take returns the share that the caller must release.
func (b Budget) take(size, limit int) (share int64, err error) {
	share = int64(min(size, callMemory)) * wholeBudget / int64(max(limit, 1))
	if b.shares.TryAcquire(share) {
		return share, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), budgetWait)
	defer cancel()
	if b.shares.Acquire(ctx, share) != nil {
		return 0, mq.ResourceProblem.Because("large messages being received hold all of limits.receiving, %d MiB", limit>>20)
	}
	return share, nil
}
