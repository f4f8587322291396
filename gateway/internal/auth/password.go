package auth

import (
	"context"
	"crypto/sha256"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/zmqdr/zmqdr/internal/password"
)

// decoyHash has the default cost and matches no password.
const decoyHash = "$2a$10$0000000000000000000000000000000000000000000000000000."

// Passwords hashes one password at a time, so that wrong guesses cannot take every core.
// It remembers the right ones, since JMS logs in again for each session.
type Passwords struct {
	hashing, suspects *semaphore.Weighted
	sources           sources
	right             sync.Map // hash to the digest of its password
	accepted          accepted
}

// NewPasswords returns a checker that knows none yet.
func NewPasswords() *Passwords {
	return &Passwords{
		hashing: semaphore.NewWeighted(1), suspects: semaphore.NewWeighted(1),
		sources: sources{all: map[string]*source{}}, accepted: accepted{byUser: map[string]acceptance{}},
	}
}

// check lets each address have one place in the queue for hashing, and all suspect addresses one between them.
func (p *Passwords) check(ctx context.Context, hash string, c *Claim) (right bool) {
	text := c.text(c.Login.Password)
	digest := sha256.Sum256([]byte(hash + text))
	isKnown := func() bool {
		known, _ := p.right.Load(hash)
		return known == digest
	}
	if isKnown() {
		return true
	}
	own, suspect, leave := p.sources.visit(c.Address.String())
	defer func() { leave(!right) }()
	turns := []*semaphore.Weighted{own, p.hashing}
	if suspect {
		turns = []*semaphore.Weighted{own, p.suspects, p.hashing}
	}
	for _, t := range turns {
		if t.Acquire(ctx, 1) != nil {
			return false
		}
		defer t.Release(1)
	}
	right = isKnown() || password.Matches(hash, text, c.Login.Password)
	if right {
		p.right.Store(hash, digest)
	}
	return right
}
