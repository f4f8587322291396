package auth

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/zmqdr/zmqdr/internal/mq"
)

const (
	// A source that has failed to log in is suspect for a while. Its tries then go one at a time, and
	// each failure costs it a pause.
	suspectFor, failurePause = time.Minute, time.Second
	// mostSuspects bounds the memory. Past it, the sources that nobody waits on are forgotten.
	mostSuspects = 10_000
)

// source is an address, or a user at one. Its fields are guarded by sources.mu.
type source struct {
	turn     *semaphore.Weighted
	waiting  int
	failedAt time.Time
}

type sources struct {
	mu  sync.Mutex
	all map[string]*source
}

// visit returns a source's turn and whether it is suspect. The caller then leaves, and says whether it failed.
func (s *sources) visit(name string) (turn *semaphore.Weighted, suspect bool, leave func(failed bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.all) >= mostSuspects {
		maps.DeleteFunc(s.all, func(_ string, each *source) bool { return each.waiting == 0 })
	}
	it := s.all[name]
	if it == nil {
		it = &source{turn: semaphore.NewWeighted(1)}
		s.all[name] = it
	}
	it.waiting++
	return it.turn, time.Since(it.failedAt) < suspectFor, func(failed bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		it.waiting--
		if failed {
			it.failedAt = time.Now()
		} else if it.waiting == 0 && time.Since(it.failedAt) > suspectFor {
			delete(s.all, name)
		}
	}
}

// throttled makes a login slow if the same user has lately failed from the same address. Nobody else
// waits for that.
func (p *Passwords) throttled(ctx context.Context, c *Claim, login func() error) (err error) {
	own, suspect, leave := p.sources.visit(fmt.Sprintf("%s %.64s", c.Address, c.Login.User))
	defer func() { leave(mq.ReasonOf(err) == mq.NotAuthorized) }()
	if !suspect {
		return login()
	}
	if own.Acquire(ctx, 1) != nil {
		return mq.NotAuthorized.Because("it gave up waiting behind failed logins of the same user and address")
	}
	defer own.Release(1)
	err = login()
	if mq.ReasonOf(err) == mq.NotAuthorized {
		time.Sleep(failurePause) // even if it has hung up, or that would be a way round
	}
	return err
}
