package auth

import (
	"cmp"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
)

const (
	// A source that has failed to log in is suspect for a while. Its tries then go one at a time, and each failure costs it a pause.
	suspectFor, failurePause = time.Minute, time.Second
	// mostSuspects bounds the memory. Past it, the sources that nobody waits on are forgotten.
	mostSuspects = 10_000
)

// turn is held by one at a time.
type turn chan struct{}

// take returns what gives it back, or nil if gone was closed first.
func (t turn) take(gone <-chan struct{}) (give func()) {
	select {
	case t <- struct{}{}:
		return func() { <-t }
	case <-gone:
		return nil
	}
}

// source is an address, or a user at one. Its fields are guarded by sources.mu.
type source struct {
	turn
	waiting  int
	failedAt time.Time
}

type sources struct {
	mu  sync.Mutex
	all map[string]*source
}

// visit returns a source's turn and whether it is suspect. The caller then leaves, and says whether it failed.
func (s *sources) visit(name string) (_ turn, suspect bool, leave func(failed bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.all) >= mostSuspects {
		maps.DeleteFunc(s.all, func(_ string, each *source) bool { return each.waiting == 0 })
	}
	it := cmp.Or(s.all[name], &source{turn: make(turn, 1)})
	s.all[name] = it
	it.waiting++
	return it.turn, time.Since(it.failedAt) < suspectFor, func(failed bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if it.waiting--; failed {
			it.failedAt = time.Now()
		} else if it.waiting == 0 && time.Since(it.failedAt) > suspectFor {
			delete(s.all, name)
		}
	}
}

// throttled makes a login slow if the same user has lately failed from the same address. Nobody else waits for that.
func (p *Passwords) throttled(gone <-chan struct{}, c *Claim, login func() error) (err error) {
	own, suspect, leave := p.sources.visit(fmt.Sprintf("%s %.64s", c.Address, c.Login.User))
	defer func() { leave(mq.ReasonOf(err) == mq.NotAuthorized) }()
	if !suspect {
		return login()
	}
	give := own.take(gone)
	if give == nil {
		return mq.NotAuthorized.Because("it gave up waiting behind failed logins of the same user and address")
	}
	defer give()
	if err = login(); mq.ReasonOf(err) == mq.NotAuthorized {
		time.Sleep(failurePause) // even if it has hung up, or that would be a way round
	}
	return err
}
