package session

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
)

func TestLongCallsWaitForTheirShareOfMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 3 * callMemory
		b := NewBudget()
		take := func(want mq.Reason, wait time.Duration) int64 {
			t.Helper()
			began := time.Now()
			share, err := b.take(100<<20, limit)
			if mq.ReasonOf(err) != want || time.Since(began) != wait {
				t.Fatalf("got %v after %s, want %v after %s", err, time.Since(began), want, wait)
			}
			return share
		}
		first := take(mq.OK, 0)
		take(mq.OK, 0)
		take(mq.OK, 0)
		take(mq.ResourceProblem, budgetWait)
		time.AfterFunc(budgetWait/2, func() { b.shares.Release(first) })
		take(mq.OK, budgetWait/2)
	})
}
