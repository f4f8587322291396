package session

import (
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
)

const (
	// callMemory is the most that the store holds of one message while it arrives.
	callMemory = 1280 << 10
	budgetWait = time.Second
)

// budget shares out memory for calls that span segments. Calls of one segment need none, so they never wait.
type budget struct {
	mu    sync.Mutex
	used  int
	freed chan struct{}
}

func (b *budget) take(n, limit int) error {
	var timeout <-chan time.Time
	for {
		b.mu.Lock()
		if b.used+n <= limit {
			b.used += n
			b.mu.Unlock()
			return nil
		}
		if b.freed == nil {
			b.freed = make(chan struct{})
		}
		freed := b.freed
		b.mu.Unlock()
		if timeout == nil {
			timeout = time.After(budgetWait)
		}
		select {
		case <-freed:
		case <-timeout:
			return mq.ResourceProblem.Because("large messages being received hold all of limits.receiving, %d MiB", limit>>20)
		}
	}
}

func (b *budget) give(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used -= n; b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}
