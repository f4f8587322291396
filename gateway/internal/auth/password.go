package auth

import (
	"crypto/sha256"
	"sync"

	"golang.org/x/crypto/bcrypt"
)

// decoyHash has the default cost and matches no password.
const decoyHash = "$2a$10$0000000000000000000000000000000000000000000000000000."

// Passwords hashes one password at a time, so that wrong guesses cannot take every core.
// It remembers the right ones, since JMS logs in again for each session.
type Passwords struct {
	turn  chan struct{}
	right sync.Map // hash to the digest of its password
}

// NewPasswords returns a checker that knows none yet.
func NewPasswords() *Passwords { return &Passwords{turn: make(chan struct{}, 1)} }

func (p *Passwords) check(gone <-chan struct{}, hash, password string) bool {
	digest := sha256.Sum256([]byte(hash + password))
	if known, _ := p.right.Load(hash); known == digest {
		return true
	}
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-gone:
		return false
	}
	if known, _ := p.right.Load(hash); known != digest && bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) != nil {
		return false
	}
	p.right.Store(hash, digest)
	return true
}
