package mqi

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/xmitq"
)

// queueManagerID is a name and a creation time, like MQ's own, but two stores made in one second still differ.
func queueManagerID(qmgr string, store *xmitq.Store) string {
	return fmt.Sprintf("%.15s_%s_%s", qmgr, store.Created().Format("2006-01-02_15.04.05"), store.ID())
}

// IDs makes ids in MQ's shape: "AMQ ", twelve bytes of name and a counter.
// The counter starts at random, since a fleet may share one name.
type IDs struct {
	prefix  mq.ID
	counter atomic.Uint64
}

func newIDs(qmgr string) *IDs {
	s := &IDs{}
	mq.Pad(s.prefix[:], "AMQ "+qmgr)
	s.counter.Store(rand.Uint64())
	return s
}

// Next returns a message or group id.
func (s *IDs) Next() mq.ID {
	id := s.prefix
	binary.BigEndian.PutUint64(id[16:], s.counter.Add(1))
	return id
}

// Reserve grants a run of ids that differ in their last three bytes.
// Nine random bytes, four of them in place of the name's, keep runs apart.
func (s *IDs) Reserve() *wire.Reservation {
	const counterAt = 21
	first := mq.RandomID()
	copy(first[:12], s.prefix[:])
	clear(first[counterAt:])
	return &wire.Reservation{Count: 1<<24 - 1, Position: counterAt + 1, First: first}
}

// ConnectionID cannot be guessed, because knowing one is enough to interrupt its get.
func (s *IDs) ConnectionID() mq.ID {
	id := mq.RandomID()
	copy(id[:12], s.prefix[:])
	id[3] = 'C'
	return id
}
