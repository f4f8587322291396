package xmitq

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"
)

// This file is how the members of a pool give each other commands. In an encrypted pool, requests
// and answers are sealed.

// The most bytes of a command's request and of its answer.
const (
	MaxRequest = 64 << 10
	MaxAnswer  = 32 << 20
)

// Ask has a request answered by whoever held a store of the pool when it was listed. That happens at
// most once, and the request is not taken after Ask has given up. An error says if it may have been.
func (s *Store) Ask(ctx context.Context, to Listing, request []byte) ([]byte, error) {
	if s.member == nil {
		return nil, errNotInPool
	}
	if len(request) > MaxRequest {
		return nil, fmt.Errorf("it was not asked, since the command is over %d KiB", MaxRequest>>10)
	}
	id := rand.Text()
	letter, err := s.member.Ask(ctx, id, to, s.Keys().SealLetter(request, requestPlace(id, to.Epoch)))
	if err != nil {
		return nil, err
	}
	answer, _, ok := s.Keys().OpenLetter(letter, id)
	if !ok {
		return nil, errors.New("it refused the command, since its key differs; give each member's --key-file the keys of all")
	}
	return answer, nil
}

func requestPlace(id string, epoch int64) string { return fmt.Sprintf("%s for %d", id, epoch) }

// Answer answers what [Store.Ask] sends to a store of a pool, until ctx ends. answer may be called
// several times at once, and must keep to [MaxAnswer]. Its context ends when its caller gives up.
func (s *Store) Answer(ctx context.Context, answer func(ctx context.Context, request []byte) []byte) {
	s.member.Answer(ctx, func(ctx context.Context, id string, letter []byte) []byte {
		request, key, ok := s.Keys().OpenLetter(letter, requestPlace(id, s.Epoch()))
		if !ok {
			return nil
		}
		return key.SealLetter(answer(ctx, request), id)
	})
}

// Lease is [PoolOptions.Lease], for a store of a pool.
func (s *Store) Lease() time.Duration { return s.member.Term() }
