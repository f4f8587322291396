package gateway

import (
	"maps"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
)

const (
	// ioTimeout bounds a write, and the wait for the rest of a segment or of a call.
	ioTimeout = 30 * time.Second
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

// refusalLog counts refusals by reason, and keeps a client in a loop from flooding the log.
type refusalLog struct {
	mu     sync.Mutex
	total  map[int]int64
	recent map[mq.Reason]int
	since  time.Time
}

const (
	refusalWindow    = 10 * time.Second
	refusalsInWindow = 20
)

// refused records a refusal, or with no reason code a broken connection.
func (g *Gateway) refused(err error, attributes ...any) {
	reason, l := mq.ReasonOf(err), &g.refusals
	l.mu.Lock()
	if l.total == nil {
		l.total = map[int]int64{}
	}
	if time.Since(l.since) > refusalWindow {
		l.recent, l.since = map[mq.Reason]int{}, time.Now()
	}
	l.recent[reason]++
	l.total[int(reason)]++
	n := l.recent[reason]
	l.mu.Unlock()
	switch attributes = append(attributes, "error", err); {
	case n > refusalsInWindow:
	case reason == mq.OK:
		g.log.Warn("a connection was dropped", attributes...)
	default:
		g.log.Warn("a call was refused", append(attributes, "reason", int(reason))...)
	}
}

// Refusals counts refused calls by reason code. Under 0 are connections that were dropped.
func (g *Gateway) Refusals() map[int]int64 {
	g.refusals.mu.Lock()
	defer g.refusals.mu.Unlock()
	return maps.Clone(g.refusals.total)
}
